//! Checks a Dataset's sources from a short-lived pod, for an engine that runs nothing until there is a reader.
//!
//! A check that has passed is recorded in status, and its pod deleted. Any other stays until its successor has ended,
//! so the pods alone say what went wrong and when to try again.

mod attempt;
pub(crate) mod spec;
#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::time::Duration;

use forebay_api::Condition;
use forebay_api::names::{notice, reason};
use forebay_api::quantity::display_rounded;
use forebay_api::status::{EngineStatus, RuntimeStatus};
use forebay_controller::{Cause, ObjectId, ReadContext, Readiness, Result, digest};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use self::attempt::{Attempt, State};
use self::spec::{SourceCheck, Verdict};
use crate::message::stabilize;
use crate::objects::one_off_pods::OneOffPods;
use crate::objects::pods;
use crate::objects::pods::HasElapsed;
use crate::status::statistics::CALCULATING;
use crate::status::{notices, statistics};
use crate::validate::binding::Binding;

const MIN_BACKOFF: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(2 * 60);
/// An empty source may be meant to stay so for days.
const MAX_BACKOFF_WHILE_EMPTY: Duration = Duration::from_secs(10 * 60);

/// The state of the check of the current settings.
pub(crate) struct Progress {
    /// The hash of the sources, which starts `revision`.
    sources: String,
    revision: String,
    outcome: Outcome,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    /// It has passed, and status says so.
    Recorded,
    Pending,
    /// The pod gave no verdict, for this reason.
    NoVerdict(String),
    Finished(Verdict),
}

/// Adds the check's pods to `pods`.
pub(crate) fn plan(
    mut check: SourceCheck,
    status: Option<&RuntimeStatus>,
    binding: &Binding,
    pods: &mut OneOffPods,
    context: &ReadContext,
) -> Result<Progress> {
    check.pod.service_account_name = binding.service_account.clone();
    let sources = digest(&json!([check.sources, binding.service_account]).to_string());
    let rest = digest(&json!([check.pod, check.pod_metadata, binding.secrets_revision(|_| true)]).to_string());
    let revision = format!("{sources}-{rest}");
    if status.and_then(|status| status.engine.as_ref()).is_some_and(|engine| engine.counted == revision) {
        return Ok(Progress { sources, revision, outcome: Outcome::Recorded });
    }

    let has_elapsed: HasElapsed = &|start, duration| context.has_elapsed(start, duration);
    let parse = |message: &str| (check.parse)(message, binding);
    let live: Vec<Pod> = pods::of_component(attempt::COMPONENT, context)?;
    let attempts = live.iter().filter_map(|pod| Attempt::of(pod, &revision, &parse, has_elapsed));
    let next = next_step(attempts.collect(), has_elapsed);
    pods.kept.extend(next.kept.iter().map(|name| ObjectId::of::<Pod>(&binding.namespace, name)));
    if let Some(start) = next.start {
        pods.add(attempt::build(&check, binding, &revision, start, &context.owner_reference().uid)?, context);
    }
    Ok(Progress { sources, revision, outcome: next.outcome })
}

#[derive(Debug, PartialEq)]
struct Step {
    outcome: Outcome,
    /// The names of the pods that stay.
    kept: Vec<String>,
    start: Option<attempt::Start>,
}

fn next_step(mut attempts: Vec<Attempt>, has_elapsed: HasElapsed) -> Step {
    attempts.sort_by_key(|attempt| std::cmp::Reverse(attempt.start.number));
    let last_ended = attempts.iter().find(|attempt| matches!(attempt.state, State::Ended(..)));
    let mut step = Step {
        outcome: last_ended.map_or(Outcome::Pending, outcome),
        kept: last_ended.iter().map(|attempt| attempt.name.clone()).collect(),
        start: None,
    };
    let Some(newest) = attempts.first() else { return Step { start: Some(attempt::Start::default()), ..step } };
    let successor = |tolerates_taints| attempt::Start { number: newest.start.number + 1, tolerates_taints };
    match &newest.state {
        State::Unschedulable => step.start = Some(successor(true)),
        State::Running(failure) => {
            step.kept.push(newest.name.clone());
            if last_ended.is_none() {
                step.outcome = failure.clone().map_or(Outcome::Pending, Outcome::NoVerdict);
            }
        }
        State::Ended(at, result) => {
            let max_backoff = match result {
                Ok(Verdict { failure: None, empty: None, .. }) => return step,
                Ok(Verdict { failure: None, .. }) => MAX_BACKOFF_WHILE_EMPTY,
                _ => MAX_BACKOFF,
            };
            let backoff = max_backoff.min(MIN_BACKOFF * (1 << newest.start.number.min(10)));
            step.start = has_elapsed(at, backoff).then(|| successor(false));
        }
    }
    step
}

fn outcome(attempt: &Attempt) -> Outcome {
    match &attempt.state {
        State::Ended(_, Ok(verdict)) => Outcome::Finished(verdict.clone()),
        State::Ended(_, Err(cause)) => Outcome::NoVerdict(cause.clone()),
        State::Unschedulable | State::Running(_) => Outcome::Pending,
    }
}

impl Progress {
    /// Whether the check has passed, so that its pod can be deleted once the status is written.
    pub fn has_just_passed(&self) -> bool {
        matches!(self.outcome, Outcome::Finished(Verdict { failure: None, empty: None, .. }))
    }

    /// Whether a FUSE pod that serves may be replaced. It may hold the last settings that work, until the check ends.
    pub fn allows_restarts(&self) -> bool {
        !matches!(self.outcome, Outcome::Pending | Outcome::Finished(Verdict { failure: Some(_), .. }))
    }

    /// Writes what is known into `status`.
    pub fn record(&self, status: &mut RuntimeStatus) -> Readiness {
        let is_known_good = match &status.engine {
            Some(engine) => engine.revision.starts_with(&self.sources),
            // The runtime was switched from an engine with no check, which has served these sources so far.
            None => !status.mounts.is_empty(),
        };
        let mut unchecked = None;
        let readiness = match &self.outcome {
            Outcome::Recorded => Readiness::Ready,
            Outcome::Pending if is_known_good => Readiness::Ready,
            Outcome::NoVerdict(cause) if is_known_good => {
                let message = format!("The latest settings are not checked: {cause}");
                unchecked = Some(stabilize(message, notices::message(status, notice::SOURCE_NOT_CHECKED)));
                Readiness::Ready
            }
            Outcome::Pending => {
                reset(status, CALCULATING);
                Readiness::NotReady(Cause::new(reason::CHECKING_SOURCE, "A pod is checking the sources."))
            }
            Outcome::NoVerdict(cause) => {
                let message = stabilize(
                    format!("The sources cannot be checked: {cause}"),
                    notices::message(status, Condition::READY),
                );
                reset(status, "");
                Readiness::NotReady(Cause::new(reason::SOURCE_CHECK_FAILED, message))
            }
            Outcome::Finished(Verdict { failure: Some(cause), .. }) => {
                let message = stabilize(cause.clone(), notices::message(status, Condition::READY));
                reset(status, "");
                Readiness::NotReady(Cause::new(reason::SOURCE_UNREADABLE, message))
            }
            Outcome::Finished(verdict) => {
                self.record_passed(verdict, status);
                Readiness::Ready
            }
        };
        notices::set(status, notice::SOURCE_NOT_CHECKED, unchecked);
        readiness
    }

    fn record_passed(&self, verdict: &Verdict, status: &mut RuntimeStatus) {
        let bound = if verdict.is_partial { ">=" } else { "" };
        let engine = status.engine.insert(EngineStatus::default());
        engine.revision = self.revision.clone();
        if self.has_just_passed() {
            engine.counted = self.revision.clone();
        }
        engine.ufs_total = format!("{bound}{}", display_rounded(verdict.totals.bytes));
        engine.file_num = format!("{bound}{}", verdict.totals.files);
        engine.ufs_bytes = i64::try_from(verdict.totals.bytes).ok().filter(|_| !verdict.is_partial);
        notices::set(status, notice::SOURCE_EMPTY, verdict.empty.clone());
        notices::set_hidden_by_check(status, verdict.hidden.clone());
    }
}

/// Drops what an earlier check found, and shows `totals` in the place of its counts.
fn reset(status: &mut RuntimeStatus, totals: &str) {
    statistics::replace_totals(status.engine.insert(EngineStatus::default()), totals);
    notices::set(status, notice::SOURCE_EMPTY, None);
    notices::set_hidden_by_check(status, None);
}
