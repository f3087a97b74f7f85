//! What a load's status says about its Job.

use forebay_api::load::Progress;
use forebay_controller::{Error, ReadContext};
use forebay_core::status::join_first_few;
use k8s_openapi::api::core::v1::Pod;

use crate::lifecycle::job::node_name;
use crate::lifecycle::reports::{self, failed_pod};
use crate::lifecycle::{Run, messages};

pub(super) async fn running(run: &Run, context: &ReadContext) -> Error {
    if let Some(pod) = failed_pod(run) {
        return messages::retrying(run, &failed_attempt(run, pod).await.1);
    }
    let lacks_nodes = run.pods.len() > 1 && run.pods.iter().any(|pod| node_name(pod).is_none());
    messages::unfailed(run, if lacks_nodes { "Each replica needs a node of its own. " } else { "" }, context)
}

pub(super) fn success(run: &Run, progress: Option<&Progress>) -> (String, String) {
    let mut nodes: Vec<String> = run.pods.iter().filter_map(node_name).map(String::from).collect();
    nodes.sort();
    let names_nodes = caches_on_its_nodes(run) && !nodes.is_empty();
    let place = if names_nodes { format!(" on {}", join_first_few(&nodes, ", ")) } else { String::new() };
    let amount = progress.map(|progress| format!(" {progress}")).unwrap_or_default();
    ("Loaded".into(), format!("Loaded{amount}{place}."))
}

pub(super) async fn failure(run: &Run, progress: Option<&Progress>) -> (String, String) {
    let (reason, cause) = match failed_pod(run) {
        Some(pod) => failed_attempt(run, pod).await,
        None => messages::job_failure(run),
    };
    let cached = progress.filter(|progress| progress.files_total > 0).map(|progress| format!(" Cached: {progress}."));
    (reason, format!("{}.{}", cause.trim_end_matches('.'), cached.unwrap_or_default()))
}

async fn failed_attempt(run: &Run, pod: &Pod) -> (String, String) {
    let (reason, mut message) = reports::failure(run, pod);
    // Only these quote an engine, whose masters may have echoed a Secret.
    if reason == run.words.failed {
        message = messages::redacted(run, pod, &message).await;
    }
    match node_name(pod).filter(|_| caches_on_its_nodes(run)) {
        Some(node) => (reason, format!("Not all was loaded on {node}: {message}")),
        None => (reason, format!("Not all was loaded: {message}")),
    }
}

/// Whether the pods read through the Dataset's PVC, and so fill the cache of the node that they run on.
fn caches_on_its_nodes(run: &Run) -> bool {
    run.template()
        .into_iter()
        .flat_map(|pod| pod.volumes.iter().flatten())
        .any(|volume| volume.persistent_volume_claim.is_some())
}
