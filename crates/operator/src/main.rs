//! The `forebay` program: runs the command line, the operator, or one of the programs of Forebay's pods.

mod client;
mod engines;
mod leader;
mod loader;
mod logs;
mod metrics;
mod peer_proxy;
mod run;
mod webhook;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use forebay_cli::output::print::{fail, print};
use forebay_cli::{commands, invocation, reference};
use forebay_core::catalog::PodProgram;
use tokio::signal::unix::{SignalKind, signal};

/// Puts remote data next to the Kubernetes pods that read it.
#[derive(Parser)]
#[command(name = "forebay", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: forebay_fs_api::logs::Options,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value")]
enum Command {
    #[command(flatten)]
    User(commands::Command),
    /// Run the operator
    Run(run::Options),
    /// Run the CSI plugin of one node
    Csi(forebay_csi::Options),
    /// Prepare a node's disks as a NodeConfig asks
    #[cfg(feature = "nodeconfig")]
    #[command(subcommand)]
    NodeAgent(forebay_nodeconfig::Command),
    /// The programs of a DataLoad's pods
    #[command(subcommand, hide = true)]
    Loader(loader::Command),
    /// The programs that the webhook adds to users' pods
    #[command(subcommand, hide = true)]
    Sidecar(forebay_sidecar::Command),
    /// The programs of a DataBackup's pod
    #[command(subcommand, hide = true)]
    Backup(forebay_backup::Command),
    /// Admit only a runtime's own pods to this pod's servers
    #[command(hide = true)]
    PeerProxy(peer_proxy::Options),
    #[command(skip)]
    Engine(PodProgram, Vec<OsString>),
    /// Write the CRDs, one file each
    #[command(hide = true)]
    Crds {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Print docs/cli.md
    #[command(hide = true)]
    Reference,
}

fn main() -> ExitCode {
    forebay_cli::engines::register(&engines::ALL);
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some(program) = engines::ALL
        .iter()
        .filter(|entry| args.first().is_some_and(|name| name == entry.name))
        .find_map(|entry| entry.program)
    {
        return execute(Command::Engine(program, args)).unwrap_or_else(|error| fail(&error, 1));
    }
    let matches = Cli::command().bin_name(invocation::program()).get_matches_from(invocation::arguments());
    let Cli { command, logs } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // The commands that people type say for themselves what went wrong.
    let level = if matches!(command, Command::User(_)) { "off" } else { "info" };
    logs::start(logs, level);
    execute(command).unwrap_or_else(|error| fail(&error, 1))
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    // All of the work is waiting for others, and each more thread costs memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::User(command) => return command.run(Cli::command).await,
            Command::Run(options) => run::run(options, shutdown()?).await?,
            Command::Csi(options) => forebay_csi::run(run::client(None, None).await?, options, shutdown()?).await?,
            #[cfg(feature = "nodeconfig")]
            Command::NodeAgent(command) => command.run(shutdown()?).await?,
            Command::Engine(program, args) => program(args, Box::pin(shutdown()?)).await.map_err(anyhow::Error::msg)?,
            Command::Loader(command) => return command.run(shutdown()?).await,
            Command::Sidecar(command) => command.run(shutdown()?).await?,
            Command::Backup(command) => return Ok(command.run()?),
            Command::PeerProxy(options) => peer_proxy::run(options, shutdown()?).await?,
            Command::Crds { out } => engines::write_crds(&out)?,
            Command::Reference => print(reference::text(Cli::command()).trim_end())?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A thread that is stuck on a dead mount must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

/// Resolves on SIGTERM or SIGINT, counted from this call.
fn shutdown() -> anyhow::Result<impl Future<Output = ()> + Send> {
    let mut terminate = signal(SignalKind::terminate()).context("listening for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("listening for SIGINT")?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_definitions_are_valid() {
        forebay_cli::engines::register(&engines::ALL);
        Cli::command().debug_assert();
    }
}
