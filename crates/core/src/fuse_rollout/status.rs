//! The conditions that say how far a FUSE edit has come.

use forebay_api::names::annotation;
use forebay_api::status::RuntimeStatus;
use forebay_controller::{ObjectId, ReadContext, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::Scope;
use super::record::{RECORD, Record};
use crate::message::join_first_few;
use crate::objects::metadata_keys::HOLDS_ONLY_COPY;
use crate::objects::pods;
use crate::objects::workload::FUSE;
use crate::status::notices::{FUSES_OUTDATED, FUSES_ROLLED_BACK};
use crate::status::{components, notices};

/// What holds the rollout up. The build step leaves it for the status.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Wait {
    #[default]
    Nothing,
    Plugin,
    SourceCheck,
}

impl Wait {
    pub fn note(self, context: &ReadContext) {
        context.with_state(|wait: &mut Self| *wait = self);
    }
}

/// Sets `FusesOutdated` and `FusesRolledBack`. `revision` is the spec's, as far as that is known.
pub(crate) fn record(set: &ObjectId, revision: &str, status: &mut RuntimeStatus, context: &ReadContext) -> Result<()> {
    let live = context.peek_cached(set);
    let stopped = live.as_deref().and_then(Record::of).and_then(|record| Some((record.node, record.failure?)));
    let revision = stopped.as_ref().map_or(revision, |(_, failure)| failure.revision.as_str());
    let mut outdated = pods::of_component(FUSE, context)?;
    outdated.retain(|pod| ![revision, ""].contains(&super::revision_of(&pod.metadata)));
    let scope = live.filter(|_| !outdated.is_empty()).map(|set| Scope::of(&set)).transpose()?;
    let (rolling, waiting): (Vec<Pod>, Vec<Pod>) =
        outdated.into_iter().partition(|pod| scope.as_ref().is_some_and(|scope| scope.can_hand_over(&pod.metadata)));

    let (kept, waiting): (Vec<Pod>, Vec<Pod>) =
        waiting.into_iter().partition(|pod| pod.annotations().contains_key(HOLDS_ONLY_COPY));

    let how = match context.with_state(|wait: &mut Wait| *wait) {
        _ if stopped.is_some() => "kept, since the rollout has stopped",
        Wait::Nothing => "replaced under its readers, one node at a time",
        Wait::Plugin => "replaced under its readers once its node's CSI plugin is up and not being replaced",
        Wait::SourceCheck => "replaced under its readers once the check of the sources passes",
    };
    let parts = [
        describe(&rolling, how),
        describe(&waiting, "replaced once no pod on its node uses the Dataset"),
        describe(&kept, "kept until it is deleted, since its data goes with it"),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    notices::set(status, FUSES_OUTDATED, (!parts.is_empty()).then(|| parts.join(". ")));
    let rolled_back = stopped.map(|(node, failure)| {
        format!(
            "The new FUSE settings failed, so node {node} and new pods keep the earlier ones: {}. To try again, edit \
             {}, or remove the annotation {RECORD} from {set}.",
            failure.cause.trim_end_matches('.'),
            context.id()
        )
    });
    notices::set(status, FUSES_ROLLED_BACK, rolled_back);
    Ok(())
}

/// [`record`] against the live DaemonSet's own revision.
pub(crate) fn observe(status: &mut RuntimeStatus, context: &ReadContext) -> Result<()> {
    let Some(set) = components::live(FUSE, context) else { return Ok(()) };
    let template = set.json()?["spec"]["template"].take();
    let revision = template["metadata"]["annotations"][annotation::FUSE_REVISION].as_str().unwrap_or_default();
    record(&set.id, revision, status, context)
}

fn describe(pods: &[Pod], how: &str) -> Option<String> {
    let mut places: Vec<String> =
        pods.iter().filter_map(|pod| Some(format!("on node {}: {}", pods::node_of(pod)?, pod.name_any()))).collect();
    places.sort();
    let count = match places.len() {
        0 => return None,
        1 => "1 FUSE pod runs older settings, and is".to_owned(),
        count => format!("{count} FUSE pods run older settings, and each is"),
    };
    Some(format!("{count} {how}. Waiting {}", join_first_few(&places, "; ")))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn outdated_fuse_pods_are_counted_and_placed() {
        let pod = |node: &str| {
            let metadata = json!({"name": format!("fuse-{node}")});
            from_value(json!({"metadata": metadata, "spec": {"nodeName": node, "containers": []}})).unwrap()
        };
        assert_eq!(describe(&[], "kept"), None);
        assert_eq!(
            describe(&["e", "b", "c", "d"].map(pod), "kept").unwrap(),
            "4 FUSE pods run older settings, and each is kept. \
             Waiting on node b: fuse-b; on node c: fuse-c; on node d: fuse-d; and 1 more"
        );
    }
}
