//! Datasets, one a line.

use crate::cli::survey::{Report, State};
use crate::cli::{Tone, bar, plain};

const BAR_WIDTH: usize = 10;
const STATUS: usize = 2;

pub fn show(reports: &[Report], with_namespace: bool) -> String {
    let header = ["NAMESPACE", "NAME", "STATUS", "ENGINE", "CACHED", "CAPACITY", "AGE", "SOURCE"].map(String::from);
    let rows: Vec<([String; 8], Option<Tone>)> = [(header, None)].into_iter().chain(reports.iter().map(row)).collect();
    let widths: Vec<usize> = (0..8)
        .map(|column| rows.iter().map(|(row, _)| row[column].chars().count()).max().unwrap_or_default())
        .collect();
    let line = |(row, tone): &([String; 8], Option<Tone>)| {
        let cells =
            row.iter().zip(&widths).enumerate().skip(usize::from(!with_namespace)).map(|(column, (text, width))| {
                let padded = format!("{text:width$}");
                tone.filter(|_| column == STATUS).map_or(padded.clone(), |it| it.paint(padded))
            });
        cells.collect::<Vec<_>>().join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn row(report: &Report) -> ([String; 8], Option<Tone>) {
    let source = match report.sources.as_slice() {
        [] => None,
        [only] => Some(only.clone()),
        [first, others @ ..] => Some(format!("{first} +{}", others.len())),
    };
    let cells = [
        Some(report.namespace.clone()),
        Some(report.name.clone()),
        Some(plain(&report.reason)),
        report.engine.map(String::from),
        cached(report),
        capacity(report),
        report.age.map(age),
        source,
    ];
    let state = if report.reason == "Ready" { State::Ok } else { report.tree.state };
    (cells.map(|it| it.unwrap_or_else(|| "-".into())), Some(state.tone()))
}

/// The table's two figures as one line.
pub fn cache(report: &Report) -> Option<String> {
    let capacity = capacity(report).filter(|_| report.ready)?;
    Some(cached(report).map_or(format!("up to {capacity}"), |it| format!("{it}, with room for {capacity}")))
}

/// The share of the data that is cached.
fn cached(report: &Report) -> Option<String> {
    let cached = report.cached_bytes?;
    let Some(total) = report.total_bytes.filter(|it| *it > 0) else { return Some(size(cached)) };
    let percent = (u128::from(cached) * 100 / u128::from(total)).min(100);
    Some(format!("{} {percent:>3}% of {}", bar(cached, total, BAR_WIDTH), size(total)))
}

fn capacity(report: &Report) -> Option<String> {
    report.capacity_bytes.map(size).or(report.node_quota_bytes.map(|it| format!("{}/node", size(it))))
}

fn size(bytes: u64) -> String {
    forebay_api::quantity::display_rounded(bytes).replace(".00", "")
}

fn age(seconds: i64) -> String {
    let units = [(86400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds.max(0) / length)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::survey::Part;

    #[test]
    fn the_bar_is_the_share_of_the_data_that_is_cached() {
        let report = |name: &str, cached_bytes, total_bytes| Report {
            namespace: "lab".into(),
            name: name.into(),
            ready: true,
            reason: "Ready".into(),
            engine: Some("some"),
            sources: vec!["s3://a".into(), "s3://b".into()],
            cached_bytes,
            capacity_bytes: cached_bytes.map(|_| 20 << 30),
            total_bytes,
            node_quota_bytes: Some(10 << 30),
            tree: Part::new("", State::Ok, ""),
            age: Some(600),
        };
        let reports =
            [report("a", Some(3 << 29), Some(4 << 30)), report("b", Some(3 << 29), None), report("c", None, None)];
        let expected = "\
NAME   STATUS   ENGINE   CACHED                    CAPACITY     AGE   SOURCE
a      Ready    some     ███░░░░░░░  37% of 4GiB   20GiB        10m   s3://a +1
b      Ready    some     1.50GiB                   20GiB        10m   s3://a +1
c      Ready    some     -                         10GiB/node   10m   s3://a +1";
        assert_eq!(show(&reports, false), expected);
    }
}
