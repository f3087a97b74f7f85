//! The program in the pods: `forebay vineyard`. It starts etcd or vineyardd, or provides the volume.

mod etcd;
mod ipc;
mod master;
mod metrics;
mod store;
mod supervisor;
mod volume;

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;

use self::supervisor::Server;
use self::volume::Volume;
use crate::plan::{self, POD_NAME, Plan, Store};

#[derive(Parser)]
pub(crate) enum Command {
    /// Run this pod's part of the runtime
    Run {
        /// It runs in a user's pod, and not once for the node
        #[arg(long)]
        sidecar: bool,
    },
    /// Fail with the cause, unless this pod can serve
    Ready,
    /// Print the bytes that this pod's vineyardd holds, as JSON
    Report,
}

impl Command {
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let plan = std::env::var(plan::VARIABLE).with_context(|| format!("reading {}", plan::VARIABLE))?;
        let mut plan: Plan = serde_json::from_str(&plan).with_context(|| format!("parsing {}", plan::VARIABLE))?;
        if let Plan::Worker(Store { spill_dir: Some(dir), .. }) = &mut plan {
            // Workers may share a volume of the user's, and each empties its directory when it starts or ends.
            dir.push(std::env::var(POD_NAME).with_context(|| format!("reading {POD_NAME}"))?);
            std::fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        }
        match (self, &plan) {
            (Self::Run { sidecar }, _) => tokio::select! {
                failure = serve(&plan, sidecar) => failure.map(|never| match never {}),
                // A node's volume stays, for its readers. The CSI plugin removes it after them.
                () = shutdown => if sidecar { volume::detach() } else { Ok(()) },
            },
            (Self::Ready, Plan::Worker(store)) => store.require_ready().await,
            (Self::Ready, Plan::Fuse(store)) => {
                if let Some(store) = store {
                    store.require_ready().await?;
                }
                volume::require_attached()
            }
            (Self::Report, Plan::Worker(store) | Plan::Fuse(Some(store))) => {
                println!("{}", serde_json::to_string(&store.usage().await?)?);
                Ok(())
            }
            (Self::Ready | Self::Report, _) => bail!("this pod has no vineyardd"),
        }
    }
}

async fn serve(plan: &Plan, is_sidecar: bool) -> Result<Infallible> {
    match plan {
        Plan::Master(plan) => master::run(plan).await,
        Plan::Worker(store) => {
            let run = async { Server::start(store, None).await?.supervise().await };
            tokio::select! {
                failure = run => failure,
                failure = metrics::serve(store) => failure,
            }
        }
        Plan::Fuse(store) => provide_volume(store.as_ref(), is_sidecar).await,
    }
}

/// The CSI plugin gives pods the volume as soon as it is attached, so that comes last.
async fn provide_volume(store: Option<&Store>, is_sidecar: bool) -> Result<Infallible> {
    let mut volume = Volume::open(store.is_some(), is_sidecar)?;
    let server = match store {
        Some(store) => Some(Server::start(store, Some(volume::OWNER)).await?),
        None => None,
    };
    volume.refresh()?;
    volume.attach()?;
    let supervise = async {
        match server {
            Some(server) => server.supervise().await,
            None => pending().await,
        }
    };
    tokio::select! {
        failure = supervise => failure,
        failure = keep_current(&mut volume) => failure,
    }
}

async fn keep_current(volume: &mut Volume) -> Result<Infallible> {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        volume.refresh()?;
    }
}
