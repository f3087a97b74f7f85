//! The agent in its pod. It gets the spec from the pod, and reports in a condition of the pod.
//!
//! So a thousand agents watch nothing, and never contend for the NodeConfig's status.

use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::set_up;
use crate::desired::DesiredState;
use crate::host::{Linux, Root};
use crate::plan::Problems;

/// The pod's readiness gate. While it is false, its reason is the step that failed.
pub(crate) const CONDITION: &str = "forebay.io/NodeSetUp";
pub(crate) const SPEC_VARIABLE: &str = "NODE_CONFIG_SPEC";

/// In the container's own layer, so that a restart or a reboot removes it.
const HAS_REPORTED: &str = "/tmp/has-reported";
const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const RESYNC_INTERVAL: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Debug, clap::Args)]
pub struct Options {
    #[arg(long)]
    node_config: String,
    #[arg(long, env = SPEC_VARIABLE)]
    spec: String,
    #[arg(long, env = "POD_NAME")]
    pod: String,
    #[arg(long)]
    host_root: PathBuf,
}

pub(super) async fn serve(options: Options, shutdown: impl Future<Output = ()>) -> Result<(), String> {
    let spec = serde_json::from_str(&options.spec).and_then(serde_json::from_value);
    let spec = spec.map_err(|error| format!("{SPEC_VARIABLE}: {error}"))?;
    let desired = DesiredState::new(&options.node_config, &spec).map_err(|error| error.to_string())?;
    let config = kube::Config::incluster().map_err(|error| format!("this must run in a pod: {error}"))?;
    let client = Client::try_from(config).map_err(|error| error.to_string())?;
    let pods = Api::default_namespaced_with(client, &ApiResource::erase::<Pod>(&()));
    let mut host = Linux { root: Root(options.host_root), node_config: options.node_config };

    let mut shutdown = std::pin::pin!(shutdown);
    let mut reported = Value::Null;
    let mut retry = INITIAL_BACKOFF;
    loop {
        // It blocks, so a reconcile in progress gets the pod's grace period to finish.
        let problems = set_up(&mut host, &desired).problems;
        let condition = condition(&problems);
        if condition != reported {
            super::lines(&problems).for_each(|line| tracing::warn!("{line}"));
            match report(&pods, &options.pod, &condition).await {
                Ok(()) => reported = condition.clone(),
                Err(cause) => tracing::warn!("cannot report through pod {}: {cause}", options.pod),
            }
        }
        let is_settled = problems.is_empty() && condition == reported;
        let pause = if is_settled { RESYNC_INTERVAL } else { retry };
        retry = if is_settled { INITIAL_BACKOFF } else { RESYNC_INTERVAL.min(retry * 2) };
        tokio::select! {
            () = &mut shutdown => return Ok(()),
            () = tokio::time::sleep(pause) => {}
        }
    }
}

fn condition(problems: &Problems) -> Value {
    let Some(((step, item), cause)) = problems.first_key_value() else {
        return json!({"type": CONDITION, "status": "True", "reason": "SetUp", "message": "The node is set up."});
    };
    let mut message = format!("{item}: {cause}");
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    if problems.len() > 1 {
        message += &format!(" (and {} more in the agent's log)", problems.len() - 1);
    }
    json!({"type": CONDITION, "status": "False", "reason": step.name(), "message": message})
}

async fn report(pods: &Api<DynamicObject>, pod: &str, condition: &Value) -> Result<(), Box<dyn std::error::Error>> {
    // This kind of patch merges by type, and so keeps the kubelet's conditions.
    let patch = Patch::Strategic(json!({"status": {"conditions": [condition]}}));
    tokio::time::timeout(CALL_TIMEOUT, pods.patch_status(pod, &PatchParams::default(), &patch)).await??;
    Ok(std::fs::write(HAS_REPORTED, "")?)
}

/// The startup probe. After a reboot the condition is still true, and must not make the pod ready by itself.
pub(super) fn started() -> Result<(), String> {
    if Path::new(HAS_REPORTED).exists() { Ok(()) } else { Err("the agent is on its first pass".into()) }
}
