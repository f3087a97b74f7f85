//! `forebay-fs copy`: makes a directory or a bucket's prefix hold the files of another.
//!
//! It keeps no state of its own. Each copy carries a stamp of the version that it was made from, so a later run,
//! after a kill too, transfers only the rest. Processes share the work by a hash of each path, and never talk.

mod chunk;
mod compare;
mod copier;
mod delete;
mod directory;
mod error;
mod file;
mod index;
mod reader;
mod run;
mod selection;
mod side;
mod store;
mod transfer;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use forebay_fs_api::copy::{FINAL_EXIT, Failure, Plan, Report};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::error::{Error, Kind, Result};
use self::selection::Shard;
use crate::process::{self, Signals};

const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// For aborting uploads and removing temporary files.
const STOP_GRACE: Duration = Duration::from_secs(10);
/// The kubelet cuts a termination message at 4,096 bytes, and JSON's escapes take room.
const LONGEST_MESSAGE: usize = 1200;

/// The progress so far, which the work updates.
type Meter = Arc<Mutex<Report>>;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to copy, as JSON
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// How many processes share the work
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u64).range(1..))]
    shards: u64,
    /// Which of them this is, from 0
    #[arg(long, env = "JOB_COMPLETION_INDEX", default_value = "0")]
    shard: u64,
    /// Write the last report here too
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Prints a [`Report`] each second, and one at the end. Returns the exit code.
pub fn main(arguments: &Arguments) -> u8 {
    let meter = Meter::default();
    let outcome = process::block_on(async { Ok(supervise(arguments, &meter, Signals::listen()?).await) });
    let error = outcome.unwrap_or_else(|error| Err(Error::transient(format!("{error:#}")))).err();
    let mut report = meter.lock().clone();
    report.failure =
        error.as_ref().map(|error| Failure { reason: error.reason.into(), message: shorten(&error.message) });
    let line = print(&report);
    if let Some(output) = &arguments.output {
        // Without it, the exit code still tells the outcome.
        let _ = std::fs::write(output, line);
    }
    error.map_or(0, |error| if error.kind == Kind::Final { FINAL_EXIT } else { 1 })
}

async fn supervise(arguments: &Arguments, meter: &Meter, mut signals: Signals) -> Result<()> {
    let plan = read_plan(&arguments.plan)?;
    let shard = Shard::new(arguments.shard, arguments.shards)?;
    // The user and the group of a shared volume may both change the copies.
    rustix::process::umask(rustix::fs::Mode::WOTH);
    let (stop, stopped) = watch::channel(false);
    let mut work = std::pin::pin!(run::run(plan, shard, meter.clone(), stopped));
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + REPORT_PERIOD, REPORT_PERIOD);
    let mut last = Report::default();
    loop {
        tokio::select! {
            outcome = &mut work => return outcome,
            () = signals.next() => break,
            _ = ticks.tick() => {
                let report = meter.lock().clone();
                if report != last {
                    print(&report);
                    last = report;
                }
            }
        }
    }
    stop.send_replace(true);
    tokio::time::timeout(STOP_GRACE, work).await.unwrap_or_else(|_| Err(Error::stopped()))
}

fn read_plan(file: &Path) -> Result<Plan> {
    let name = file.display();
    let text = std::fs::read_to_string(file).map_err(|error| Error::invalid(format!("cannot read {name}: {error}")))?;
    // serde's own message may quote a value.
    serde_json::from_str(&text).map_err(|error| {
        Error::invalid(format!("{name} is malformed at line {}, column {}", error.line(), error.column()))
    })
}

fn print(report: &Report) -> String {
    let line = serde_json::to_string(report).unwrap_or_default();
    let _ = writeln!(std::io::stdout(), "{line}");
    line
}

fn shorten(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_MESSAGE)].replace(char::is_control, " ")
}
