//! Each Dataset's phase and cache statistics, as its status has them.

use std::fmt;
use std::sync::Arc;

use forebay_api::dataset::{DatasetStatus, phase};
use forebay_api::{Condition, quantity};
use forebay_controller::{CachedObject, ObjectId};
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

/// `None` where the engine has no such statistic.
type Statistic = fn(&DatasetStatus) -> Option<f64>;

const STATISTICS: [(&str, &str, Statistic); 6] = [
    ("forebay_dataset_ready", "1 if pods can use the Dataset.", |status| {
        Some(Condition::find(&status.conditions, Condition::READY).is_some_and(Condition::holds).into())
    }),
    ("forebay_dataset_cached_bytes", "Data in the cache.", |status| bytes(status.cache_states.get("cached")?)),
    ("forebay_dataset_cache_capacity_bytes", "Size of the cache.", |status| {
        bytes(status.cache_states.get("cacheCapacity")?)
    }),
    ("forebay_dataset_cache_hit_ratio", "Share of reads that the cache served.", |status| {
        Some(status.cache_states.get("cacheHitRatio")?.strip_suffix('%')?.parse::<f64>().ok()? / 100.0)
    }),
    ("forebay_dataset_source_bytes", "Size of all sources.", |status| bytes(&status.ufs_total)),
    ("forebay_dataset_source_files", "Files in all sources.", |status| status.file_num.parse().ok()),
];

pub(super) fn encode(datasets: &[Arc<CachedObject>], encoder: &mut DescriptorEncoder) -> fmt::Result {
    let datasets: Vec<(&ObjectId, DatasetStatus)> =
        datasets.iter().map(|dataset| (&dataset.id, status(dataset))).collect();
    let mut phases =
        encoder.encode_descriptor("forebay_dataset_phase", "1 for the present phase.", None, MetricType::Gauge)?;
    for (id, status) in &datasets {
        let now = match status.phase.as_str() {
            "" => phase::NOT_BOUND,
            phase::DATA_MIGRATING => phase::BOUND,
            other => other,
        };
        for phase in [phase::NOT_BOUND, phase::BOUND, phase::FAILED] {
            let labels = [("namespace", &*id.namespace), ("dataset", &id.name), ("phase", phase)];
            phases.encode_family(&labels)?.encode_gauge(&u32::from(phase == now))?;
        }
    }
    for (name, help, statistic) in STATISTICS {
        let mut gauges = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (id, value) in datasets.iter().filter_map(|(id, status)| Some((id, statistic(status)?))) {
            gauges.encode_family(&[("namespace", &id.namespace), ("dataset", &id.name)])?.encode_gauge(&value)?;
        }
    }
    Ok(())
}

fn status(dataset: &CachedObject) -> DatasetStatus {
    dataset.json().ok().and_then(|mut json| serde_json::from_value(json["status"].take()).ok()).unwrap_or_default()
}

fn bytes(size: &str) -> Option<f64> {
    quantity::bytes(size.strip_suffix('B')?).ok().map(|bytes| bytes as f64)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn statistics_are_read_back_and_unknown_ones_left_out() {
        let statistics =
            |status| STATISTICS.map(|(_, _, statistic)| statistic(&from_value(Clone::clone(&status)).unwrap()));
        let known = json!({
            "conditions": [{"type": "Ready", "status": "True"}], "ufsTotal": "2.00KiB", "fileNum": "7",
            "cacheStates": {"cached": "0.00B", "cacheCapacity": "1.50GiB", "cacheHitRatio": "12.5%"},
        });
        assert_eq!(statistics(known), [1.0, 0.0, 1_610_612_736.0, 0.125, 2048.0, 7.0].map(Some));
        let unknown = json!({
            "conditions": [], "ufsTotal": "[Calculating]", "fileNum": "[Calculating]",
            "cacheStates": {"cached": "N/A", "cacheHitRatio": "N/A"},
        });
        assert_eq!(statistics(unknown), [Some(0.0), None, None, None, None, None]);
    }
}
