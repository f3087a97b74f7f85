//! An operation's phases and conditions.

use forebay_api::Condition;
use forebay_api::operation::{OperationStatus, phase};
use forebay_controller::{Error, Result};
use forebay_core::cache::load::NOT_SUPPORTED;

use super::operation::Operation;

// The reasons of `Ready`, and so of events, are those that Fluid's users know.
pub(super) const SUCCEEDED: &str = "DataOperationSucceed";
const FAILED: &str = "DataOperationFailed";

const FIELDS_IGNORED: &str = "FieldsIgnored";

/// The stored status, reset if it is for another revision. One that Fluid wrote has none, and so is kept.
pub(crate) fn current(operation: &Operation, stored: Option<&OperationStatus>) -> OperationStatus {
    let mut status = stored.cloned().unwrap_or_default();
    if !status.revision.is_empty() && status.revision != operation.revision {
        status.conditions.retain(|condition| condition.type_ == Condition::READY);
        // A schedule that has begun must not end because its predecessor has since expired.
        status
            .waiting_for
            .take_if(|waiting| !operation.is_cron() || waiting.revision != operation.run_after_revision());
        status.phase.clear();
    }
    if status.phase.is_empty() {
        start(&mut status, phase::PENDING, "", operation);
    }
    status.revision.clone_from(&operation.revision);
    status
}

/// Clears the last result.
pub(super) fn start(status: &mut OperationStatus, phase: &str, job: &str, operation: &Operation) {
    status.conditions.retain(|condition| !is_terminal(&condition.type_));
    status.phase = phase.into();
    status.job = job.into();
    status.duration = if operation.is_cron() { "-" } else { "Unfinished" }.into();
    status.progress = None;
    status.node_affinity = None;
}

/// `terminal` is `Complete` or `Failed`. It goes first, where Fluid has its one condition.
pub(super) fn finish(status: &mut OperationStatus, terminal: Condition) {
    status.conditions.retain(|condition| condition.type_ == terminal.type_ || !is_terminal(&condition.type_));
    status.phase = terminal.type_.clone();
    terminal.set_in(&mut status.conditions);
    status.conditions.sort_by_key(|condition| !is_terminal(&condition.type_));
}

/// Fails an operation that has no Job.
pub(super) fn reject(status: &mut OperationStatus, reason: &str, message: &str) {
    finish(status, Condition::new(phase::FAILED, true, reason, message));
    status.duration = "-".into();
    status.job.clear();
}

/// Whether this phase, or type of condition, is `Complete` or `Failed`.
pub(super) fn is_terminal(phase: &str) -> bool {
    [phase::COMPLETE, phase::FAILED].contains(&phase)
}

/// The condition with which the operation finished.
pub(super) fn terminal_condition(status: &OperationStatus) -> Option<&Condition> {
    Condition::find(&status.conditions, &status.phase).filter(|condition| is_terminal(&condition.type_))
}

/// The outcome of each reconcile of a finished operation.
pub(super) fn outcome(status: &OperationStatus) -> Result<()> {
    let message = terminal_condition(status).map(|condition| condition.message.clone()).unwrap_or_default();
    if status.phase == phase::COMPLETE { Ok(()) } else { Err(Error::stalled(failure_reason(status), message)) }
}

/// Sets `Ready` with the message of the terminal condition.
pub(super) fn set_ready(status: &mut OperationStatus, has_succeeded: bool) {
    let message = terminal_condition(status).map(|condition| condition.message.clone()).unwrap_or_default();
    let reason = if has_succeeded { SUCCEEDED } else { failure_reason(status) };
    Condition::new(Condition::READY, has_succeeded, reason, message).set_in(&mut status.conditions);
}

fn failure_reason(status: &OperationStatus) -> &'static str {
    let is_unsupported = terminal_condition(status).is_some_and(|condition| condition.reason == NOT_SUPPORTED);
    if is_unsupported { NOT_SUPPORTED } else { FAILED }
}

/// Sets a condition that is present only while it holds.
pub(crate) fn set_warning(status: &mut OperationStatus, type_: &str, message: Option<String>) {
    match message {
        Some(message) => Condition::new(type_, true, type_, message).set_in(&mut status.conditions),
        None => status.conditions.retain(|condition| condition.type_ != type_),
    }
}

pub(super) fn set_ignored(status: &mut OperationStatus, fields: &[String]) {
    let message = (!fields.is_empty()).then(|| format!("These settings have no effect: {}.", fields.join("; ")));
    set_warning(status, FIELDS_IGNORED, message);
}
