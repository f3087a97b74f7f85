//! `forebay loader`: the programs of a DataLoad's pods.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Load this pod's share of the plan
    Run,
    /// Copy this program to a folder from which another image can run it
    Copy { folder: PathBuf },
    /// Wait until stopped, so that this pod's volumes stay mounted
    Hold,
}

impl Command {
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run => Ok(forebay_loader::run(shutdown).await.into()),
            Self::Hold => {
                shutdown.await;
                Ok(ExitCode::SUCCESS)
            }
            Self::Copy { folder } => forebay_loader::portable::copy_to(&folder)
                .map(|()| ExitCode::SUCCESS)
                .with_context(|| format!("copying the loader to {}", folder.display())),
        }
    }
}
