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

/// A target, marked if the result misses it.
pub fn target(text: &str, is_met: bool) -> String {
    if is_met { text.into() } else { format!("{text}: **missed**") }
}

/// A result, and whether it meets its target.
pub fn verdict(value: &str, target: &str, is_met: bool) -> String {
    format!("{value} ({target}: {})", if is_met { "met" } else { "**missed**" })
}

/// A whole number, with commas between its thousands.
pub fn grouped(number: f64) -> String {
    let mut digits = format!("{number:.0}");
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// A table that has only the columns in which some row has a value.
pub struct Table {
    titles: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: &str) -> Self {
        Self { titles: vec![title.into()], rows: Vec::new() }
    }

    pub fn start_row(&mut self, title: String) {
        self.rows.push(vec![title]);
    }

    /// Fills a cell of the last row.
    pub fn set(&mut self, title: &str, value: Option<String>) {
        let (Some(value), Some(row)) = (value, self.rows.last_mut()) else { return };
        let column = self.titles.iter().position(|known| known == title).unwrap_or_else(|| {
            self.titles.push(title.into());
            self.titles.len() - 1
        });
        row.resize(self.titles.len(), String::new());
        row[column] = value;
    }

    /// Prints nothing if it has no value.
    pub fn print(self) {
        if self.titles.len() > 1 {
            head(&Vec::from_iter(self.titles.iter().map(String::as_str)));
            for mut cells in self.rows {
                cells.resize(self.titles.len(), String::new());
                row(&[&cells.join(" | ")]);
            }
        }
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
