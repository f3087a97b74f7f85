//! The order of loads: waiting for a predecessor, and going away after the TTL.

use std::time::Duration;

use forebay_api::load::{DataLoad, DataLoadStatus, OperationKind, WaitingFor, phase};

use super::{DATA_LOAD, Request, status};
use crate::watch::ObjectId;
use crate::{Error, Pass, Result};

const LONGEST_CHAIN: usize = 1000;

/// The operations that must complete first, each with the field that names it. The last is the one to be near.
fn predecessors(load: &DataLoad) -> Vec<(&'static str, OperationKind, ObjectId)> {
    let Some(after) = &load.spec.run_after else { return Vec::new() };
    let own = load.metadata.namespace.as_deref().unwrap_or_default();
    let id = |namespace: &str, name| ObjectId::new(DATA_LOAD, if namespace.is_empty() { own } else { namespace }, name);
    let near = after.affinity_strategy.as_ref().filter(|it| !it.policy.is_empty()).and_then(|it| it.depend_on.as_ref());
    let near = near.map(|it| ("spec.runAfter.affinityStrategy.dependOn", it.kind, id(&it.namespace, &it.name)));
    [("spec.runAfter", after.kind, id(&after.namespace, &after.name))].into_iter().chain(near).collect()
}

fn has_waited(status: &DataLoadStatus) -> bool {
    status.waiting_for.as_ref().is_some_and(|it| it.operation_complete == Some(false))
}

/// Passes once the predecessors have completed, and from then on whatever becomes of them.
pub(super) fn wait(load: &DataLoad, request: &Request, status: &mut DataLoadStatus, pass: &Pass) -> Result<()> {
    let predecessors = predecessors(load);
    if predecessors.is_empty() || has_waited(status) {
        return Ok(());
    }
    if let Some((field, kind, _)) = predecessors.iter().find(|it| it.1 != OperationKind::DataLoad) {
        return Err(request.unsupported(format!("{field}.kind: Forebay runs no {kind:?}; wait only for a DataLoad")));
    }
    if waits_for_itself(load, pass) {
        return Err(request.invalid("spec.runAfter", "it leads back to this DataLoad; break the circle"));
    }
    let waiting: &mut WaitingFor = status.waiting_for.insert(WaitingFor::default());
    waiting.operation_complete = Some(true);
    let mut node_affinity = None;
    for (_, _, id) in predecessors {
        let absent = || Error::waiting("DataOperationNotFound", format!("It runs after {id}, which does not exist"));
        let other = status::current(&pass.follow(&id).ok_or_else(absent)?.parse_leniently()?.0);
        match other.phase.as_str() {
            phase::COMPLETE => node_affinity = other.node_affinity,
            phase::FAILED => {
                return Err(Error::stalled("PredecessorFailed", format!("It runs after {id}, which failed")));
            }
            _ => return Err(Error::waiting("DataOperationWaiting", format!("It waits for {id} to complete"))),
        }
    }
    (waiting.operation_complete, waiting.node_affinity) = (Some(false), node_affinity);
    Ok(())
}

fn waits_for_itself(load: &DataLoad, pass: &Pass) -> bool {
    let mut open = predecessors(load);
    for _ in 0..LONGEST_CHAIN {
        let Some((_, _, id)) = open.pop() else { break };
        if id == pass.id {
            return true;
        }
        let other = pass.cluster.get(&id).and_then(|it| it.parse::<DataLoad>().ok());
        open.extend(other.iter().filter(|it| is_waiting(it)).flat_map(predecessors));
    }
    false
}

fn is_waiting(load: &DataLoad) -> bool {
    let status = status::current(load);
    !has_waited(&status) && !status::is_end(&status.phase)
}

/// Deletes a Once load whose TTL has run out.
pub(super) async fn expire(load: &DataLoad, pass: &Pass) -> Result<()> {
    let ttl = load.spec.ttl_seconds_after_finished.filter(|_| !status::is_cron(load));
    let ended = load.status.as_ref().and_then(status::end).and_then(|it| it.last_transition_time.as_ref());
    let (Some(ttl), Some(ended), Some(stored)) = (ttl, ended, pass.cluster.get(&pass.id)) else { return Ok(()) };
    let span = Duration::from_secs(ttl.try_into().unwrap_or_default());
    if stored.is_deleting() || stored.metadata.generation != load.metadata.generation || !pass.has_passed(ended, span) {
        return Ok(());
    }
    // A successor that has not seen the end yet would wait for ever.
    let loads = pass.cluster.kinds.get(DATA_LOAD).map(|it| it.store.lock().by_age(|_| true)).unwrap_or_default();
    let needs_this = |it: &DataLoad| predecessors(it).iter().any(|it| it.2 == pass.id) && is_waiting(it);
    if let Some(successor) = loads.iter().find(|it| it.parse().is_ok_and(|it| needs_this(&it))) {
        // It may have moved on before it was followed.
        let is_unchanged = pass.follow(&successor.id).is_some_and(|it| it.version == successor.version);
        return if is_unchanged { Ok(()) } else { Err(Error::Conflict) };
    }
    pass.delete_at(&stored, stored.metadata.resource_version.clone()).await?;
    // No event will bring the pass that removes the finalizer.
    Err(Error::Conflict)
}
