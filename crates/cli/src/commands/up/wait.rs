//! Waits until the operator has served the specs that were just applied.

use std::time::{Duration, Instant};

use anyhow::bail;
use forebay_api::Condition;
use forebay_api::names::reason::{NOT_ALLOWED, PROFILE_NOT_FOUND, SECRET_NOT_FOUND};
use forebay_api::names::{notice, reason};
use forebay_controller::INVALID_SPEC;
use kube::Api;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;

use super::apply::Applied;
use super::checks;
use super::pair::DesiredObject;
use crate::cluster::connection::{Cluster, RequestError};
use crate::invocation::program;
use crate::output::print::plain;
use crate::output::progress::Progress;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A running operator has written a status by now.
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

/// Reasons that waiting cannot fix.
const FINAL: [&str; 10] = [
    INVALID_SPEC,
    "NameTaken",
    "ImmutableField",
    "DatasetTaken",
    SECRET_NOT_FOUND,
    PROFILE_NOT_FOUND,
    "ClaimNotUsable",
    NOT_ALLOWED,
    "SourceNotFound",
    "SharingDenied",
];
const AFTER_CHECK: &str = "It stays. Mend the store or the Secret, or correct the command, and run it again";

pub struct Wait<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub name: &'a str,
    pub desired: &'a [DesiredObject],
    /// Whether pods check the source.
    pub is_checked: bool,
}

impl Wait<'_> {
    pub async fn until_ready(&self, applied: &Applied, timeout: Duration) -> anyhow::Result<Vec<DynamicObject>> {
        let Self { cluster, namespace, name, .. } = self;
        let began = Instant::now();
        let mut progress = Progress::start();
        let mut pause = MIN_POLL_INTERVAL;
        let mut last = "the operator has not answered".to_owned();
        let next = format!("It stays, and `{} status {name} -n {namespace}` follows it", program());
        // A repeated check changes no generation, so the status may still hold the previous result.
        let mut is_check_due =
            self.is_checked && (checks::repeat(cluster, namespace, name).await || applied.has_changed_secret);
        // A check's pod may go just after the status is read, or come just before.
        let poll = async || (self.check_pods().await, self.read().await, self.check_pods().await);
        while let Ok((before, read, after)) = tokio::time::timeout_at((began + timeout).into(), poll()).await {
            match read.map(|live| (live.iter().map(ready).collect::<Option<Vec<_>>>(), live)) {
                Err(failure) if failure.code.is_some_and(|code| (400..429).contains(&code)) => {
                    return Err(failure.into());
                }
                Err(failure) => progress.step(&failure.to_string()),
                Ok((None, _)) if began.elapsed() < STATUS_TIMEOUT => {}
                Ok((None, _)) => {
                    progress.step(&format!("The operator has not answered; `{} doctor` checks it", program()));
                }
                Ok((Some(conditions), live)) => {
                    let is_checking = is_checking(&before, &live) || is_checking(&after, &live);
                    let is_as_applied = version(&live) == version(&applied.objects);
                    is_check_due &= !is_checking && is_as_applied && began.elapsed() < STATUS_TIMEOUT;
                    // The runtime's condition is updated first, and the Dataset's copies it.
                    match conditions.iter().rfind(|condition| !condition.holds()) {
                        _ if is_check_due => {}
                        // The verdict of the check before stands until this one has its own.
                        unready
                            if is_checking
                                && unready.is_none_or(|unready| unready.reason == reason::SOURCE_UNREADABLE) =>
                        {
                            last = "A pod is checking the sources.".into();
                            progress.step(&last);
                        }
                        Some(unready) if unready.reason == reason::SOURCE_UNREADABLE => {
                            if conditions.iter().all(|condition| condition.reason == unready.reason) {
                                let cause = plain(&unready.message);
                                bail!("{cause}\nDataset {namespace}/{name} is not ready. {AFTER_CHECK}")
                            }
                        }
                        None => return Ok(live),
                        Some(unready)
                            if FINAL.contains(&unready.reason.as_str()) && conditions.last() == Some(unready) =>
                        {
                            bail!("{}\nDataset {namespace}/{name} is not ready. {next}", plain(&unready.message))
                        }
                        Some(unready) => {
                            last = plain(&unready.message);
                            progress.step(&last);
                        }
                    }
                }
            }
            progress.tick();
            tokio::time::sleep(pause.min(timeout.saturating_sub(began.elapsed()))).await;
            pause = MAX_POLL_INTERVAL.min(pause * 2);
        }
        bail!("Dataset {namespace}/{name} is not ready after {timeout:?}: {last}\n{next}")
    }

    async fn read(&self) -> Result<Vec<DynamicObject>, RequestError> {
        let Self { cluster, namespace, name, .. } = self;
        let reads = self.desired.iter().map(async |(resource, _)| {
            let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, resource);
            cluster.request(format!("read {} {namespace}/{name}", resource.kind), api.get(name)).await
        });
        futures::future::try_join_all(reads).await
    }

    async fn check_pods(&self) -> Vec<Value> {
        if self.is_checked { checks::pods(self.cluster, self.namespace, self.name).await } else { Vec::new() }
    }
}

/// Whether a check runs, or has a verdict that the status lacks. A pod that passes goes once the status has that.
fn is_checking(pods: &[Value], live: &[DynamicObject]) -> bool {
    let conditions = live.last().map(conditions).unwrap_or_default();
    let has = |type_| Condition::find(&conditions, type_).is_some();
    let ready = Condition::find(&conditions, Condition::READY);
    let is_unready = ready.is_none_or(|ready| !ready.holds());
    let is_reported = |pod: &Value| match checks::verdict(pod) {
        Some(verdict) if verdict.failures.is_empty() => {
            let is_unreadable = ready.is_some_and(|ready| ready.reason == reason::SOURCE_UNREADABLE);
            !verdict.empty.is_empty() && has(notice::SOURCE_EMPTY) && !is_unreadable
        }
        Some(_) | None => is_unready,
    };
    !has(notice::SOURCE_NOT_CHECKED) && pods.iter().any(|pod| !checks::has_ended(pod) || !is_reported(pod))
}

/// What the check of a ready pair warns of. The nodes' warnings may be from before the new settings.
pub fn warnings(live: &[DynamicObject]) -> Vec<String> {
    const OF_CHECK: [&str; 3] = [notice::SOURCE_EMPTY, notice::SOURCE_NOT_CHECKED, notice::KEYS_HIDDEN];
    let conditions = live.last().map(conditions).unwrap_or_default().into_iter();
    conditions
        .filter(|condition| OF_CHECK.contains(&condition.type_.as_str()))
        .map(|condition| condition.message)
        .collect()
}

/// That of the runtime.
fn version(pair: &[DynamicObject]) -> Option<&String> {
    pair.last()?.metadata.resource_version.as_ref()
}

fn conditions(object: &DynamicObject) -> Vec<Condition> {
    Vec::deserialize(&object.data["status"]["conditions"]).unwrap_or_default()
}

/// The `Ready` condition, if it is about the present spec.
fn ready(object: &DynamicObject) -> Option<Condition> {
    let is_current = object.data["status"]["observedGeneration"].as_i64() == object.metadata.generation;
    Condition::find(&conditions(object), Condition::READY).filter(|_| is_current).cloned()
}
