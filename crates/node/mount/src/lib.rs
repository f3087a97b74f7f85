//! The program that runs Forebay's native engine: in a Dataset's pods, and for `forebay mount`.
#![cfg(target_os = "linux")]

mod check;
mod control;
mod copy;
mod engine;
mod http;
mod local;
mod logs;
mod metrics;
mod migration;
mod mount_point;
mod process;
mod serve;
mod sources;
mod sweep;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use forebay_fs_api::arguments::MountArguments;
use forebay_fs_api::program::PROGRAM;

/// Runs Forebay's native cache engine.
#[derive(Parser)]
#[command(name = PROGRAM, version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: forebay_fs_api::logs::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Show a bucket, a web folder or a model in a folder of this machine, until Ctrl-C
    Mount(MountArguments),
    /// Mount a Dataset in its FUSE pod, and follow edits of its settings and Secrets
    Serve(serve::Options),
    /// Serve the mount that `serve` holds
    #[command(hide = true)]
    Engine(serve::Options),
    /// Succeed if this pod's mount serves
    Ready(control::Socket),
    /// Print this pod's statistics and problems as JSON
    Report(control::Socket),
    /// Free this pod's cache, and print what was freed as JSON
    Evict {
        /// The file or folder to free, as it appears in the volume
        #[arg(default_value = "/")]
        path: String,
        #[command(flatten)]
        socket: control::Socket,
    },
    /// Try each source, count its files, and print the verdict as JSON
    Check {
        /// The Dataset's config.json
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
        /// Write the verdict here too
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Copy the files that differ between two directories or buckets, and print the progress as JSON
    Copy(copy::Arguments),
    /// Remove the engine's own folders from each of these, and nothing else. Unsent files are uploaded first
    Sweep(sweep::Options),
}

/// The whole of `forebay-fs`.
pub fn main() -> ExitCode {
    let Cli { command, logs } = Cli::parse();
    // Where a container's own command ends, the kubelet copies the cause into the pod's status.
    let is_container = matches!(command, Command::Serve(_) | Command::Check { .. } | Command::Sweep(_));
    logs::start(logs, if is_container || matches!(command, Command::Engine(_)) { "info" } else { "warn" });
    process::exit_on_panic(is_container);
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            process::report_fatal_error(&format!("{error:#}"), is_container);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Mount(arguments) => process::block_on(local::mount(arguments)),
        Command::Serve(options) => serve::supervise(&options),
        Command::Engine(options) => serve::run_engine(options),
        Command::Ready(socket) => socket.location()?.ensure_answers(),
        Command::Report(socket) => print(&serde_json::to_string(&socket.report()?)?),
        Command::Evict { path, socket } => print(&serde_json::to_string(&socket.evict(path)?)?),
        Command::Check { config, output } => {
            let config = sources::read_config(&config)?;
            let summary = process::block_on(async { check::to_json(check::count(&config).await) })?;
            if let Some(output) = output {
                std::fs::write(&output, &summary).with_context(|| format!("cannot write {}", output.display()))?;
            }
            print(&summary)
        }
        Command::Copy(arguments) => std::process::exit(copy::main(&arguments).into()),
        Command::Sweep(options) => process::block_on(sweep::sweep(options)),
    }
}

fn print(line: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").context("writing the output")
}
