//! Says which masters and workers an edit has not reached yet.

use forebay_api::status::RuntimeStatus;
use forebay_controller::{ReadContext, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;

use super::notices;
use super::notices::PODS_OUTDATED;
use super::pod_health::pod_failure;
use crate::message::join_first_few;
use crate::objects::metadata_keys::REVISION_LABEL;
use crate::objects::pods;

pub(crate) fn record(status: &mut RuntimeStatus, context: &ReadContext) -> Result<()> {
    let mut outdated = Vec::new();
    let mut failures = Vec::new();
    let mut waits_for_deletion = false;
    for set in context.applied::<StatefulSet>() {
        let json = set.json()?;
        let Some(revision) = json["status"]["updateRevision"].as_str() else { continue };
        let mut pods = pods::all(context);
        pods.retain(|pod| pod.id.name.rsplit_once('-').is_some_and(|(stem, _)| stem == set.id.name));
        let (old, new): (Vec<_>, Vec<_>) =
            pods.iter().partition(|pod| pod.label(REVISION_LABEL).is_some_and(|own| own != revision));
        for pod in new.iter().filter(|_| !old.is_empty()) {
            failures.extend(pod_failure(&pod.parse::<Pod>()?, &|start, duration| context.has_elapsed(start, duration)));
        }
        waits_for_deletion |= !old.is_empty() && json["spec"]["updateStrategy"]["type"] == "OnDelete";
        outdated.extend(old.iter().map(|pod| pod.id.name.clone()));
    }
    let message = (!outdated.is_empty()).then(|| {
        let when = if waits_for_deletion { " until they are deleted" } else { ", and are replaced one at a time" };
        let mut message = format!("These pods run older settings{when}: {}.", join_first_few(&outdated, ", "));
        if !failures.is_empty() {
            message += &format!(" That waits, since {}", join_first_few(&failures, "; "));
        }
        message
    });
    notices::set(status, PODS_OUTDATED, message);
    Ok(())
}
