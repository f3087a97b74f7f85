//! Keeps a running engine mounted and its figures in status. Passes only read what background calls found.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use forebay_api::quantity::display_rounded;
use forebay_api::status::{EngineStatus, RuntimeStatus};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::failure::{Failure, next_poll};
use super::report::{COUNT_FAILED, notice};
use super::workloads::MASTER;
use super::{Binding, Layout, Settings, health};
use crate::admin::{self, Admin, EngineMount, Fingerprint, Master, Mounted, Redactor, Report, Totals, Transport};
use crate::objects::digest;
use crate::{Cause, Pass, Readiness, Result};

const POLL: &str = "poll";
const COUNT: &str = "count";
pub(super) const CALCULATING: &str = "[Calculating]";

pub(super) const LONGEST_COUNT: Duration = Duration::from_secs(25 * 60);
/// Each check is a request for each source, which a cloud bills.
const POLLS_PER_CHECK: u32 = 3;
const LAST_COUNT_RETRY: Duration = Duration::from_secs(60);

/// All that is needed to call one runtime's engine.
pub(super) struct Serving<'a> {
    pub transport: Arc<dyn Transport>,
    pub redactor: Redactor,
    pub binding: &'a Binding,
    pub layout: &'a Layout,
    pub settings: &'a Settings,
}

struct Poll {
    mounted: Mounted,
    outcome: Result<(Master, Report), Failure>,
    /// How many polls in a row have succeeded.
    successes: u32,
}

pub(super) fn redactor(binding: &Binding, layout: &Layout, pass: &Pass) -> Result<Redactor> {
    let secrets = binding.secret_keys()?.into_iter().map(|(_, key)| key.name).chain(layout.other_secrets.clone());
    let options =
        binding.sources.iter().flat_map(|source| source.options.keys().filter(|it| source.secret(it).is_some()));
    let (client, namespace) = (pass.client().clone(), binding.namespace.clone());
    Ok(Redactor { client, namespace, secrets: secrets.collect(), options: options.cloned().collect() })
}

/// A component's pods that are ready and not stopping.
pub(super) fn ready_pods(component: &str, pass: &Pass) -> Result<Vec<Pod>> {
    let mut pods = health::pods(component, pass)?;
    pods.retain(|it| it.metadata.deletion_timestamp.is_none() && health::is_ready(it));
    Ok(pods)
}

impl Serving<'_> {
    pub fn reach(&self, pod: &Pod) -> Master {
        Master::new(self.transport.clone(), &self.binding.namespace, pod.name_any())
            .with_deadline(self.settings.call_timeout)
    }

    /// Ready once the present masters have been seen with the wanted mounts, and for as long as they answer.
    pub fn check(&self, admin: &Arc<dyn Admin>, status: &mut RuntimeStatus, pass: &Pass) -> Result<Readiness> {
        let pods = ready_pods(MASTER, pass)?;
        let is_replicated = status.desired_master_number_scheduled > 1;
        let is_master_ready = status.master_phase != forebay_api::status::phase::NOT_READY && !pods.is_empty();
        let engine = status.engine.get_or_insert_default();
        if !is_master_ready {
            engine.revision.clear();
            pass.stop_background(POLL);
            return Ok(not_ready("MasterNotReady", "No master pod is ready."));
        }
        let mounts = digest(&serde_json::to_string(&self.layout.mounts)?);
        let lives = digest(&format!("{:?}", pods.iter().map(|it| (it.uid(), restarts(it))).collect::<Vec<_>>()));
        // Replicated masters keep their mounts when one of them restarts.
        let revision = if is_replicated { mounts.clone() } else { format!("{mounts}-{lives}") };

        // Not in the revision: the mounts serve while they get new keys.
        let keys = Fingerprint::revision(self.layout.mounts.iter().flat_map(|it| it.secrets.values()));

        let Some(poll) = self.poll(admin, &format!("{mounts}-{lives}-{keys}"), &pods, engine, pass) else {
            let is_known_good = engine.revision == revision;
            return Ok(if is_known_good {
                Readiness::Ready
            } else {
                not_ready("Mounting", "The engine is mounting the sources.")
            });
        };
        engine.mounts = poll.mounted.clone();
        let (master, report) = match &poll.outcome {
            Ok(answer) => answer,
            Err(failure) => {
                engine.revision.clear();
                return Ok(not_ready("EngineError", &failure.message));
            }
        };
        if engine.revision != revision {
            engine.revision = revision;
            status.mount_time = Some(Time(jiff::Timestamp::now()));
        }
        engine.hadoop_version = report.hadoop_version.clone();
        let count_failure = self.count(admin, master, engine, pass);
        status.cache_states = cache_states(report, engine.ufs_bytes);
        notice(status, COUNT_FAILED, count_failure);
        Ok(Readiness::Ready)
    }

    fn poll(
        &self,
        admin: &Arc<dyn Admin>,
        key: &str,
        pods: &[Pod],
        engine: &EngineStatus,
        pass: &Pass,
    ) -> Option<Arc<Poll>> {
        let interval = self.settings.poll_interval;
        let repeat = |last: &Poll| Some(next_poll(&last.outcome, interval));
        pass.in_background(POLL, key, repeat, |last| {
            let mut masters: Vec<Master> = pods.iter().map(|it| self.reach(it)).collect();
            if let Some(Poll { outcome: Ok((answered, _)), .. }) = last {
                masters.sort_by_key(|it| it.pod() != answered.pod());
            }
            let mut mounted = last.map_or(&engine.mounts, |it| &it.mounted).clone();
            let (admin, redactor) = (admin.clone(), self.redactor.clone());
            let is_new = last.is_none_or(|it| it.outcome.is_err());
            let earlier = last.and_then(|it| it.outcome.as_ref().err().cloned());
            let wanted: Vec<EngineMount> = self.layout.mounts.clone();
            let successes = last.map_or(0, |it| it.successes);
            async move {
                let mut outcome = admin::converge(&*admin, &masters, &wanted, &mut mounted, is_new).await;
                if let Ok((master, _)) = &outcome
                    && successes % POLLS_PER_CHECK == 0
                {
                    outcome = admin.check_sources(master).await.and(outcome);
                }
                match outcome {
                    Ok(answer) => Poll { mounted, outcome: Ok(answer), successes: successes.wrapping_add(1) },
                    Err(error) => {
                        let outcome = Err(Failure::new(error.to_string(), earlier, &redactor).await);
                        Poll { mounted, outcome, successes: 0 }
                    }
                }
            }
        })
    }

    /// Counts the sources once for each set of mounts. Returns why that failed, if it did.
    fn count(&self, admin: &Arc<dyn Admin>, master: &Master, engine: &mut EngineStatus, pass: &Pass) -> Option<String> {
        if self.layout.skips_count {
            (engine.counted, engine.ufs_total, engine.file_num, engine.ufs_bytes) = Default::default();
            return None;
        }
        let key = digest(
            &json!(self.binding.sources.iter().map(|it| (&it.mount.mount_point, &it.options)).collect::<Vec<_>>())
                .to_string(),
        );
        if engine.counted == key {
            return None;
        }
        let repeat = |last: &Result<Totals, Failure>| last.as_ref().err().map(|it| it.retry_within(LAST_COUNT_RETRY));
        let counted = pass.in_background(COUNT, &key, repeat, |last| {
            let earlier = last.and_then(|it| it.clone().err());
            let (admin, redactor) = (admin.clone(), self.redactor.clone());
            let master = master.clone().with_deadline(LONGEST_COUNT);
            async move {
                match admin.count(&master).await {
                    Ok(totals) => Ok(totals),
                    Err(error) => Err(Failure::new(error.to_string(), earlier, &redactor).await),
                }
            }
        });
        let totals = counted.as_deref().and_then(|it| it.as_ref().ok());
        engine.counted = totals.map(|_| key).unwrap_or_default();
        engine.ufs_total = totals.map_or(CALCULATING.into(), |it| display_rounded(it.bytes));
        engine.file_num = totals.map_or(CALCULATING.into(), |it| it.files.to_string());
        engine.ufs_bytes = totals.and_then(|it| i64::try_from(it.bytes).ok());
        counted.as_deref().and_then(|it| it.clone().err()).map(|it| it.message)
    }
}

fn restarts(pod: &Pod) -> i32 {
    let containers = pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
    containers.map(|it| it.restart_count).sum()
}

fn not_ready(reason: &'static str, message: &str) -> Readiness {
    Readiness::NotReady(Cause::new(reason, message))
}

pub(super) fn cache_states(report: &Report, total: Option<i64>) -> BTreeMap<String, String> {
    let share = match total {
        None => "N/A".into(),
        Some(0) => "0.0%".into(),
        // Replicas can make the cache hold more than the sources do.
        Some(total) => format!("{:.1}%", (100.0 * report.cached as f64 / total as f64).min(100.0)),
    };
    let sizes = [
        ("cacheCapacity", display_rounded(report.capacity)),
        ("cached", display_rounded(report.cached)),
        ("cachedPercentage", share),
    ];
    report.figures.clone().into_iter().chain(sizes.map(|(key, value)| (key.into(), value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cached_share_needs_a_total_and_stays_in_range() {
        let share = |total| cache_states(&Report::new(3 << 29, 100), total)["cachedPercentage"].clone();
        assert_eq!([None, Some(0), Some(800), Some(50)].map(share), ["N/A", "0.0%", "12.5%", "100.0%"]);
        assert_eq!(cache_states(&Report::new(3 << 29, 0), None)["cacheCapacity"], "1.50GiB");
    }
}
