//! Leaves a NodeConfig to scylla-operator, whose API this is, when that serves it.

use forebay_api::Condition;
use forebay_controller::{Context, Error, Reader, Result};
use forebay_core::disks::SERVED_ELSEWHERE;
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::api::{ApiResource, DeleteParams, DynamicObject, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use super::{NAMESPACE, daemon_set};
use crate::api::NodeConfig;

const SCYLLA_NAMESPACE: &str = "scylla-operator-node-tuning";

/// The condition's message, if scylla-operator has agents for this NodeConfig.
pub(super) async fn find(node_config: &str, reader: &dyn Reader) -> Result<Option<String>> {
    let name = daemon_set::name(node_config);
    let found = reader.json(&ApiResource::erase::<DaemonSet>(&()), SCYLLA_NAMESPACE, &name).await?;
    Ok(found.map(|_| {
        format!(
            "scylla-operator serves this NodeConfig (DaemonSet {SCYLLA_NAMESPACE}/{name}), so Forebay leaves it alone. \
             To switch, stop scylla-operator and delete that DaemonSet."
        )
    }))
}

/// Stops our own agents, and adds one condition. The rest of the status is scylla-operator's.
pub(super) async fn stop_serving(config: &NodeConfig, cause: &str, context: &Context) -> Result<()> {
    for set in context.owned::<DaemonSet>()?.iter().filter(|set| set.metadata.deletion_timestamp.is_none()) {
        let params = DeleteParams::background().preconditions(Preconditions { uid: set.uid(), resource_version: None });
        let deleted = context.api::<DaemonSet>(NAMESPACE).delete_opt(&set.name_any(), &params).await;
        deleted.map_err(|error| Error::from_api(format!("deleting DaemonSet {}", set.name_any()), &error))?;
    }
    if config.status.as_ref().is_some_and(|status| Condition::find(&status.conditions, SERVED_ELSEWHERE).is_some()) {
        return Ok(());
    }
    tracing::warn!("{cause}");
    let mut added = Vec::new();
    Condition::new(SERVED_ELSEWHERE, true, "ScyllaOperator", cause).set_in(&mut added);

    // Untyped, so that every field of the other operator goes back as it came.
    let name = config.name_any();
    let api = Api::<DynamicObject>::all_with(context.client().clone(), &ApiResource::erase::<NodeConfig>(&()));
    let failed = |error| Error::from_api(format!("writing the status of NodeConfig {name}"), &error);
    let mut live = api.get_status(&name).await.map_err(failed)?;
    let mut conditions = live.data["status"]["conditions"].as_array().cloned().unwrap_or_default();
    // Our own Ready would be stale from here on.
    conditions.retain(|condition| condition["type"] != SERVED_ELSEWHERE && condition["type"] != Condition::READY);
    conditions.extend(added.iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>()?);
    live.data["status"]["conditions"] = conditions.into();
    api.replace_status(&name, &PostParams::default(), &live).await.map(drop).map_err(failed)
}
