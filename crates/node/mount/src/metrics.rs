//! The series of a FUSE pod: the file system's own, and those that only the program knows.

use std::fmt;
use std::sync::atomic::Ordering;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::engine::Engine;

pub fn registry(engine: &Engine) -> Registry {
    let mut registry = Registry::default();
    engine.filesystem.register_metrics(&mut registry);
    registry.register_collector(Box::new(OfProgram(engine.clone())));
    registry
}

struct OfProgram(Engine);

impl fmt::Debug for OfProgram {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("OfProgram")
    }
}

impl Collector for OfProgram {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let traffic = &self.0.traffic;
        for (name, help, count) in [
            ("forebay_fs_store_bytes", "Bytes received from the stores.", &traffic.bytes),
            ("forebay_fs_store_requests", "Requests sent to the stores.", &traffic.requests),
        ] {
            let mut counter = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            counter.encode_counter::<prometheus_client::encoding::NoLabelSet, _, u64>(
                &count.load(Ordering::Relaxed),
                None,
            )?;
        }
        for (name, help, problem) in [
            ("forebay_fs_config_problem", "1 while the latest settings are not in effect.", self.0.config_problem()),
            (
                "forebay_fs_migration_problem",
                "1 while an rclone pod's files cannot be uploaded.",
                self.0.migration_problem(),
            ),
        ] {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            gauge.encode_gauge(&u32::from(problem.is_some()))?;
        }
        Ok(())
    }
}
