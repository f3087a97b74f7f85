//! The commands that people type. They follow kubectl's habits.
//!
//! Results go to standard output through [`print`] or [`Format::print`], and all else to standard
//! error through [`note`] or [`Progress`]. `println!` would panic on a closed pipe.

#![allow(dead_code, unused_imports)]

mod completions;
mod connection;
mod invocation;
mod load;
mod output;
mod progress;

use std::process::ExitCode;

pub use connection::{Cluster, Connection, Failure, Namespace, duration, namespace, object_name};
pub use invocation::{arguments, program};
pub use output::{Format, Output, Tone, fail, note, plain, print};
pub use progress::{Progress, bar};

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value")]
pub enum Command {
    /// Install or upgrade Forebay in a cluster, or print its manifests
    Install(crate::install::Install),
    /// Remove Forebay from a cluster, and leave the CRDs, the Datasets and their data
    Uninstall(crate::install::Uninstall),
    /// Fill a Dataset's cache ahead of its readers, and show the progress
    Load(load::Options),
    /// Print the script that completes commands and flags in a shell
    Completion(completions::Options),
    /// Check something of a cluster, and exit with the result
    #[command(subcommand)]
    Check(crate::check::Command),
}

impl Command {
    /// An error is printed, and exits with 1. For another code, return that of [`fail`].
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Install(options) => options.run().await,
            Self::Uninstall(options) => options.run().await,
            Self::Load(options) => load::run(options).await,
            Self::Completion(options) => completions::run(&options),
            Self::Check(command) => command.run().await,
        }
    }
}
