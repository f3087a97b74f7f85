//! Results, as the rows of a Markdown table.

use std::fmt::Display;

pub fn head(titles: &[&str]) {
    println!("\n| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()));
}

pub fn row(cells: &[&dyn Display]) {
    println!("| {} |", cells.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | "));
}

/// A row with the median and the slowest.
pub fn times(name: &str, seconds: Vec<f64>) {
    let slowest = seconds.iter().copied().fold(0.0, f64::max);
    row(&[&name, &format!("{:.2} s", median(seconds)), &format!("{slowest:.2} s")]);
}

/// A target, marked if the figure misses it.
pub fn target(text: &str, is_met: bool) -> String {
    if is_met { text.into() } else { format!("{text}: **missed**") }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
