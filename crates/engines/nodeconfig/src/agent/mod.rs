//! `forebay node-agent`: the programs that run on a node.

mod file;
mod mount_markers;
mod serve;

use std::path::PathBuf;

pub(crate) use serve::{CONDITION, SPEC_VARIABLE};

use crate::desired::DesiredState;
use crate::host::{self, Linux, Outcome};
use crate::plan::Problems;

/// What the agent is asked to do.
#[derive(Debug, clap::Subcommand)]
#[non_exhaustive]
pub enum Command {
    /// Print what the NodeConfigs in a file would do to this machine, and change nothing
    Plan(FileOptions),
    /// Do it, once and with no cluster
    Apply(FileOptions),
    /// Keep this node set up, and report through the agent's pod
    #[command(hide = true)]
    Serve(serve::Options),
    /// Succeed once the agent in this container has reported
    #[command(hide = true)]
    Started,
    /// Wait until the mounts that this cache pod needs are there
    #[command(hide = true)]
    AwaitMounts,
}

/// A file of NodeConfigs, and the machine to hold it against.
#[derive(Debug, clap::Args)]
#[non_exhaustive]
pub struct FileOptions {
    /// YAML or JSON; - is the standard input. Placement is not looked at
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,

    /// Where the machine's root folder is mounted, when this runs in a container
    #[arg(long, value_name = "DIR", default_value = "/")]
    host_root: PathBuf,
}

/// Why the agent failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AgentError(String);

impl Command {
    /// Runs to the end. Those commands that have none stop when `shutdown` resolves.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), AgentError> {
        let outcome = match self {
            Self::Plan(options) => file::plan(&options),
            Self::Apply(options) => file::apply(&options),
            Self::Serve(options) => serve::serve(options, shutdown).await,
            Self::Started => serve::started(),
            Self::AwaitMounts => mount_markers::await_mounts(shutdown).await,
        };
        outcome.map_err(AgentError)
    }
}

fn set_up(host: &mut Linux, desired: &DesiredState) -> Outcome {
    let _lock = match host.lock() {
        Ok(lock) => lock,
        Err(error) => return Outcome::failure(format!("cannot lock {}: {error}", crate::record::FOLDER)),
    };
    let outcome = host::converge(host, desired);
    let reloaded = host::systemd::reload_if_changed(&host.root, None);
    match mount_markers::write_markers(host, desired, &outcome.mounted).and(reloaded) {
        Err(cause) if outcome.problems.is_empty() => Outcome::failure(cause),
        _ => outcome,
    }
}

/// One line each, the earliest step first.
fn lines(problems: &Problems) -> impl Iterator<Item = String> {
    problems.iter().map(|((step, item), cause)| format!("{} {item}: {cause}", step.name()))
}
