//! The commands that people type, one module each. They follow kubectl's habits.

mod check;
mod completions;
mod copy;
mod doctor;
mod evict;
mod install;
mod load;
mod mount;
mod operation;
mod render;
mod status;
mod top;
mod up;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value")]
pub enum Command {
    /// Install or upgrade Forebay in a cluster, or print its manifests
    Install(install::Install),
    /// Remove Forebay from a cluster, and leave the CRDs, the Datasets and their data
    Uninstall(install::Uninstall),
    /// Make a Dataset and its runtime, wait until it is ready, and print how to mount it
    Up(up::Options),
    /// Show the Datasets and their caches, or one's parts and nodes, with the cause at the broken part
    Status(status::Options),
    /// Show the native engine's nodes live: what is cached, the hit ratio, and the rates of reads and of the store
    Top(top::Options),
    /// Check the installation and each Dataset, and give the cause and the fix of each fault
    Doctor(doctor::Options),
    /// Print the objects that the operator would make of a manifest, or its errors. Needs no cluster
    Render(render::Options),
    /// Fill a Dataset's cache ahead of its readers, and show the progress
    Load(load::Options),
    /// Copy what differs between a Dataset and a bucket, a PVC or another Dataset, and show the progress
    Copy(copy::Options),
    /// Free a Dataset's cache on its nodes, or the part of it under a path
    Evict(evict::Options),
    /// Show a bucket, a web folder or a model in a folder of this Linux machine, until Ctrl-C. Needs no cluster
    Mount(forebay_fs_api::arguments::MountArguments),
    /// Print the script that completes commands and flags in a shell
    Completion(completions::Options),
    /// Check something of a cluster, and exit with the result
    #[command(subcommand)]
    Check(check::Command),
}

impl Command {
    /// The caller prints an error, and exits with 1. `root` gives the whole program's commands, for completion.
    pub async fn run(self, root: fn() -> clap::Command) -> anyhow::Result<ExitCode> {
        match self {
            Self::Install(options) => options.run().await,
            Self::Uninstall(options) => options.run().await,
            Self::Up(options) => up::run(options).await,
            Self::Status(options) => status::run(options).await,
            Self::Top(options) => top::run(options).await,
            Self::Doctor(options) => doctor::run(options).await,
            Self::Render(options) => render::run(options).await,
            Self::Load(options) => load::run(options).await,
            Self::Copy(options) => copy::run(options).await,
            Self::Evict(options) => evict::run(options).await,
            Self::Mount(_) => mount::run(),
            Self::Completion(options) => completions::run(&options, &root()),
            Self::Check(command) => command.run().await,
        }
    }
}
