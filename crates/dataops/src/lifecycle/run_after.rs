//! `spec.runAfter`: waiting for other operations to complete.
//!
//! An operation that failed only because of its predecessor has never run, so it goes on once that is mended.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use forebay_api::operation::{OperationStatus, WaitingFor, phase};
use forebay_api::{DataBackup, DataLoad, DataMigrate, DataProcess};
use forebay_controller::{Error, ObjectId, ReadContext, Result, Watch};
use forebay_core::status::join_first_few;

use super::operation::Operation;
use super::status;
use super::step::{Step, predecessors};

const FAILED: &str = "PredecessorFailed";
const NOT_FOUND: &str = "PredecessorNotFound";
const CYCLE: &str = "DependencyCycle";

/// How long after its successor a predecessor may be created.
const CREATION_GRACE: Duration = Duration::from_secs(30);

/// Any kind may be a predecessor. All but DataLoad may lack their CRDs after an upgrade.
pub(super) fn watches() -> [Watch; 4] {
    [
        Watch::all::<DataLoad>(),
        Watch::all::<DataMigrate>().optional(),
        Watch::all::<DataProcess>().optional(),
        Watch::all::<DataBackup>().optional(),
    ]
}

fn has_finished_waiting(status: &OperationStatus) -> bool {
    status.waiting_for.as_ref().is_some_and(|waiting| waiting.operation_complete == Some(false))
}

/// The reason and message, if the operation has failed because of a predecessor.
pub(super) fn flow_failure(status: &OperationStatus) -> Option<(&'static str, &str)> {
    let failed = status::terminal_condition(status).filter(|_| status.job.is_empty())?;
    Some(([FAILED, NOT_FOUND, CYCLE].into_iter().find(|reason| *reason == failed.reason)?, &failed.message))
}

/// Whether the operation has yet to see its predecessors' results.
pub(super) fn is_waiting(status: &OperationStatus) -> bool {
    !has_finished_waiting(status) && !status::is_terminal(&status.phase)
}

/// Succeeds once the predecessors have completed, and from then on whatever happens to them.
pub(super) async fn wait(
    operation: &Operation,
    status: &mut OperationStatus,
    is_preview: bool,
    context: &ReadContext,
) -> Result<()> {
    let predecessors = predecessors(operation.run_after.as_ref(), &operation.id.namespace);
    if predecessors.is_empty() || has_finished_waiting(status) {
        return Ok(());
    }
    if predecessors.iter().any(|id| id.name.is_empty()) {
        return Err(operation.invalid("spec.runAfter", "a name is empty; name the operation to wait for"));
    }
    let mut waiting = WaitingFor::default();
    waiting.operation_complete = Some(true);
    status.waiting_for = Some(waiting.clone());
    let awaited = |id: &ObjectId| {
        let step = Step::of(&*context.track(id)?).ok()?;
        (is_waiting(&step.status) || flow_failure(&step.status).is_some()).then_some(step.predecessors)
    };
    if let Some(cycle) = find_cycle(&operation.id, &predecessors, awaited) {
        let path = join_first_few(&Vec::from_iter(cycle.iter().map(ToString::to_string)), ", after ");
        let message = format!("{}: spec.runAfter: it runs after {path}, which is a cycle; remove one", operation.id);
        return Err(Error::stalled(CYCLE, message));
    }
    // Each is looked at, since a later one may have failed while an earlier one still runs.
    let mut outcome = Ok(());
    for id in &predecessors {
        let error = match context.track(id) {
            None => missing(operation, id, status, context).await,
            Some(object) => {
                let other = Step::of(&object)?.status;
                if other.phase == phase::FAILED && !is_preview {
                    Error::stalled(FAILED, format!("It runs after {id}, which failed"))
                } else if other.phase == phase::COMPLETE || is_preview {
                    waiting.node_affinity = other.node_affinity;
                    continue;
                } else {
                    Error::waiting("DataOperationWaiting", format!("It waits for {id} to complete"))
                }
            }
        };
        if !matches!(error, Error::Waiting(_)) {
            return Err(error);
        }
        outcome = outcome.and(Err(error));
    }
    outcome?;
    waiting.operation_complete = Some(false);
    waiting.revision = operation.run_after_revision();
    status.waiting_for = Some(waiting);
    Ok(())
}

async fn missing(operation: &Operation, id: &ObjectId, status: &OperationStatus, context: &ReadContext) -> Error {
    // A failed predecessor that has since expired is still the cause.
    if let Some((reason, message)) = flow_failure(status).filter(|(reason, _)| *reason != CYCLE) {
        return Error::stalled(reason, message);
    }
    let created = operation.metadata.creation_timestamp.as_ref();
    if created.is_none_or(|created| !context.has_elapsed(created, CREATION_GRACE)) {
        return Error::waiting("DataOperationNotFound", format!("It runs after {id}, which does not exist"));
    }
    // The cache may be stale.
    let live = async { context.get_live(context.resource(&id.kind)?, id).await };
    match live.await {
        Ok(Some(_)) => Error::Conflict,
        Ok(None) => Error::stalled(
            NOT_FOUND,
            format!("It runs after {id}, which does not exist or has expired; create that, or remove spec.runAfter"),
        ),
        Err(error) => error,
    }
}

/// The shortest path from one of `first` to `start`, where `awaited` gives the operations that another waits for.
fn find_cycle(
    start: &ObjectId,
    first: &[ObjectId],
    awaited: impl Fn(&ObjectId) -> Option<Vec<ObjectId>>,
) -> Option<Vec<ObjectId>> {
    let mut reached_from: HashMap<ObjectId, Option<ObjectId>> = first.iter().map(|id| (id.clone(), None)).collect();
    let mut queue: VecDeque<ObjectId> = first.iter().cloned().collect();
    while let Some(id) = queue.pop_front() {
        if id == *start {
            let mut path: Vec<_> = std::iter::successors(Some(id), |id| reached_from.get(id)?.clone()).collect();
            path.reverse();
            return Some(path);
        }
        for next in awaited(&id).unwrap_or_default() {
            reached_from.entry(next.clone()).or_insert_with(|| {
                queue.push_back(next);
                Some(id.clone())
            });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_members_of_a_cycle_are_in_it() {
        let id = |name: char| ObjectId::of::<DataLoad>("lab", &name.to_string());
        let edges = [('a', "b"), ('b', "xc"), ('c', "a"), ('d', "a"), ('e', "e"), ('f', "x")];
        let awaited = |from: &ObjectId| {
            edges.iter().find(|(name, _)| id(*name) == *from).map(|(_, to)| to.chars().map(id).collect::<Vec<_>>())
        };
        let cycle = |name| {
            let path = find_cycle(&id(name), &awaited(&id(name)).unwrap(), awaited)?;
            Some(path.into_iter().map(|id| id.name).collect::<String>())
        };
        assert_eq!(['a', 'b', 'e'].map(|name| cycle(name).unwrap()), ["bca", "cab", "e"]);
        assert_eq!(['d', 'f'].map(cycle), [None, None]);
    }
}
