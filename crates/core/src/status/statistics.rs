//! The size of the sources and the use of the cache.

use std::collections::BTreeMap;

use forebay_api::names::notice;
use forebay_api::quantity::display_rounded;
use forebay_api::status::{EngineStatus, RuntimeStatus};

use super::notices;
use super::notices::COUNT_FAILED;
use crate::admin::{CacheSummary, Report, Totals};

/// Shown as the totals until they are counted.
pub(crate) const CALCULATING: &str = "[Calculating]";

pub(crate) fn cache_states(report: &Report, total: Option<i64>) -> BTreeMap<String, String> {
    let share = match total {
        None => "N/A".into(),
        Some(0) => "0.0%".into(),
        // Replicas can make the cache hold more than the sources do.
        Some(total) => format!("{:.1}%", (100.0 * report.cached as f64 / total as f64).min(100.0)),
    };
    let sizes = [
        ("cacheCapacity", display_rounded(report.capacity)),
        ("cached", display_rounded(report.cached)),
        ("cachedPercentage", share),
    ];
    report.statistics.clone().into_iter().chain(sizes.map(|(key, value)| (key.into(), value))).collect()
}

pub(crate) fn summary_states(summary: &CacheSummary) -> BTreeMap<String, String> {
    let percent = |value: f64| format!("{value:.1}%");
    let states = [
        ("cacheCapacity", summary.capacity.map(display_rounded)),
        ("cached", summary.cached.map(display_rounded)),
        ("cachedPercentage", summary.cached_percentage.map(percent)),
        ("cacheHitRatio", summary.hit_percentage.map(percent)),
    ];
    states.map(|(key, value)| (key.into(), value.unwrap_or_else(|| "N/A".into()))).into()
}

pub(crate) fn record_totals(engine: &mut EngineStatus, totals: &Totals) {
    engine.ufs_total = display_rounded(totals.bytes);
    engine.file_num = totals.files.to_string();
    engine.ufs_bytes = i64::try_from(totals.bytes).ok();
}

/// Shows `text` in the place of both totals.
pub(crate) fn replace_totals(engine: &mut EngineStatus, text: &str) {
    engine.ufs_total = text.into();
    engine.file_num = text.into();
    engine.ufs_bytes = None;
}

pub(crate) fn record_unavailable(status: &mut RuntimeStatus) {
    let statistics = ["cacheCapacity", "cached", "cachedPercentage", "cacheHitRatio", "cacheThroughputRatio"];
    status.cache_states = statistics.map(|key| (key.into(), "N/A".into())).into();
    notices::set(status, COUNT_FAILED, None);
}

/// For a runtime with no master to ask: each node has its own cache, so there are no statistics for the whole.
pub(crate) fn record_no_engine(status: &mut RuntimeStatus) {
    status.engine = None;
    status.mount_time = None;
    record_unavailable(status);
    status.conditions.retain(|condition| !notice::ALL.contains(&condition.type_.as_str()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cached_share_needs_a_total_and_stays_in_range() {
        let share = |total| cache_states(&Report::new(3 << 29, 100), total)["cachedPercentage"].clone();
        assert_eq!([None, Some(0), Some(800), Some(50)].map(share), ["N/A", "0.0%", "12.5%", "100.0%"]);
        assert_eq!(cache_states(&Report::new(3 << 29, 0), None)["cacheCapacity"], "1.50GiB");
    }
}
