//! The program that fills a Dataset's cache inside a DataLoad's pod.
//!
//! It follows a [`Plan`]: it reads files through the Dataset's volume, asks the engine behind that
//! volume to fetch them, or runs an engine's commands with no shell between. It has no API rights.
//! Each [`Report`] is a line of its log, and the last one is its termination message too.

mod command;
mod commands;
mod engine;
mod plan;
pub mod portable;
mod reading;
mod report;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use engine::Accepted;
use forebay_fs_api::load::Call;
pub use plan::{Command, Method, Plan, Steps, Target};
use report::Meter;
pub use report::{Failure, Report};
use tokio::task::spawn_blocking;

/// Where the pod has its plan.
pub const PLAN_FILE: &str = "/etc/forebay-load/plan.json";
/// Where a pod that warms its own node has the Dataset's volume.
pub const DATA_DIR: &str = "/data";
/// The exit code of a failure that another attempt would repeat.
pub const FINAL_EXIT: u8 = 3;

const TERMINATION_LOG: &str = "/dev/termination-log";
/// For a node whose mount takes no loads, as that of an earlier release.
const READERS_WITHOUT_ENGINE: usize = 8;
/// The engine takes up to 1 MiB of paths in one load.
const BATCH_PATH_BYTES: usize = 1000 << 10;
const REPORT_PERIOD: Duration = Duration::from_secs(1);

/// Loads this pod's share of the plan, and returns the exit code.
pub async fn run(shutdown: impl Future<Output = ()>) -> u8 {
    let meter = Arc::new(Meter::default());
    let outcome = tokio::select! {
        outcome = async { load(read_plan()?, index(), Path::new(DATA_DIR), &meter).await } => outcome,
        outcome = report_progress(&meter) => outcome,
        () = shutdown => Err(Failure::transient("Stopped", "the loader pod was told to stop")),
    };
    let report = Report { progress: meter.progress(), failure: outcome.err() };
    report.print();
    // Outside a pod there is no such file, and none should be made. Without it, the kubelet takes the log's end.
    if Path::new(TERMINATION_LOG).exists() {
        let _ = std::fs::write(TERMINATION_LOG, report.line());
    }
    report.failure.map_or(0, |failure| if failure.is_final { FINAL_EXIT } else { 1 })
}

/// Caches files of the volume at `data` on this node, whatever its engine. Each path is absolute in the volume.
pub fn load_files(data: &Path, paths: &[String]) -> Result<(), Failure> {
    let mut bytes = 0;
    let batches = paths.chunk_by(|last, next| {
        bytes += last.len() + 1;
        let fits = bytes + next.len() < BATCH_PATH_BYTES;
        bytes = if fits { bytes } else { 0 };
        fits
    });
    for batch in batches {
        let targets = batch.iter().map(|path| Target::new(path, 1)).collect();
        let plan = Plan { targets, capacity: u64::MAX, ..Plan::default() };
        let start = |load| Call::Start { load, refresh: false, bytes_per_second: None, requests: None };
        match engine::load(&plan.targets, start, engine::open(data)?, &Meter::default()) {
            Ok(Accepted::Yes) => {}
            Err(failure) if failure.is_final => return Err(failure),
            // Other file systems refuse the call in many ways. If the files cannot be had, reading fails too.
            Ok(Accepted::No) | Err(_) => reading::load(&plan, data, READERS_WITHOUT_ENGINE, &Meter::default())?,
        }
    }
    Ok(())
}

fn read_plan() -> Result<Plan, Failure> {
    let plan = std::fs::read(PLAN_FILE).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    plan.map_err(|error| Failure::transient(report::LOAD_FAILED, format!("cannot read {PLAN_FILE}: {error}")))
}

/// Which of a Job's pods this is.
fn index() -> u32 {
    std::env::var("JOB_COMPLETION_INDEX").ok().and_then(|text| text.parse().ok()).unwrap_or(0)
}

async fn load(mut plan: Plan, index: u32, data: &Path, meter: &Arc<Meter>) -> Result<(), Failure> {
    plan.select_targets(index);
    let (data, meter) = (data.to_owned(), meter.clone());
    let work = match &plan.method {
        Method::Commands { usage, missing } => return commands::load(&plan, usage.as_ref(), missing, &meter).await,
        &Method::Read { readers } => spawn_blocking(move || reading::load(&plan, &data, readers, &meter)),
        &Method::Engine { refresh, bytes_per_second, requests } => spawn_blocking(move || {
            let start = |load| Call::Start { load, refresh, bytes_per_second, requests };
            match engine::load(&plan.targets, start, engine::open(&data)?, &meter)? {
                Accepted::Yes => Ok(()),
                Accepted::No => reading::load(&plan, &data, READERS_WITHOUT_ENGINE, &meter),
            }
        }),
    };
    work.await.map_err(|error| Failure::transient(report::LOAD_FAILED, error))?
}

/// Never ends.
async fn report_progress(meter: &Meter) -> Result<(), Failure> {
    let mut last = None;
    loop {
        tokio::time::sleep(REPORT_PERIOD).await;
        let progress = meter.progress();
        if progress != last {
            Report { progress: progress.clone(), failure: None }.print();
            last = progress;
        }
    }
}
