//! Forebay's development tasks. docs/development.md describes them.

mod cargo;
#[cfg(target_os = "linux")]
mod cluster;
mod codegen;
mod demo;
mod image;
mod install;
mod libraries;
mod progress;
mod raid;
mod test;
mod tools;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Forebay's development tasks")]
enum Task {
    /// Show a pod reading a bucket through a Dataset, and another reading it from the cache
    Demo(demo::Options),
    /// Run every test: unit tests, tests on a real API server, and (as root) tests on real nodes
    Test {
        /// Leave the cluster running afterwards
        #[arg(long)]
        keep: bool,
        /// Run only the slow tests of a real Alluxio, which are otherwise left out
        #[arg(long, conflicts_with = "args")]
        alluxio: bool,
        /// Passed on to `cargo test --workspace`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Test the node agent's RAID on a real kernel, in QEMU
    Raid,
    /// Write deploy/crds from the Rust types
    Codegen {
        /// Change nothing, and fail if the files are stale
        #[arg(long)]
        check: bool,
    },
    /// Run a private two-node cluster (needs root)
    #[cfg(target_os = "linux")]
    #[command(subcommand)]
    Cluster(cluster::Task),
    /// Save Forebay's image and the demo's as one archive, for `docker load` or `ctr images import`
    Images { archive: PathBuf },
    /// Install the pinned tools into the cache folder, and print where they are
    Tools,
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo(options) => demo::run(&options),
        Task::Test { keep, alluxio, args } => test::run(keep, alluxio, &args),
        Task::Raid => raid::run(),
        Task::Codegen { check } => codegen::run(check),
        #[cfg(target_os = "linux")]
        Task::Cluster(task) => task.run(),
        Task::Images { archive } => image::save_all(&tools::install()?, &cargo::build_forebay()?, &archive),
        Task::Tools => {
            println!("{}", tools::install()?.bin().display());
            Ok(())
        }
    }
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if progress::is_interrupted() => {
            eprintln!("Interrupted.");
            ExitCode::from(130)
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
