//! Starts etcd. A member that has lost its data first takes its own former place in the cluster.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::etcd;
use crate::names::ETCD_DIR;
use crate::plan::{Master, POD_NAME};

/// etcd refuses to change its members until all others have been connected for 5 seconds.
const JOIN_ATTEMPTS: u32 = 30;
const JOIN_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(plan: &Master) -> Result<Infallible> {
    let name = std::env::var(POD_NAME).with_context(|| format!("reading {POD_NAME}"))?;
    let member = plan.members.iter().find(|(pod, _)| *pod == name);
    let (_, peer_url) = member.with_context(|| format!("pod {name} is none of the masters"))?;
    // All masters may have the same volume.
    let data_dir = Path::new(ETCD_DIR).join(&name);
    // With data, etcd ignores the initial state. If no member answers though there is a cluster, it refuses to start.
    let joins = plan.members.len() > 1 && !data_dir.join("member/wal").exists() && members(plan).await.is_ok();
    if joins {
        let mut attempts = 1;
        while let Err(error) = make_room(plan, peer_url).await {
            if attempts == JOIN_ATTEMPTS {
                return Err(error.context("cannot join the other masters"));
            }
            attempts += 1;
            tokio::time::sleep(JOIN_INTERVAL).await;
        }
    }
    let cluster: Vec<String> = plan.members.iter().map(|(pod, url)| format!("{pod}={url}")).collect();
    let flags = [
        format!("--name={name}"),
        format!("--data-dir={}", data_dir.display()),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--initial-cluster={}", cluster.join(",")),
        format!("--initial-cluster-state={}", if joins { "existing" } else { "new" }),
    ];
    Err(Command::new("etcd").args(flags).args(&plan.flags).exec())
        .context("cannot start etcd; name an image that has it on its PATH")
}

async fn members(plan: &Master) -> Result<Vec<Value>> {
    let reply = etcd::call(&plan.service, "cluster/member/list", json!({})).await?;
    reply["members"].as_array().cloned().context("etcd lists no members")
}

/// Leaves the cluster with a member at `peer_url` that has never run. It resumes an attempt that was cut short.
async fn make_room(plan: &Master, peer_url: &str) -> Result<()> {
    match members(plan).await?.into_iter().find(|member| member["peerURLs"][0] == peer_url) {
        // A member publishes these at its first start.
        Some(member) if member["clientURLs"].is_null() => return Ok(()),
        Some(member) => drop(etcd::call(&plan.service, "cluster/member/remove", json!({"ID": member["ID"]})).await?),
        None => {}
    }
    etcd::call(&plan.service, "cluster/member/add", json!({"peerURLs": [peer_url]})).await.map(drop)
}
