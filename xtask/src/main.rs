//! Forebay's development tasks. docs/development.md describes them.

mod bench;
mod cargo;
#[cfg(target_os = "linux")]
mod cluster;
mod codegen;
mod demo;
mod dist;
mod faults;
mod image;
mod install;
mod libraries;
mod progress;
mod raid;
mod test;
mod tools;
#[cfg(target_os = "linux")]
mod upgrade;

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
    Test(test::Options),
    /// Run the whole fault suite: a crash at every write, failed calls, stale lists, random edits and inputs
    Faults(faults::Options),
    /// Run a benchmark on the release build
    Bench(bench::Options),
    /// Test the node agent's RAID on a real kernel, in QEMU
    Raid,
    /// Write deploy/crds from the Rust types, and deploy/manifests from the chart
    Codegen {
        /// Change nothing, and fail if the files are stale
        #[arg(long)]
        check: bool,
    },
    /// Run a private two-node cluster (needs root)
    #[cfg(target_os = "linux")]
    #[command(subcommand)]
    Cluster(cluster::Task),
    /// Build Forebay's image with no Docker, and save it for `docker load`, `ctr images import` or `skopeo copy`
    Image(image::Options),
    /// Save a dev build of Forebay's image and the demo's images as one archive
    Images {
        archive: PathBuf,
        /// Save only the Alluxio image of the tests, for `cluster load`
        #[arg(long)]
        alluxio: bool,
        /// Save only their JuiceFS image
        #[arg(long, conflicts_with = "alluxio")]
        juicefs: bool,
    },
    /// Make a release archive of the program, for this machine's architecture
    Dist(dist::Options),
    /// Install the pinned tools into the cache folder, and print where they are
    Tools,
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo(options) => demo::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Faults(options) => faults::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Raid => raid::run(),
        Task::Codegen { check } => codegen::run(check),
        #[cfg(target_os = "linux")]
        Task::Cluster(task) => task.run(),
        Task::Image(options) => image::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Images { archive, alluxio: true, .. } => image::save(vec![image::alluxio::build()?], &archive),
        Task::Images { archive, juicefs: true, .. } => image::save(vec![image::juicefs::build()?], &archive),
        Task::Images { archive, .. } => image::save_all(&tools::install()?, &cargo::build_forebay()?, &archive),
        Task::Tools => {
            println!("{}", tools::install_for_tests()?.bin().display());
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
