//! Polls a running engine for its mounts and statistics.
//!
//! The calls run as background tasks. A reconcile starts those that are due, and records their latest results.

mod failure;
mod hooks;
mod masters;
mod nodes;
pub(crate) mod poller;
pub(crate) mod probes;
mod revision;
mod survey;
pub(crate) mod volume_events;

use std::time::Duration;

use forebay_api::ManagedResource;
use forebay_api::status::RuntimeStatus;
use forebay_controller::{Readiness, Result};
use kube::Resource;

use self::hooks::HookPoll;
use self::masters::MasterPoll;
use self::nodes::NodePoll;
use self::poller::Poller;
use self::survey::SurveyPoll;
use crate::build::{Summary, engine_switch};
use crate::engine::cache_engine::CacheEngine;
use crate::status::statistics;

/// The latest results, in the form that the engine offers.
#[derive(Default)]
pub(crate) enum Polled {
    /// The engine offers no calls and no source check.
    #[default]
    Nothing,
    Masters(MasterPoll),
    Hooks(HookPoll),
    Survey(SurveyPoll),
    /// The engine has a source check, and perhaps a call to each FUSE pod.
    Nodes(Option<NodePoll>),
}

/// Starts the calls that are due.
pub(crate) async fn start<E: CacheEngine>(
    engine: &E,
    runtime: &E::Runtime,
    model: &E::Model,
    summary: &Summary,
    poller: &Poller<'_>,
) -> Result<Polled> {
    let Poller { binding, context, .. } = poller;
    if let Some(admin) = engine.admin(model, binding) {
        // These calls change the engine's mounts, so they count as a write.
        context.verify_reads().await?;
        return Ok(Polled::Masters(MasterPoll::start(&admin, runtime.status(), poller)?));
    }
    if let Some(hooks) = engine.hooks(model, binding) {
        context.verify_reads().await?;
        return Ok(Polled::Hooks(HookPoll::start(hooks, runtime.status(), poller)?));
    }
    if let Some(survey) = engine.survey(model, binding) {
        return Ok(Polled::Survey(SurveyPoll::start(survey, runtime.meta().generation.unwrap_or_default(), poller)?));
    }
    let Some(check) = &summary.source_check else { return Ok(Polled::Nothing) };
    if check.has_just_passed() {
        // The next reconcile prunes its pod.
        context.requeue_after(Duration::from_millis(100));
    }
    let survey = engine.node_survey(model, binding);
    let polled = survey.map(|survey| NodePoll::start(&survey, summary.fuse_engine.as_ref(), poller));
    Ok(Polled::Nodes(polled.transpose()?))
}

impl Polled {
    /// Records the results in `status`, and says whether the sources are mounted or checked.
    pub fn record(&self, summary: &Summary, status: &mut RuntimeStatus) -> Readiness {
        let mut readiness = Readiness::Ready;
        match self {
            Self::Nothing => statistics::record_no_engine(status),
            Self::Masters(poll) => readiness = poll.record(status),
            Self::Hooks(poll) => readiness = poll.record(status),
            Self::Survey(poll) => poll.record(status),
            Self::Nodes(poll) => {
                if let Some(check) = &summary.source_check {
                    readiness = check.record(status);
                }
                match poll {
                    Some(poll) => poll.record(status),
                    None => statistics::record_unavailable(status),
                }
            }
        }
        engine_switch::record(status, summary.pending_uploads.clone());
        readiness
    }
}
