//! `spec.ttlSecondsAfterFinished`: when a finished operation expires.

use std::time::Duration;

use forebay_api::operation::{CommonSpec, OperationKind, OperationStatus, Policy};
use forebay_controller::{CachedObject, Error, Kind, ReadContext, Result};

use super::step::Step;
use super::{run_after, status};

/// A Cron operation never expires, nor does one whose result a successor has yet to see.
pub(super) fn is_expired(spec: CommonSpec, status: &OperationStatus, context: &ReadContext) -> Result<bool> {
    let ttl = spec.ttl_seconds_after_finished.filter(|_| spec.policy != Policy::Cron);
    let finished_at = status::terminal_condition(status).and_then(|condition| condition.last_transition_time.as_ref());
    let (Some(ttl), Some(finished_at)) = (ttl, finished_at) else { return Ok(false) };
    if !context.has_elapsed(finished_at, Duration::from_secs(ttl.try_into().unwrap_or_default())) {
        return Ok(false);
    }
    let id = context.id();
    let may_name_this = |other: &CachedObject| other.may_have("runAfter") && other.may_have(&id.name);
    let waits_for_this = |other: &CachedObject| {
        Step::of(other).is_ok_and(|step| run_after::is_waiting(&step.status) && step.predecessors.contains(id))
    };
    let kinds = OperationKind::ALL.map(|kind| Kind::from(&kind.resource()));
    let mut others = kinds.iter().flat_map(|kind| context.list_cached(kind, may_name_this));
    let Some(successor) = others.find(|other| waits_for_this(other)) else { return Ok(true) };
    // It may have changed before it was tracked.
    let is_unchanged = context.track(&successor.id).is_some_and(|now| now.version == successor.version);
    if is_unchanged { Ok(false) } else { Err(Error::Conflict) }
}
