//! The program that runs Forebay's native engine: in a Dataset's pods, and for `forebay mount`.
#![cfg(target_os = "linux")]

mod check;
mod control;
mod engine;
mod http;
mod local;
mod logs;
mod metrics;
mod mount_point;
mod process;
mod serve;
mod sources;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Parser, Subcommand};
use forebay_fs_api::arguments::MountArguments;
use forebay_fs_api::config::Config;
use forebay_fs_api::program::PROGRAM;

/// Runs Forebay's native cache engine.
#[derive(Parser)]
#[command(name = PROGRAM, version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Show a bucket, a web folder or a model in a folder of this machine, until Ctrl-C
    Mount(MountArguments),
    /// Mount a Dataset in its FUSE pod, and follow edits of its settings and Secrets
    Serve(serve::Options),
    /// Succeed if this pod's mount serves
    Ready(control::Socket),
    /// Print this pod's figures and problems as JSON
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
    /// Remove the engine's own folder from each of these, and nothing else
    Sweep {
        /// Take the folders from a Dataset's config.json
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// The folders that hold the caches
        #[arg(value_name = "DIR", required_unless_present = "config")]
        folders: Vec<PathBuf>,
    },
}

/// The whole of `forebay-fs`.
pub fn main() -> ExitCode {
    let Cli { command, logs } = Cli::parse();
    // Where a container's own command ends, the kubelet copies the cause into the pod's status.
    let is_container = matches!(command, Command::Serve(_) | Command::Check { .. } | Command::Sweep { .. });
    logs.start(if is_container { "info" } else { "warn" });
    process::exit_on_panic(is_container);
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            process::last_words(&format!("{error:#}"), is_container);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Mount(arguments) => process::block_on(local::mount(arguments)),
        Command::Serve(options) => process::block_on(serve::serve(options)),
        Command::Ready(socket) => mount_point::ensure_answers(&socket.mounted()?),
        Command::Report(socket) => print(&serde_json::to_string(&socket.report()?)?),
        Command::Evict { path, socket } => print(&serde_json::to_string(&socket.evict(path)?)?),
        Command::Check { config, output } => {
            let config = sources::read_config(&config)?;
            let verdict = process::block_on(async { check::to_json(check::count(&config).await) })?;
            if let Some(output) = output {
                std::fs::write(&output, &verdict).with_context(|| format!("cannot write {}", output.display()))?;
            }
            print(&verdict)
        }
        Command::Sweep { config, folders } => {
            let config: Config = config.as_deref().map(sources::read_config).transpose()?.unwrap_or_default();
            sweep(folders.iter().chain(config.cache.iter().map(|folder| &folder.path)).map(PathBuf::as_path))
        }
    }
}

/// A folder that fails does not keep the others from being freed.
fn sweep<'a>(folders: impl Iterator<Item = &'a Path>) -> Result<()> {
    let failure = |folder: &Path| {
        let error = forebay_fs::remove_cache(folder).err()?;
        Some(format!("{}: {error}", folder.display()))
    };
    let failures: Vec<String> = folders.filter_map(failure).collect();
    if !failures.is_empty() {
        bail!(failures.join("; "));
    }
    Ok(())
}

fn print(line: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").context("writing the output")
}
