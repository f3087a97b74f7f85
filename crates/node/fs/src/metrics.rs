//! The file system's Prometheus metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Durations = Family<[(&'static str, &'static str); 1], Histogram>;

pub struct Metrics {
    pub hit_bytes: Counter,
    pub miss_bytes: Counter,
    pub evicted_bytes: Counter,
    pub errors: Counter,
    pub written_bytes: Counter,
    pub write_errors: Counter,
    pub write_problem: Gauge,
    pub cached_bytes: Gauge,
    pub capacity_bytes: Gauge,
    pub cache_problem: Gauge,
    pub source_problem: Gauge,
    pub passthrough: Gauge,
    request_durations: Durations,
    store_durations: Durations,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            hit_bytes: Counter::default(),
            miss_bytes: Counter::default(),
            evicted_bytes: Counter::default(),
            errors: Counter::default(),
            written_bytes: Counter::default(),
            write_errors: Counter::default(),
            write_problem: Gauge::default(),
            cached_bytes: Gauge::default(),
            capacity_bytes: Gauge::default(),
            cache_problem: Gauge::default(),
            source_problem: Gauge::default(),
            passthrough: Gauge::default(),
            request_durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_025, 4.0, 12))),
            store_durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.002, 2.0, 16))),
        }
    }
}

impl Metrics {
    /// How long the kernel waits for answers of this kind.
    pub fn request_duration(&self, operation: &'static str) -> Histogram {
        self.request_durations.get_or_create_owned(&[("operation", operation)])
    }

    /// How long a store takes to start answering calls of this kind.
    pub fn store_duration(&self, operation: &'static str) -> Histogram {
        self.store_durations.get_or_create_owned(&[("operation", operation)])
    }

    pub fn register(&self, registry: &mut Registry) {
        for (name, help, counter) in [
            ("forebay_fs_hit_bytes", "Bytes that readers got from the cache", &self.hit_bytes),
            ("forebay_fs_miss_bytes", "Bytes that readers got from a store", &self.miss_bytes),
            ("forebay_fs_evicted_bytes", "Bytes removed from the cache", &self.evicted_bytes),
            ("forebay_fs_errors", "Requests of the kernel that failed", &self.errors),
            ("forebay_fs_written_bytes", "Bytes that stores have taken", &self.written_bytes),
            ("forebay_fs_write_errors", "Changes that a store did not get", &self.write_errors),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, gauge) in [
            ("forebay_fs_cached_bytes", "Bytes of objects in the cache", &self.cached_bytes),
            ("forebay_fs_capacity_bytes", "The sum of the quotas", &self.capacity_bytes),
            ("forebay_fs_cache_problem", "1 while the cache's disk is short of space or failing", &self.cache_problem),
            ("forebay_fs_source_problem", "1 while a source cannot be read", &self.source_problem),
            ("forebay_fs_write_problem", "1 for ten minutes after a write has failed", &self.write_problem),
            ("forebay_fs_passthrough", "1 while cached files are opened with kernel passthrough", &self.passthrough),
        ] {
            registry.register(name, help, gauge.clone());
        }
        for (name, help, family) in [
            ("forebay_fs_request_duration_seconds", "Time to answer the kernel", &self.request_durations),
            ("forebay_fs_store_duration_seconds", "Time until a store starts to answer", &self.store_durations),
        ] {
            registry.register(name, help, family.clone());
        }
    }
}
