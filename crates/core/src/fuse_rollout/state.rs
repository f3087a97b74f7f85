//! Decides a rollout's next step from the DaemonSet's record and its pods.

use std::sync::Arc;
use std::time::Duration;

use forebay_controller::{CachedObject, Error, ObjectId, ReadContext, Result};
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use kube::ResourceExt;
use serde_json::Value;

use super::plugin::{self, Plugin};
use super::record::{Failure, Record};
use super::status::Wait;
use super::successor::{self, Verdict};
use super::{POLL_INTERVAL, Plan, annotation_of, now, revision_of, trial};
use crate::objects::metadata_keys::{HAND_OVER, REVISION_LABEL};
use crate::objects::pods;
use crate::objects::workload::FUSE;
use crate::status::pod_health::is_on_lost_node;

/// A pod that outlives its grace period by this long is stuck.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// Each costs two reads. The next reconcile goes on with other nodes.
const NODES_PER_RECONCILE: usize = 4;

/// What the spec asks for.
pub(super) struct Target {
    revision: String,
    hand_over: String,
    generation: Option<i64>,
}

impl Target {
    /// `None` if the template's pods cannot take a mount over.
    pub fn of(template: &PodTemplateSpec, generation: Option<i64>) -> Option<Self> {
        let metadata = template.metadata.as_ref()?;
        let hand_over = annotation_of(metadata, HAND_OVER)?.into();
        Some(Self { revision: revision_of(metadata).into(), hand_over, generation })
    }
}

/// Kept between reconciles: how many nodes were passed over for their CSI plugin.
#[derive(Default, PartialEq)]
struct Skipped(usize);

pub(super) struct Rollout<'a> {
    set: Arc<CachedObject>,
    target: Target,
    pods: Vec<Pod>,
    context: &'a ReadContext,
}

impl<'a> Rollout<'a> {
    pub fn observe(set: Arc<CachedObject>, target: Target, context: &'a ReadContext) -> Result<Self> {
        let mut pods = pods::of_component(FUSE, context)?;
        pods.retain(|pod| pod.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref()));
        Ok(Self { set, target, pods, context })
    }

    /// Brings the record up to date with its node. `None` once that node's turn is over.
    pub async fn supervise(&self) -> Result<Option<Record>> {
        let Some(mut record) = Record::of(&self.set) else { return Ok(None) };
        if record.failure.is_some() {
            return Ok(Some(record));
        }
        let mut failed_pod = None;
        let verdict = match self.predecessor(&record) {
            Some(pod) => match &pod.metadata.deletion_timestamp {
                Some(_) if is_on_lost_node(pod) => Verdict::Over,
                Some(end) if self.context.has_elapsed(end, STOP_TIMEOUT) => {
                    self.stuck_verdict(pod, &record.node).await?
                }
                None if !self.is_due(pod) => Verdict::Over,
                Some(_) => Verdict::Pending,
                None => match self.trial_verdict(pod)? {
                    Verdict::Over => Verdict::Pending,
                    verdict => verdict,
                },
            },
            None => {
                let vacated = record.vacated.get_or_insert_with(now).clone();
                failed_pod = self.pod_on(&record.node);
                successor::judge(failed_pod, &record.node, &vacated, &self.set, self.context).await?
            }
        };
        match verdict {
            Verdict::Over => return Ok(None),
            Verdict::Pending => {}
            Verdict::Failed(cause) => {
                tracing::warn!(node = record.node, cause, "the rollout of the FUSE pods stops");
                record.failure = Some(Failure {
                    revision: failed_pod.map_or(self.target.revision.as_str(), |pod| revision_of(&pod.metadata)).into(),
                    generation: self.target.generation,
                    pod: failed_pod.and_then(Pod::uid),
                    at: now(),
                    cause,
                });
            }
        }
        Ok(Some(record))
    }

    /// On a node that is up, its readers get no successor, and those of the next node might fare no better.
    async fn stuck_verdict(&self, predecessor: &Pod, node: &str) -> Result<Verdict> {
        Ok(if successor::expects_pod(node, &self.set, self.context).await? {
            Verdict::Failed(format!("pod {} on node {node} does not end", predecessor.name_any()))
        } else {
            Verdict::Over
        })
    }

    /// Whether the spec has changed since a failure. The node's readers first get back the pod that worked.
    pub fn may_retry(&self, record: &Record) -> bool {
        let Some(failure) = &record.failure else { return false };
        let is_restored =
            || self.pod_on(&record.node).is_some_and(|pod| pods::is_ready(pod) && pod.uid() != failure.pod);
        (failure.revision != self.target.revision || failure.generation != self.target.generation)
            && (is_restored() || self.context.has_elapsed(&failure.at, successor::TIMEOUT))
    }

    /// Gives a node its turn if none has it, and plans its trial and then the deletion of its pod.
    pub async fn advance(
        &self,
        record: Option<Record>,
        template: &PodTemplateSpec,
        is_checked: bool,
        plan: &mut Plan,
    ) -> Result<Option<Record>> {
        Wait::Nothing.note(self.context);
        let current = match record {
            Some(record) => match self.predecessor(&record).filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
                Some(pod) => self.has_steady_plugin(&record.node).await?.then_some((record, pod)),
                None => return Ok(Some(record)),
            },
            None => None,
        };
        let turn = match current {
            Some(current) => Some(current),
            None => self.next_turn(plan).await?,
        };
        let Some((record, pod)) = turn else { return Ok(None) };
        plan.trial = Some(trial::build(self.trial_id(pod), template, &record.node)?);
        if !is_checked {
            Wait::SourceCheck.note(self.context);
        } else if self.trial_verdict(pod)? == Verdict::Over {
            plan.delete.extend(self.cached(pod));
        } else {
            plan.untried = self.cached(pod);
        }
        Ok(Some(record))
    }

    async fn next_turn(&self, plan: &mut Plan) -> Result<Option<(Record, &Pod)>> {
        let due = self.pods.iter().filter(|pod| self.is_due(pod));
        let mut due: Vec<(&str, &Pod)> = due.filter_map(|pod| Some((pods::node_of(pod)?, pod))).collect();
        if due.is_empty() {
            self.context.with_state(|skipped: &mut Skipped| skipped.0 = 0);
            plugin::stop_waiting(self.context);
            return Ok(None);
        }
        // A pod that is ready has a template that is worth going back to.
        due.sort_by_key(|(node, pod)| (!pods::is_ready(pod), *node));
        let first = self.context.with_state(|skipped: &mut Skipped| skipped.0) % due.len();
        due.rotate_left(first);
        self.context.requeue_after(POLL_INTERVAL);
        for (node, pod) in due.into_iter().take(NODES_PER_RECONCILE) {
            if !self.has_steady_plugin(node).await? {
                self.context.with_state(|skipped: &mut Skipped| skipped.0 += 1);
                continue;
            }
            let Some(fallback) = self.template_of(pod).await? else {
                plan.without_fallback.extend(self.cached(pod));
                return Ok(None);
            };
            let predecessor = pod.uid().unwrap_or_default();
            return Ok(Some((Record { node: node.into(), predecessor, vacated: None, failure: None, fallback }, pod)));
        }
        Wait::Plugin.note(self.context);
        Ok(None)
    }

    /// After a failure, the pods of the failed revision that do not work. Those that serve on earlier nodes stay.
    pub async fn failed_pods(&self, record: &Record) -> Result<Vec<Arc<CachedObject>>> {
        let mut failed = Vec::new();
        let failure = record.failure.as_ref().filter(|failure| failure.revision != record.fallback_revision());
        let Some(failure) = failure else { return Ok(failed) };
        for pod in self.pods.iter().filter(|pod| revision_of(&pod.metadata) == failure.revision) {
            let works = pods::is_ready(pod) && pod.uid() != failure.pod;
            if works || pod.metadata.deletion_timestamp.is_some() || is_on_lost_node(pod) {
                continue;
            }
            // A pod that runs may be all that holds the mount.
            if let Some(node) = pods::node_of(pod).filter(|_| pods::is_running(pod))
                && plugin::observe(node, self.context).await? == Plugin::Down
            {
                self.context.requeue_after(POLL_INTERVAL);
                continue;
            }
            failed.extend(self.cached(pod));
        }
        Ok(failed)
    }

    fn is_due(&self, pod: &Pod) -> bool {
        revision_of(&pod.metadata) != self.target.revision
            && annotation_of(&pod.metadata, HAND_OVER) == Some(&self.target.hand_over)
            && pod.metadata.deletion_timestamp.is_none()
            && pods::is_running(pod)
            && !is_on_lost_node(pod)
    }

    async fn has_steady_plugin(&self, node: &str) -> Result<bool> {
        Ok(plugin::is_steady(plugin::observe(node, self.context).await?, self.context))
    }

    /// The template that the DaemonSet's controller created `pod` from.
    async fn template_of(&self, pod: &Pod) -> Result<Option<Value>> {
        let Some(hash) = pod.labels().get(REVISION_LABEL) else { return Ok(None) };
        let name = format!("{}-{hash}", self.set.id.name);
        let revision = self.context.read_only_client();
        let revision = revision.get::<ControllerRevision, Value>(&self.set.id.namespace, &name).await;
        let revision =
            revision.map_err(|error| Error::from_api(format!("reading ControllerRevision {name}"), &error))?;
        let template = revision.and_then(|mut revision| revision.pointer_mut("/data/spec/template").map(Value::take));
        Ok(template.filter(Value::is_object))
    }

    fn trial_id(&self, predecessor: &Pod) -> ObjectId {
        trial::id(&format!("{}{}", predecessor.uid().unwrap_or_default(), self.target.revision), self.context)
    }

    fn trial_verdict(&self, predecessor: &Pod) -> Result<Verdict> {
        let trial = self.context.peek_cached(&self.trial_id(predecessor)).filter(|trial| !trial.is_deleting());
        let Some(trial) = trial else { return Ok(Verdict::Pending) };
        Ok(trial::judge(&trial.parse()?, &|start, duration| self.context.has_elapsed(start, duration)))
    }

    fn predecessor(&self, record: &Record) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.metadata.uid.as_ref() == Some(&record.predecessor))
    }

    fn pod_on(&self, node: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| node_of(pod) == Some(node) && pod.metadata.deletion_timestamp.is_none())
    }

    fn cached(&self, pod: &Pod) -> Option<Arc<CachedObject>> {
        self.context.peek_cached(&ObjectId::of::<Pod>(&self.set.id.namespace, &pod.name_any()))
    }
}

/// The node of a DaemonSet's pod, which its affinity names until it is scheduled.
pub(super) fn node_of(pod: &Pod) -> Option<&str> {
    pods::node_of(pod).or_else(|| {
        let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
        let term =
            affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms.first()?;
        term.match_fields.as_ref()?.first()?.values.as_ref()?.first().map(String::as_str)
    })
}
