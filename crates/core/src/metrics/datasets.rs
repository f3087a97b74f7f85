//! Each Dataset's phase and cache figures, as its status has them.

use std::fmt;
use std::sync::Arc;

use forebay_api::dataset::{DatasetStatus, phase};
use forebay_api::{Condition, quantity};
use prometheus_client::encoding::DescriptorEncoder;
use serde::Deserialize;

use super::GAUGE;
use crate::watch::{ObjectId, Stored};

/// `None` where the engine has no such figure.
type Figure = fn(&DatasetStatus) -> Option<f64>;

const FIGURES: [(&str, &str, Figure); 6] = [
    ("forebay_dataset_ready", "1 if pods can use the Dataset.", |it| {
        Some(Condition::find(&it.conditions, Condition::READY).is_some_and(Condition::holds).into())
    }),
    ("forebay_dataset_cached_bytes", "Data in the cache.", |it| bytes(it.cache_states.get("cached")?)),
    ("forebay_dataset_cache_capacity_bytes", "Size of the cache.", |it| bytes(it.cache_states.get("cacheCapacity")?)),
    ("forebay_dataset_cache_hit_ratio", "Share of reads that the cache served.", |it| {
        Some(it.cache_states.get("cacheHitRatio")?.strip_suffix('%')?.parse::<f64>().ok()? / 100.0)
    }),
    ("forebay_dataset_source_bytes", "Size of all sources.", |it| bytes(&it.ufs_total)),
    ("forebay_dataset_source_files", "Files in all sources.", |it| it.file_num.parse().ok()),
];

pub(super) fn encode(datasets: &[Arc<Stored>], encoder: &mut DescriptorEncoder) -> fmt::Result {
    let datasets: Vec<(&ObjectId, DatasetStatus)> = datasets.iter().map(|it| (&it.id, status(it))).collect();
    let mut phases = encoder.encode_descriptor("forebay_dataset_phase", "1 for the present phase.", None, GAUGE)?;
    for (id, status) in &datasets {
        let now = if status.phase.is_empty() { phase::NOT_BOUND } else { &status.phase };
        for phase in [phase::NOT_BOUND, phase::BOUND, phase::FAILED] {
            let labels = [("namespace", &*id.namespace), ("dataset", &id.name), ("phase", phase)];
            phases.encode_family(&labels)?.encode_gauge(&u32::from(phase == now))?;
        }
    }
    for (name, help, figure) in FIGURES {
        let mut gauges = encoder.encode_descriptor(name, help, None, GAUGE)?;
        for (id, value) in datasets.iter().filter_map(|(id, status)| Some((id, figure(status)?))) {
            gauges.encode_family(&[("namespace", &id.namespace), ("dataset", &id.name)])?.encode_gauge(&value)?;
        }
    }
    Ok(())
}

fn status(dataset: &Stored) -> DatasetStatus {
    dataset.json().ok().and_then(|it| DatasetStatus::deserialize(&it["status"]).ok()).unwrap_or_default()
}

fn bytes(size: &str) -> Option<f64> {
    quantity::bytes(size.strip_suffix('B')?).ok().map(|it| it as f64)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn figures_are_read_back_and_unknown_ones_left_out() {
        let figures = |status| FIGURES.map(|(_, _, figure)| figure(&from_value(Clone::clone(&status)).unwrap()));
        let known = json!({
            "conditions": [{"type": "Ready", "status": "True"}], "ufsTotal": "2.00KiB", "fileNum": "7",
            "cacheStates": {"cached": "0.00B", "cacheCapacity": "1.50GiB", "cacheHitRatio": "12.5%"},
        });
        assert_eq!(figures(known), [1.0, 0.0, 1_610_612_736.0, 0.125, 2048.0, 7.0].map(Some));
        let unknown = json!({
            "conditions": [], "ufsTotal": "[Calculating]", "fileNum": "[Calculating]",
            "cacheStates": {"cached": "N/A", "cacheHitRatio": "N/A"},
        });
        assert_eq!(figures(unknown), [Some(0.0), None, None, None, None, None]);
    }
}
