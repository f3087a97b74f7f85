//! A reader, its routes and a throttled bucket: all that the measurements need, with or without a cluster.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use forebay_bench_reader::{Job, Workload};
use forebay_testkit::Relay;

use super::cell::Samples;
use super::link::LATENCY;
use super::reader::Reader;
use super::way::{Route, Way};
use super::writes;
use crate::usage::cpu_seconds_at;

/// Makes a workload's files cold again, for a mount by hand that shares the PVC's cache.
pub type Evict<'a> = &'a dyn Fn(Workload) -> Result<()>;

pub struct Harness<'a> {
    pub reader: Reader,
    /// The reader's folders in a `/proc`.
    pub reader_processes: Vec<PathBuf>,
    pub routes: &'a [Route],
    pub relay: &'a Relay,
    pub bucket: &'a str,
    pub bytes_per_second: usize,
    pub evict: Option<Evict<'a>>,
    pub writable: Option<writes::Site<'a>>,
    /// A way that fails does not end the run, which has the other ways' results to print.
    pub failures: Vec<String>,
}

impl Harness<'_> {
    pub fn throttle(&self, is_on: bool) {
        self.relay.throttle(is_on.then_some(self.bytes_per_second));
        self.relay.delay(if is_on { LATENCY } else { Duration::ZERO });
    }

    pub fn has(&self, way: Way) -> bool {
        self.routes.iter().any(|route| route.way == way)
    }

    /// Runs a timed job, and adds the median of its passes to `samples`.
    pub fn sample(&mut self, route: &Route, workload: Workload, job: &Job, samples: &mut Samples) -> Result<()> {
        let server = route.server(workload.pattern.group());
        let processes = [&self.reader_processes[..], server.map_or(&[], |server| &server.processes)].concat();
        let cpu = || processes.iter().map(|process| cpu_seconds_at(process).ok()).collect::<Vec<_>>();
        let cpu_before = cpu();
        let fetched_before = self.relay.traffic().downloaded;
        let passes = self.reader.run(job)?;
        // A probe's process comes and goes.
        let spent = cpu().into_iter().zip(cpu_before).filter_map(|(after, before)| Some(after? - before?));
        samples.cpu_seconds += spent.sum::<f64>();
        samples.fetched += self.relay.traffic().downloaded - fetched_before;
        samples.passes += passes.len();
        samples.seconds.push(crate::table::median(passes));
        Ok(())
    }

    /// Waits until the link is idle, since an engine may read ahead after its reader has ended.
    /// Returns the bytes that have come from the bucket so far.
    pub fn await_quiet(&self) -> u64 {
        self.relay.await_quiet(5 * LATENCY).downloaded
    }

    /// Records a failure, and returns whether there was none.
    pub fn succeeded(&mut self, way: Way, workload: Workload, result: Result<()>) -> bool {
        let Err(error) = result else { return true };
        let failure = format!("{}, {:?}: {error:#}", way.title(), workload.pattern);
        eprintln!("{failure}");
        self.failures.push(failure);
        false
    }
}
