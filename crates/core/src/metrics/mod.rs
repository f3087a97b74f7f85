//! The reconciler's Prometheus metrics.

mod datasets;

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::health::{Health, State};
use crate::watch::Cluster;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Metrics {
    passes: Family<[(&'static str, String); 2], Counter>,
    errors: Family<[(&'static str, String); 1], Counter>,
    seconds: Family<[(&'static str, String); 1], Histogram>,
    present: Arc<Present>,
}

/// Gauges that are read at each scrape, so that none can outlive its subject.
#[derive(Debug)]
struct Present {
    health: Health,
    cluster: OnceLock<Weak<Cluster>>,
}

impl Metrics {
    pub fn new(health: Health) -> Self {
        let seconds = Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        let present = Arc::new(Present { health, cluster: OnceLock::new() });
        Self { passes: Family::default(), errors: Family::default(), seconds, present }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("forebay_reconciles", "Passes, by kind and result", self.passes.clone());
        registry.register("forebay_reconcile_errors", "Passes in which a call failed", self.errors.clone());
        registry.register("forebay_reconcile_duration_seconds", "Time that a pass took", self.seconds.clone());
        registry.register_collector(Box::new(self.present.clone()));
    }

    /// `rate()` misses the first error of a counter that does not start at zero.
    pub fn expect(&self, kind: &str) {
        self.errors.get_or_create_owned(&[("kind", kind.into())]);
    }

    pub fn observe(&self, cluster: &Arc<Cluster>) {
        self.present.cluster.get_or_init(|| Arc::downgrade(cluster));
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
        self.errors.get_or_create(&[("kind", kind.into())]).inc_by((result == "error").into());
        self.seconds.get_or_create(&[("kind", kind.into())]).observe(took.as_secs_f64());
    }
}

impl Collector for Present {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let now = self.health.report().state;
        let mut health = encoder.encode_descriptor("forebay_health", "1 for the present state.", None, GAUGE)?;
        for state in State::ALL {
            health.encode_family(&[("state", format!("{state:?}"))])?.encode_gauge(&u32::from(state == now))?;
        }
        let Some(cluster) = self.cluster.get().and_then(Weak::upgrade) else { return Ok(()) };
        let (depth, running) = cluster.queue.load();
        for (name, help, value) in [
            ("forebay_queue_depth", "Objects that wait for a pass.", depth),
            ("forebay_queue_running", "Passes under way.", running),
        ] {
            encoder.encode_descriptor(name, help, None, GAUGE)?.encode_gauge(&value)?;
        }
        let datasets = cluster.kinds.get("Dataset").map(|it| it.store.lock().by_age(|_| true));
        datasets::encode(&datasets.unwrap_or_default(), &mut encoder)
    }
}

const GAUGE: MetricType = MetricType::Gauge;
