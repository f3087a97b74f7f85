//! The benchmarks, which `cargo xtask bench` builds and runs. docs/performance.md has their methods and results.

mod copy;
mod data;
mod local;
mod operator;
mod table;
mod usage;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
enum Bench {
    /// Bind and delete a fleet of Datasets, beside the baseline: a program that only sends the writes
    Fleet {
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
        datasets: u16,
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        rounds: u8,
    },
    /// Compare 1,000 Datasets with 100
    Scale,
    /// Measure memory before and after adding Pods, ConfigMaps and Secrets that are not Forebay's
    Unrelated {
        /// Of each kind
        #[arg(long, default_value_t = 10_000)]
        objects: usize,
    },
    /// Count the passes that a change of one of 500 nodes brings
    Nodes,
    /// Time a new Dataset beside twenty engines that never answer
    Hung,
    /// Time an edit, the undoing of a change by hand, and a deleted workload's return
    Edits,
    /// Read the same files from the local disk, each engine's PVC, rclone and s3fs, and write some (needs root)
    Data(data::throughput::Options),
    /// The same on plain mounts of the native engine, with no cluster (needs root)
    Mount(local::cells::Options),
    /// List a million objects on the native engine, and restart it on a full cache (needs root)
    Objects(local::objects::Options),
    /// Copy large and small files with DataMigrate's program, beside `rclone copy` (needs root)
    Copy(copy::Options),
    /// Time from a pod's creation to its first byte, on a node with no FUSE pod (needs root)
    FirstByte,
    /// Time a reader's pause when its engine is killed, and when its FUSE pod is replaced (needs root)
    Recovery,
    #[command(hide = true)]
    Baseline,
}

/// The release build of Forebay, which is beside this program.
fn forebay() -> Result<PathBuf> {
    sibling("forebay")
}

fn sibling(program: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(program))
}

fn main() -> Result<()> {
    match Bench::parse() {
        Bench::Fleet { datasets, rounds } => operator::fleet::beside_the_baseline(datasets.into(), rounds),
        Bench::Scale => operator::fleet::scale(),
        Bench::Unrelated { objects } => operator::neighbours::unrelated(objects),
        Bench::Nodes => operator::neighbours::nodes(),
        Bench::Hung => operator::neighbours::hung(),
        Bench::Edits => operator::edits::run(),
        Bench::Data(options) => data::throughput::run(&options),
        Bench::Mount(options) => local::cells::run(&options),
        Bench::Objects(options) => local::objects::run(&options),
        Bench::Copy(options) => copy::run(&options),
        Bench::FirstByte => data::first_byte::run(),
        Bench::Recovery => data::recovery::run(),
        Bench::Baseline => forebay_testkit::block_on(operator::baseline::run()),
    }
}
