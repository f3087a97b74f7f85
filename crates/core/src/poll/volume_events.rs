//! Reads the events of FUSE pods whose containers do not start. Only those say why a volume is missing.

use std::collections::BTreeMap;
use std::time::Duration;

use forebay_api::inline::WAITING_EVENT;
use forebay_controller::{Context, Result};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Deserialize;

use crate::message::MAX_LISTED;
use crate::objects::pods;
use crate::objects::workload::FUSE;
use crate::status::volume_failures::{VolumeFailures, is_stuck};

const TASK: &str = "volume-events";
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// The kubelet's reason.
const FAILED_MOUNT: &str = "FailedMount";

#[derive(Deserialize)]
struct Events {
    items: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    reason: String,
    message: String,
    last_timestamp: Option<String>,
}

pub(crate) fn run(context: &Context) -> Result<()> {
    let pods = pods::of_component(FUSE, context)?;
    let stuck = pods.iter().filter(|pod| is_stuck(pod, context));
    let uids: Vec<String> = stuck.filter_map(Pod::uid).take(MAX_LISTED).collect();
    if uids.is_empty() {
        context.stop_background(TASK);
        return Ok(());
    }
    let key = uids.concat();
    let client = context.read_only_client();
    let namespace = context.id().namespace.clone();
    let read_all = async move {
        let mut by_pod = BTreeMap::new();
        for uid in uids {
            let params = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
            match client.list::<Event, Events>(&namespace, &params).await {
                Ok(events) => by_pod.extend(latest_cause(events.items).map(|cause| (uid, cause))),
                Err(error) => tracing::warn!(%error, "cannot read the events of a FUSE pod"),
            }
        }
        by_pod
    };
    if let Some(by_pod) = context.run_in_background(TASK, &key, |_| Some(POLL_INTERVAL), |_| read_all) {
        context.with_state(|all: &mut VolumeFailures| all.0.clone_from(&by_pod));
    }
    Ok(())
}

/// The plugin's own words, without the kubelet's around them. There is none once the pod has got past its volumes.
fn latest_cause(mut events: Vec<Item>) -> Option<String> {
    let is_about_volume = |event: &Item| [FAILED_MOUNT, WAITING_EVENT].contains(&event.reason.as_str());
    events.retain(|event| is_about_volume(event) || ["Pulling", "Pulled"].contains(&event.reason.as_str()));
    let latest = events.iter().max_by_key(|event| (&event.last_timestamp, !is_about_volume(event)))?;
    let cause = latest.message.split_once(" desc = ").map_or(&*latest.message, |(_, cause)| cause);
    is_about_volume(latest).then(|| cause.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_refusal_counts_until_the_image_is_pulled() {
        let event = |reason: &str, message: &str, time: &str| Item {
            reason: reason.into(),
            message: message.into(),
            last_timestamp: Some(time.into()),
        };
        let refusal =
            || event(FAILED_MOUNT, "MountVolume.SetUp failed: rpc error: code = Internal desc = no disk", "2");
        assert_eq!(latest_cause(vec![refusal(), event(WAITING_EVENT, "it waits", "1")]).unwrap(), "no disk");
        assert_eq!(latest_cause(vec![event("Pulling", "an image", "2"), refusal()]), None);
    }
}
