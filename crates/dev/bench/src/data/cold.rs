//! First reads, from the throttled bucket.

use anyhow::{Result, ensure};
use forebay_bench_reader::{Job, Workload};

use super::bucket;
use super::cell::{Cell, Samples, State};
use super::harness::Harness;
use super::plan::Plan;
use super::way::{Route, Way};

pub fn measure(harness: &mut Harness, plan: &Plan) -> Result<Vec<Cell>> {
    let routes: Vec<_> = harness.routes.iter().filter(|route| route.way != Way::Disk).collect();
    let mut cells = Vec::new();
    harness.throttle(true);
    for workload in plan.cold() {
        let mut cell = Cell::new(workload, State::Cold);
        cell.bucket_seconds = Some(bucket::time(harness.relay, harness.bucket, workload)?);
        for route in &routes {
            let samples = cell.samples.entry(route.way).or_default();
            let result = read(harness, route, workload).map(|measured| *samples = measured);
            harness.succeeded(route.way, workload, result);
        }
        cell.print_progress();
        cells.push(cell);
    }
    harness.throttle(false);
    Ok(cells)
}

fn read(harness: &mut Harness, route: &Route, workload: Workload) -> Result<Samples> {
    harness.evict.filter(|_| route.way == Way::ByHand).map_or(Ok(()), |evict| evict(workload))?;
    let before = harness.relay.traffic().downloaded;
    let mut samples = Samples::default();
    harness.sample(route, workload, &Job::Time { root: route.root.clone(), workload, seconds: 0.0 }, &mut samples)?;
    samples.fetched = harness.await_quiet() - before;
    ensure!(samples.fetched >= workload.bytes(), "a cold read took only {} bytes from the bucket", samples.fetched);
    Ok(samples)
}
