//! Checks a Dataset's sources from a short-lived pod, for an engine that runs nothing until there is a reader.
//!
//! A check that has passed is recorded in status, and its pod deleted. Any other stays until its successor has ended,
//! so the pods alone say what went wrong and when to try again.

mod attempt;
#[cfg(test)]
mod tests;

use std::time::Duration;

use forebay_api::Condition;
use forebay_api::names::{notice, reason};
use forebay_api::quantity::display_rounded;
use forebay_api::spec::PodMetadata;
use forebay_api::status::{EngineStatus, RuntimeStatus};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use serde_json::json;

use self::attempt::{Attempt, State};
use super::failure::steady;
use super::health::{self, HasPassed};
use super::report::notice as set_notice;
use super::serving::CALCULATING;
use super::{Binding, Layout, OneOffPods};
use crate::admin::Totals;
use crate::objects::digest;
use crate::{Cause, Pass, Readiness, Result};

const COMPONENT: &str = "check";
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LAST_RETRY: Duration = Duration::from_secs(2 * 60);
/// An empty source may be meant to stay so for days.
const LAST_RETRY_WHILE_EMPTY: Duration = Duration::from_secs(10 * 60);

/// A pod that reads the sources as the FUSE pods would, and ends with a verdict in its termination message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceCheck {
    /// The pod. Core adds the service account. The tenant policy does not see it, so it must reach nothing that the
    /// FUSE pod cannot.
    pub pod: PodSpec,
    /// Its labels and annotations.
    pub pod_metadata: PodMetadata,
    /// What names the sources. After a change the Dataset is not ready until it is checked again. A change of the pod
    /// or of a Secret's value brings a check too, during which the Dataset stays ready.
    pub sources: String,
    /// Reads the termination message. Nothing if it is no verdict.
    pub parse: fn(&str, &Binding) -> Option<Verdict>,
}

impl SourceCheck {
    /// A check whose pod has no labels or annotations of its own.
    pub fn new(pod: PodSpec, sources: impl Into<String>, parse: fn(&str, &Binding) -> Option<Verdict>) -> Self {
        Self { pod, pod_metadata: PodMetadata::default(), sources: sources.into(), parse }
    }
}

/// What a [`SourceCheck`] found. The messages go into conditions, so they hold no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// Why a source cannot be read, with the store's own cause first.
    pub failure: Option<String>,
    /// Which sources hold nothing.
    pub empty: Option<String>,
    /// Which keys cannot be shown as files.
    pub hidden: Option<String>,
    /// What was counted.
    pub totals: Totals,
    /// Whether counting stopped at a bound, so that there is more.
    pub is_partial: bool,
}

/// How far the check of the current settings is.
pub(super) struct Progress {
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
    Broken(String),
    Judged(Verdict),
}

/// Adds the check's pods to `pods`.
pub(super) fn plan(
    mut check: SourceCheck,
    status: Option<&RuntimeStatus>,
    (binding, layout): (&Binding, &Layout),
    pods: &mut OneOffPods,
    pass: &Pass,
) -> Result<Progress> {
    check.pod.service_account_name = layout.service_account.clone();
    let sources = digest(&json!([check.sources, layout.service_account]).to_string());
    let rest = digest(&json!([check.pod, check.pod_metadata, binding.secrets_revision(|_| true)]).to_string());
    let revision = format!("{sources}-{rest}");
    if status.and_then(|status| status.engine.as_ref()).is_some_and(|engine| engine.counted == revision) {
        return Ok(Progress { sources, revision, outcome: Outcome::Recorded });
    }

    let has_passed: HasPassed = &|start, span| pass.has_passed(start, span);
    let parse = |message: &str| (check.parse)(message, binding);
    let live: Vec<Pod> = health::pods(COMPONENT, pass)?;
    let attempts = live.iter().filter_map(|pod| Attempt::of(pod, &revision, &parse, has_passed));
    let next = next_step(attempts.collect(), has_passed);
    for name in &next.kept {
        pods.keep(binding, name)?;
    }
    if let Some(start) = next.start {
        pods.add(attempt::render(&check, binding, &revision, start, &pass.reference.uid)?, pass);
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

fn next_step(mut attempts: Vec<Attempt>, has_passed: HasPassed) -> Step {
    attempts.sort_by_key(|attempt| std::cmp::Reverse(attempt.start.number));
    let last_ended = attempts.iter().find(|attempt| matches!(attempt.state, State::Ended(..)));
    let mut step = Step {
        outcome: last_ended.map_or(Outcome::Pending, Attempt::outcome),
        kept: last_ended.iter().map(|attempt| attempt.name.clone()).collect(),
        start: None,
    };
    let Some(newest) = attempts.first() else { return Step { start: Some(attempt::Start::default()), ..step } };
    let successor = |tolerates_taints| attempt::Start { number: newest.start.number + 1, tolerates_taints };
    match &newest.state {
        State::Unschedulable => step.start = Some(successor(true)),
        State::Running(fault) => {
            step.kept.push(newest.name.clone());
            if last_ended.is_none() {
                step.outcome = fault.clone().map_or(Outcome::Pending, Outcome::Broken);
            }
        }
        State::Ended(at, result) => {
            let longest = match result {
                Ok(Verdict { failure: None, empty: None, .. }) => return step,
                Ok(Verdict { failure: None, .. }) => LAST_RETRY_WHILE_EMPTY,
                _ => LAST_RETRY,
            };
            let pause = longest.min(FIRST_RETRY * (1 << newest.start.number.min(10)));
            step.start = has_passed(at, pause).then(|| successor(false));
        }
    }
    step
}

impl Progress {
    /// Whether the pod can go as soon as status has been written.
    pub fn has_just_passed(&self) -> bool {
        matches!(self.outcome, Outcome::Judged(Verdict { failure: None, empty: None, .. }))
    }

    /// Writes what is known into `status`.
    pub fn record(&self, status: &mut RuntimeStatus) -> Readiness {
        let is_known_good = match &status.engine {
            Some(engine) => engine.revision.starts_with(&self.sources),
            // An engine that checks nothing has served them so far.
            None => !status.mounts.is_empty(),
        };
        let earlier = |type_| Condition::find(&status.conditions, type_).map(|condition| condition.message.clone());
        let mut unchecked = None;
        let readiness = match &self.outcome {
            Outcome::Recorded => Readiness::Ready,
            Outcome::Pending if is_known_good => Readiness::Ready,
            Outcome::Broken(why) if is_known_good => {
                let message = format!("The latest settings are not checked: {why}");
                unchecked = Some(steady(message, earlier(notice::SOURCE_NOT_CHECKED)));
                Readiness::Ready
            }
            Outcome::Pending => {
                forget(status, CALCULATING);
                Readiness::NotReady(Cause::new(reason::CHECKING_SOURCE, "A pod is checking the sources."))
            }
            Outcome::Broken(why) => {
                let message = steady(format!("The sources cannot be checked: {why}"), earlier(Condition::READY));
                forget(status, "");
                Readiness::NotReady(Cause::new(reason::SOURCE_CHECK_FAILED, message))
            }
            Outcome::Judged(Verdict { failure: Some(why), .. }) => {
                let message = steady(why.clone(), earlier(Condition::READY));
                forget(status, "");
                Readiness::NotReady(Cause::new(reason::SOURCE_UNREADABLE, message))
            }
            Outcome::Judged(verdict) => {
                self.record_passed(verdict, status);
                Readiness::Ready
            }
        };
        set_notice(status, notice::SOURCE_NOT_CHECKED, unchecked);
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
        set_notice(status, notice::SOURCE_EMPTY, verdict.empty.clone());
        super::node_reports::note_hidden_by_check(status, verdict.hidden.clone());
    }
}

/// Drops what an earlier check found. `totals` stands for both of them.
fn forget(status: &mut RuntimeStatus, totals: &str) {
    let engine = status.engine.insert(EngineStatus::default());
    engine.ufs_total = totals.into();
    engine.file_num = totals.into();
    set_notice(status, notice::SOURCE_EMPTY, None);
    super::node_reports::note_hidden_by_check(status, None);
}
