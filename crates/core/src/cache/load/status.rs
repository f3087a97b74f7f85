//! A DataLoad's phases and conditions.

use forebay_api::Condition;
use forebay_api::load::{DataLoad, DataLoadStatus, FINALIZER, Policy, phase};

use crate::cache::health::some_of;
use crate::objects::digest;
use crate::{Error, ObservedStatus, Result, RuntimeInterface};

// The reasons of `Ready`, and so of events, are those that Fluid's users know.
pub(super) const SUCCEEDED: &str = "DataOperationSucceed";
pub(super) const NOT_SUPPORTED: &str = "DataOperationNotSupport";
const FAILED: &str = "DataOperationFailed";

const FIELDS_IGNORED: &str = "FieldsIgnored";
/// The condition that names the nodes which a load for all nodes has to leave out.
pub const NODES_LEFT_OUT: &str = "NodesLeftOut";

impl RuntimeInterface for DataLoad {
    type Status = DataLoadStatus;

    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    fn status(&self) -> Option<&DataLoadStatus> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut DataLoadStatus {
        self.status.get_or_insert_default()
    }
}

impl ObservedStatus for DataLoadStatus {
    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn observe(&mut self, generation: Option<i64>, ready: Condition) {
        self.observed_generation = generation;
        ready.set_in(&mut self.conditions);
    }
}

pub(super) fn is_cron(load: &DataLoad) -> bool {
    load.spec.policy == Policy::Cron
}

/// A hash of all in the spec that a run depends on.
pub(super) fn revision(load: &DataLoad) -> String {
    let mut spec = load.spec.clone();
    spec.ttl_seconds_after_finished = None;
    digest(&serde_json::to_string(&spec).unwrap_or_default())
}

/// The status, as far as it is about the present spec. One that Fluid wrote is, so its finished loads do not run again.
pub(super) fn current(load: &DataLoad) -> DataLoadStatus {
    let (mut status, revision) = (load.status.clone().unwrap_or_default(), revision(load));
    if !status.revision.is_empty() && status.revision != revision {
        status.conditions.retain(|it| it.type_ == Condition::READY);
        status.waiting_for = None;
        status.phase.clear();
    }
    if status.phase.is_empty() {
        begin(&mut status, phase::PENDING, "", is_cron(load));
    }
    status.revision = revision;
    status
}

/// Forgets the last outcome.
pub(super) fn begin(status: &mut DataLoadStatus, phase: &str, job: &str, is_cron: bool) {
    status.conditions.retain(|it| !is_end(&it.type_));
    (status.phase, status.job) = (phase.into(), job.into());
    status.duration = if is_cron { "-" } else { "Unfinished" }.into();
    (status.progress, status.node_affinity) = (None, None);
}

/// `end` is `Complete` or `Failed`. It goes first, where Fluid has its one condition.
pub(super) fn finish(status: &mut DataLoadStatus, end: Condition) {
    status.conditions.retain(|it| it.type_ == end.type_ || !is_end(&it.type_));
    status.phase = end.type_.clone();
    end.set_in(&mut status.conditions);
    status.conditions.sort_by_key(|it| !is_end(&it.type_));
}

/// Fails a load that has no Job to speak for it.
pub(super) fn refuse(status: &mut DataLoadStatus, reason: &str, message: &str) {
    finish(status, Condition::new(phase::FAILED, true, reason, message));
    status.duration = "-".into();
    status.job.clear();
}

pub(super) fn is_end(phase: &str) -> bool {
    [phase::COMPLETE, phase::FAILED].contains(&phase)
}

/// The condition with which the load ended.
pub(super) fn end(status: &DataLoadStatus) -> Option<&Condition> {
    Condition::find(&status.conditions, &status.phase).filter(|it| is_end(&it.type_))
}

/// The outcome of each pass over a load that has ended.
pub(super) fn outcome(status: &DataLoadStatus) -> Result<()> {
    let end = end(status).cloned().unwrap_or_default();
    let reason = if end.reason == NOT_SUPPORTED { NOT_SUPPORTED } else { FAILED };
    if status.phase == phase::COMPLETE { Ok(()) } else { Err(Error::stalled(reason, end.message)) }
}

pub(super) fn note_left_out(status: &mut DataLoadStatus, nodes: &[String]) {
    if nodes.is_empty() {
        status.conditions.retain(|it| it.type_ != NODES_LEFT_OUT);
    } else {
        let message = format!("These nodes get no copy: {}.", some_of(nodes, "; "));
        Condition::new(NODES_LEFT_OUT, true, NODES_LEFT_OUT, message).set_in(&mut status.conditions);
    }
}

pub(super) fn note_ignored(status: &mut DataLoadStatus, fields: &[String]) {
    if fields.is_empty() {
        status.conditions.retain(|it| it.type_ != FIELDS_IGNORED);
    } else {
        let message = format!("These settings have no effect: {}.", fields.join("; "));
        Condition::new(FIELDS_IGNORED, true, FIELDS_IGNORED, message).set_in(&mut status.conditions);
    }
}
