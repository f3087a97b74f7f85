//! Keeps in status what the FUSE pods say of their nodes' caches. Passes only read what background calls found.

use std::sync::Arc;

use forebay_api::Condition;
use forebay_api::names::{label, notice};
use forebay_api::status::RuntimeStatus;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::failure::steady;
use super::health::{node_of, some_of};
use super::report::{COUNT_FAILED, note_no_figures, notice as set_notice};
use super::serving::{Serving, cache_states, ready_pods};
use super::workloads::FUSE;
use crate::admin::{NodeReport, NodeSurvey, Report};
use crate::objects::digest;
use crate::{Desired, Pass, Result};

const JOB: &str = "node reports";
/// A poll interval has this many calls. With more pods, each is asked less often.
const CALLS_PER_INTERVAL: usize = 16;
/// The reason of `KeysHidden` when the nodes, and not the check, have found them.
const SEEN_BY_READERS: &str = "SeenByReaders";

/// Each node's name, and its report or why there is none.
type Answers = Vec<(String, Result<NodeReport, String>)>;

impl Serving<'_> {
    /// Whatever the pods say, the Dataset stays ready: they serve what they have cached.
    pub fn survey_nodes(
        &self,
        survey: Arc<dyn NodeSurvey>,
        daemon_set: Option<&Desired>,
        status: &mut RuntimeStatus,
        pass: &Pass,
    ) -> Result<()> {
        let engine = daemon_set.and_then(|set| set.body["metadata"]["labels"][label::ENGINE].as_str());
        let mut pods = ready_pods(FUSE, pass)?;
        pods.retain(|pod| pod.labels().get(label::ENGINE).map(String::as_str) == engine);
        if pods.is_empty() {
            pass.stop_background(JOB);
            record(&Answers::new(), status);
            return Ok(());
        }
        pods.sort_by(|a, b| node_of(a).cmp(&node_of(b)));
        let key = digest(&pods.iter().filter_map(Pod::uid).collect::<String>());
        let rounds = u32::try_from(pods.len().div_ceil(CALLS_PER_INTERVAL)).unwrap_or(u32::MAX);
        let pause = self.settings.poll_interval.saturating_mul(rounds);
        // One key for all sets of pods: a new one would ask every pod again each time that a node joins.
        let is_stale = |(asked, _): &(String, Answers)| *asked != key && rounds == 1;
        let repeat = |last: &(String, Answers)| Some(if is_stale(last) { std::time::Duration::ZERO } else { pause });
        let answers = pass.in_background(JOB, "", repeat, |_| {
            let (redactor, key) = (self.redactor.clone(), key.clone());
            let calls: Vec<_> = (pods.iter())
                .map(|pod| (node_of(pod).unwrap_or_default().to_owned(), self.reach(pod), survey.clone()))
                .map(|(node, pod, survey)| async move { (node, survey.report(&pod).await.map_err(|e| e.to_string())) })
                .collect();
            async move {
                let mut answers: Answers = futures::stream::iter(calls).buffered(CALLS_PER_INTERVAL).collect().await;
                // Each cleaning reads the Secrets, and a message names only the first few.
                for (index, error) in answers.iter_mut().filter_map(|(_, answer)| answer.as_mut().err()).enumerate() {
                    *error = if index < super::health::NAMED_IN_A_MESSAGE {
                        redactor.clean(error).await
                    } else {
                        String::new()
                    };
                }
                (key, answers)
            }
        });
        // Until the first answers after a restart, what status says is the best that is known.
        if let Some((_, answers)) = answers.as_deref() {
            record(answers, status);
        }
        Ok(())
    }
}

/// The figures are one node's, on average.
fn record(answers: &Answers, status: &mut RuntimeStatus) {
    let reports: Vec<&NodeReport> = answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()).collect();
    let sum = |figure: fn(&NodeReport) -> u64| reports.iter().map(|report| figure(report)).fold(0, u64::saturating_add);
    if answers.is_empty() {
        note_no_figures(status);
    } else if let Some(capacity) = sum(|report| report.capacity).checked_div(reports.len() as u64) {
        let mut report = Report::new(capacity, sum(|report| report.cached) / reports.len() as u64);
        let (hit, missed) = (sum(|report| report.hit_bytes) as f64, sum(|report| report.miss_bytes) as f64);
        let ratio = if hit + missed == 0.0 { "N/A".into() } else { format!("{:.1}%", 100.0 * hit / (hit + missed)) };
        report.figures.insert("cacheHitRatio".into(), ratio.clone());
        report.figures.insert("cacheThroughputRatio".into(), ratio);
        status.cache_states = cache_states(&report, status.engine.as_ref().and_then(|engine| engine.ufs_bytes));
    }

    type Problem = fn(&Result<NodeReport, String>) -> Option<&String>;
    let problems: [(&str, Problem); 6] = [
        (notice::SOURCE_FAILING, |answer| answer.as_ref().ok()?.source_problem.as_ref()),
        (notice::CACHE_LIMITED, |answer| answer.as_ref().ok()?.cache_problem.as_ref()),
        (notice::SETTINGS_NOT_APPLIED, |answer| answer.as_ref().ok()?.settings_problem.as_ref()),
        (notice::WRITES_FAILING, |answer| answer.as_ref().ok()?.write_problem.as_ref()),
        (notice::WRITES_UNCONDITIONAL, |answer| answer.as_ref().ok()?.unconditional.as_ref()),
        (COUNT_FAILED, |answer| answer.as_ref().err()),
    ];
    for (type_, problem) in problems {
        let found = answers.iter().filter_map(|(node, answer)| Some(format!("{} (node {node})", problem(answer)?)));
        let found: Vec<String> = found.collect();
        let earlier = Condition::find(&status.conditions, type_).map(|condition| condition.message.clone());
        let message = (!found.is_empty()).then(|| steady_on_nodes(some_of(&found, "; "), earlier));
        set_notice(status, type_, message);
    }

    // The check has listed more, unless it stopped at its bound or the keys came later.
    if hidden_reason(status).is_none_or(|reason| reason == SEEN_BY_READERS) {
        match reports.iter().find_map(|report| report.hidden.clone()) {
            Some(message) => {
                Condition::new(notice::KEYS_HIDDEN, true, SEEN_BY_READERS, message).set_in(&mut status.conditions)
            }
            None => set_notice(status, notice::KEYS_HIDDEN, None),
        }
    }
}

/// [`steady`] takes a node's name for an id that may differ.
fn steady_on_nodes(new: String, earlier: Option<String>) -> String {
    let nodes = |message: &str| -> Vec<String> {
        message.split("(node ").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned())).collect()
    };
    let earlier = earlier.filter(|earlier| nodes(earlier) == nodes(&new));
    steady(new, earlier)
}

/// Leaves the nodes' finding, if the check has none.
pub(super) fn note_hidden_by_check(status: &mut RuntimeStatus, message: Option<String>) {
    if message.is_some() || hidden_reason(status) != Some(SEEN_BY_READERS) {
        set_notice(status, notice::KEYS_HIDDEN, message);
    }
}

fn hidden_reason(status: &RuntimeStatus) -> Option<&str> {
    Condition::find(&status.conditions, notice::KEYS_HIDDEN).map(|condition| condition.reason.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(status: &RuntimeStatus) -> Vec<String> {
        status.conditions.iter().map(|condition| format!("{}: {}", condition.type_, condition.message)).collect()
    }

    #[test]
    fn figures_are_averaged_and_problems_name_their_nodes() {
        let report = |cached, hit_bytes| NodeReport { capacity: 4096, cached, hit_bytes, ..NodeReport::default() };
        let full = NodeReport { cache_problem: Some("disk full".into()), miss_bytes: 10, ..report(1024, 0) };
        let mut answers: Answers = vec![
            ("node-1".into(), Ok(report(3072, 30))),
            ("node-2".into(), Ok(full)),
            ("c".into(), Err("gone".into())),
        ];
        let mut status = RuntimeStatus::default();
        status.engine.get_or_insert_default().ufs_bytes = Some(8192);
        record(&answers, &mut status);
        let figures = ["cacheCapacity", "cached", "cachedPercentage", "cacheHitRatio"];
        assert_eq!(figures.map(|key| &status.cache_states[key]), ["4.00KiB", "2.00KiB", "25.0%", "75.0%"]);
        assert_eq!(messages(&status), ["CacheLimited: disk full (node node-2)", "CountFailed: gone (node c)"]);

        answers[1].0 = "node-3".into();
        record(&answers, &mut status);
        assert_eq!(messages(&status)[0], "CacheLimited: disk full (node node-3)");
        record(&Answers::new(), &mut status);
        assert_eq!((status.cache_states["cached"].as_str(), status.conditions.len()), ("N/A", 0));
    }

    #[test]
    fn hidden_keys_are_the_checks_if_it_found_any() {
        let answers = vec![("a".into(), Ok(NodeReport { hidden: Some("1 key".into()), ..NodeReport::default() }))];
        let mut status = RuntimeStatus::default();
        record(&answers, &mut status);
        note_hidden_by_check(&mut status, None);
        assert_eq!(messages(&status), ["KeysHidden: 1 key"]);
        note_hidden_by_check(&mut status, Some("5 keys".into()));
        record(&answers, &mut status);
        assert_eq!(messages(&status), ["KeysHidden: 5 keys"]);
    }
}
