//! Replaces outdated FUSE pods under their readers, one node at a time, if they can hand their mount over.
//!
//! On each node a trial pod first runs the new image. Then the old pod is deleted, and the DaemonSet creates its
//! successor. If either fails, the DaemonSet gets the old pod's template back, and keeps it until the spec changes.
//!
//! The [`Record`] of all this is written together with the template, and before any pod is deleted, so a restart can
//! come at any write.

mod plugin;
mod record;
mod state;
pub(crate) mod status;
mod successor;
mod trial;

use std::sync::Arc;
use std::time::Duration;

use forebay_api::names::annotation;
use forebay_controller::{CachedObject, Context, Desired, Error, ObjectId, ReadContext, Result};
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetSpec};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use serde_json::{from_value, json};

use self::record::{RECORD, Record};
use self::state::{Rollout, Target};
use crate::live_volume;
use crate::objects::metadata_keys::HAND_OVER;
use crate::objects::workload;
use crate::objects::workload::FUSE;
use crate::status::components;

/// For what no watch reports: nodes, events and the CSI plugin.
const POLL_INTERVAL: Duration = Duration::from_secs(3);

/// The writes that are due once the DaemonSet is applied.
#[derive(Default)]
pub(crate) struct Plan {
    /// The revision of the template that is applied, if that is not the spec's.
    pub fallback_revision: Option<String>,
    trial: Option<Desired>,
    /// To be deleted if the trial pod cannot be created, since it is only a precaution.
    untried: Option<Arc<CachedObject>>,
    delete: Vec<Arc<CachedObject>>,
    /// Pods whose template is lost. With nothing to go back to, they wait for an idle node.
    without_fallback: Vec<Arc<CachedObject>>,
}

/// Puts the record on the DaemonSet among `objects`, and after a failure the template that worked.
///
/// `is_checked` says whether a new pod can be expected to read the sources.
#[crate::boxed]
pub(crate) async fn plan(
    objects: &mut [Desired],
    generation: Option<i64>,
    is_checked: bool,
    context: &ReadContext,
) -> Result<Plan> {
    let Some(desired) = workload::find(objects) else { return Ok(Plan::default()) };
    let Some(template) = workload::template(desired) else { return Ok(Plan::default()) };
    let Some(target) = Target::of(template, generation) else { return Ok(Plan::default()) };
    let Some(set) = context.get_cached(desired.id()) else { return Ok(Plan::default()) };
    let rollout = Rollout::observe(set, target, context)?;
    let mut record = rollout.supervise().await?;
    let mut plan = Plan::default();
    if record.as_ref().is_some_and(|record| rollout.may_retry(record)) {
        record = None;
    }
    if record.as_ref().is_none_or(|record| record.failure.is_none()) {
        record = rollout.advance(record, template, is_checked, &mut plan).await?;
    }
    if let Some(record) = record {
        plan.delete.extend(rollout.failed_pods(&record).await?);
        plan.fallback_revision = record.failure.as_ref().map(|_| record.fallback_revision().into());
        write_into(objects, &record)?;
    }
    Ok(plan)
}

fn write_into(objects: &mut [Desired], record: &Record) -> Result<()> {
    workload::annotate(&mut *objects, RECORD, &serde_json::to_string(record)?);
    for template in objects.iter_mut().filter_map(workload::template_mut).filter(|_| record.failure.is_some()) {
        let mut fallback: PodTemplateSpec = from_value(record.fallback.clone())?;
        // The ConfigMap stays current, and so must the Secrets that it names.
        fallback.spec.iter_mut().for_each(|pod| live_volume::share(template, pod));
        *template = fallback;
    }
    Ok(())
}

impl Plan {
    /// The trial pod, which pruning must spare.
    pub fn kept(&self) -> Option<ObjectId> {
        self.trial.as_ref().map(|trial| trial.id().clone())
    }

    /// Call it once the DaemonSet is applied.
    #[crate::boxed]
    pub async fn execute(&self, context: &Context) -> Result<()> {
        for pod in &self.without_fallback {
            context.merge_patch(pod, json!({"metadata": {"annotations": {HAND_OVER: null}}})).await?;
        }
        let mut delete: Vec<&Arc<CachedObject>> = self.delete.iter().collect();
        if let Some(trial) = self.trial.as_ref().filter(|trial| context.peek_cached(trial.id()).is_none()) {
            match context.apply(trial).await {
                Err(error) if error.cause().is_some_and(|cause| ["Forbidden", "Rejected"].contains(&cause.reason)) => {
                    tracing::warn!(%error, "the new image is not tried before a FUSE pod is replaced");
                    delete.extend(&self.untried);
                }
                outcome => outcome?,
            }
        }
        let Some(set) = components::live(FUSE, context).filter(|_| !delete.is_empty()) else { return Ok(()) };
        let set = set.json()?;
        // Otherwise its controller might create the successor from the template before.
        if set["status"]["observedGeneration"] == set["metadata"]["generation"] {
            for pod in delete {
                tracing::info!(pod = %pod.id, "replacing a FUSE pod under its readers");
                context.delete(pod).await?;
            }
        }
        Ok(())
    }
}

/// For a reconcile that has failed: readers who wait for a failing successor cannot wait for a valid spec too.
#[crate::boxed]
pub(crate) async fn supervise_only(generation: Option<i64>, context: &Context) -> Result<()> {
    let Some(live) = components::live(FUSE, context).filter(|set| set.annotation(RECORD).is_some()) else {
        return Ok(());
    };
    let live = context.get_cached(&live.id).ok_or(Error::Conflict)?;
    let DaemonSet { metadata, spec, .. } = live.parse()?;
    let Some(target) = spec.as_ref().and_then(|spec| Target::of(&spec.template, generation)) else { return Ok(()) };
    let rollout = Rollout::observe(live.clone(), target, context)?;
    let record = rollout.supervise().await?;
    if record != Record::of(&live) {
        let mut objects = [as_applied(metadata, spec, context)?];
        record.iter().try_for_each(|record| write_into(&mut objects, record))?;
        context.apply(&objects[0]).await?;
    }
    let Some(record) = record else { return Ok(()) };
    Plan { delete: rollout.failed_pods(&record).await?, ..Plan::default() }.execute(context).await
}

/// A live DaemonSet as a desired one, without its record.
fn as_applied(live: ObjectMeta, spec: Option<DaemonSetSpec>, context: &ReadContext) -> Result<Desired> {
    let ObjectMeta { name, namespace, labels, mut annotations, owner_references, .. } = live;
    if let Some(annotations) = &mut annotations {
        annotations.retain(|key, _| key != RECORD && key != plugin::TEMPLATE_GENERATION);
    }
    let (own, others): (Vec<_>, Vec<_>) =
        owner_references.into_iter().flatten().partition(|owner| owner.uid == context.owner_reference().uid);
    let metadata =
        ObjectMeta { name, namespace, labels, annotations, owner_references: Some(others), ..ObjectMeta::default() };
    let desired = Desired::new(&DaemonSet { metadata, spec, status: None })?;
    Ok(if own.is_empty() { desired.without_owner_reference() } else { desired })
}

/// The pods of a live workload that the rollout replaces, and that nothing else may.
pub(crate) struct Scope {
    hand_over: Option<String>,
    node: Option<String>,
}

impl Scope {
    pub fn of(set: &CachedObject) -> Result<Self> {
        let json = set.json()?;
        let hand_over = json["spec"]["template"]["metadata"]["annotations"][HAND_OVER].as_str().map(String::from);
        let node = Record::of(set).filter(|record| record.failure.is_none()).map(|record| record.node);
        Ok(Self { hand_over, node })
    }

    /// Whether a pod with this metadata can hand over to a pod of the current template.
    pub fn can_hand_over(&self, pod: &ObjectMeta) -> bool {
        self.hand_over.is_some() && annotation_of(pod, HAND_OVER) == self.hand_over.as_deref()
    }

    /// Whether this pod's node is the one whose turn it is.
    pub fn has_turn(&self, pod: &Pod) -> bool {
        self.node.is_some() && state::node_of(pod) == self.node.as_deref()
    }
}

fn annotation_of<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn revision_of(metadata: &ObjectMeta) -> &str {
    annotation_of(metadata, annotation::FUSE_REVISION).unwrap_or_default()
}

fn now() -> Time {
    Time(jiff::Timestamp::now())
}
