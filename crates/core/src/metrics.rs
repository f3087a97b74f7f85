//! The reconciler's Prometheus metrics.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Metrics {
    passes: Family<[(&'static str, String); 2], Counter>,
    seconds: Family<[(&'static str, String); 1], Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let seconds = Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        Self { passes: Family::default(), seconds }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("forebay_reconciles", "Passes, by kind and result", self.passes.clone());
        registry.register("forebay_reconcile_duration_seconds", "Time that a pass took", self.seconds.clone());
    }

    pub fn record(&self, kind: &str, outcome: &Result<()>, took: Duration) {
        let result = match outcome {
            Ok(()) => "ok",
            Err(Error::Stalled(_)) => "stalled",
            Err(Error::Waiting(_)) => "waiting",
            Err(Error::Transient(_)) => "error",
            Err(Error::Conflict) => "conflict",
        };
        self.passes.get_or_create(&[("kind", kind.into()), ("result", result.into())]).inc();
        self.seconds.get_or_create(&[("kind", kind.into())]).observe(took.as_secs_f64());
    }
}
