//! PodDisruptionBudgets that let a drain take one master or worker at a time, and never hold it for ever.
//!
//! A fixed budget would: an evicted pod that fits on no other node stays down, and uses the budget up.

use std::time::Duration;

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetStatus};
use kube::api::ObjectMeta;
use serde_json::{from_value, json};

use super::health::HasPassed;
use crate::watch::ObjectId;
use crate::{Desired, Pass, Result};

/// On a runtime: `false` leaves the budgets to its user, since a pod that two of them select cannot be evicted.
const WANTED: &str = "forebay.io/disruption-budget";
/// A pod that is down for longer is not waited for.
const LONGEST_HOLD: Duration = Duration::from_secs(300);
const KIND: &str = "PodDisruptionBudget";

/// Adds the budget of the StatefulSet among `objects`, unless it has only one pod.
pub(super) fn add(objects: &mut Vec<Desired>, runtime: &ObjectMeta) -> Result<()> {
    let is_wanted = runtime.annotations.as_ref().and_then(|it| it.get(WANTED)).is_none_or(|it| it != "false");
    let is_replicated = |it: &&Desired| it.id.kind == "StatefulSet" && it.body["spec"]["replicas"].as_i64() > Some(1);
    let Some(set) = objects.iter().find(is_replicated).filter(|_| is_wanted) else { return Ok(()) };
    let ObjectId { namespace, name, .. } = &set.id;
    let budget: PodDisruptionBudget = from_value(json!({
        "metadata": {"namespace": namespace, "name": format!("{name}-drain"), "labels": set.body["metadata"]["labels"]},
        "spec": {"selector": set.body["spec"]["selector"], "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
    }))?;
    objects.push(Desired::new(&budget)?);
    Ok(())
}

/// Widens the budgets among `objects` by the pods that have been down for too long.
pub(super) fn widen<'a>(objects: impl Iterator<Item = &'a mut Desired>, pass: &Pass) -> Result<()> {
    for budget in objects.filter(|it| it.id.kind == KIND) {
        let Some(live) = pass.cluster.get(&budget.id) else { continue };
        let live: PodDisruptionBudget = live.parse()?;
        let current = json!(live.spec.and_then(|it| it.max_unavailable)).as_i64().unwrap_or(1);
        let status = live.status.filter(|it| it.observed_generation == live.metadata.generation);
        let width = status.map_or(current, |it| width(current, &it, &|start, span| pass.has_passed(start, span)));
        budget.body["spec"]["maxUnavailable"] = width.max(1).into();
    }
    Ok(())
}

/// It narrows again as pods return, so that it never allows more than one eviction.
fn width(current: i64, status: &PodDisruptionBudgetStatus, has_passed: HasPassed) -> i64 {
    let status = json!(status);
    let count = |field: &str| status[field].as_i64().unwrap_or_default();
    let one_more = count("expectedPods") - count("currentHealthy") + 1;
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let closed = conditions.find(|it| it["type"] == "DisruptionAllowed" && it["status"] == "False");
    let since = closed.and_then(|it| from_value(it["lastTransitionTime"].clone()).ok());
    if since.is_some_and(|it| has_passed(&it, LONGEST_HOLD)) { one_more } else { current.min(one_more) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_waits_five_minutes_for_a_pod_and_narrows_when_it_returns() {
        for (current, healthy, closed_for, expected) in [
            (1, 3, None, 1),
            (1, 2, Some(299), 1),
            (1, 2, Some(300), 2),
            (2, 2, None, 2),
            (2, 1, Some(10), 2),
            (1, 0, Some(300), 4),
            (3, 3, None, 1),
        ] {
            let condition = json!({
                "type": "DisruptionAllowed", "status": if closed_for.is_some() { "False" } else { "True" },
                "lastTransitionTime": "2030-01-01T00:00:00Z", "reason": "", "message": "",
            });
            let status = json!({"expectedPods": 3, "currentHealthy": healthy, "conditions": [condition]});
            let has_passed = |_: &_, span| closed_for.map(Duration::from_secs) >= Some(span);
            assert_eq!(width(current, &from_value(status).unwrap(), &has_passed), expected, "{healthy} {closed_for:?}");
        }
    }
}
