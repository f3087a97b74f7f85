//! A load's ConfigMap, and its Job or CronJob, with Fluid's names and labels.

use std::collections::BTreeMap;

use forebay_api::load::DataLoad;
use forebay_api::names::label;
use forebay_loader::{FINAL_EXIT, PLAN_FILE, Plan};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Affinity, ConfigMap, PodSchedulingGate, Toleration};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use super::spread::GATE;
use super::status::{is_cron, revision};
use super::{DATA_LOAD, Loader, Request, pod};
use crate::cache::Binding;
use crate::objects::digest;
use crate::watch::{MANAGER, OWNER, ObjectId};
use crate::{Desired, Result};

/// `UID/REVISION` of the DataLoad, so that no outcome is taken from an earlier spec or an earlier load of its name.
pub(super) const MARK: &str = "forebay.io/load";

const RETRIES: u32 = 3;
const MAX_CONFIG_MAP_BYTES: usize = 1_000_000;

pub(super) fn mark(load: &DataLoad) -> String {
    format!("{}/{}", load.uid().unwrap_or_default(), revision(load))
}

/// All that a load's objects are made from.
pub(super) struct Parts<'a> {
    pub load: &'a DataLoad,
    pub request: &'a Request,
    pub loader: &'a Loader,
    pub binding: &'a Binding,
    pub affinity: Option<Affinity>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerates_all_taints: bool,
    /// The engine's name in labels.
    pub app: &'a str,
    /// Forebay's own.
    pub image: &'a str,
}

impl Parts<'_> {
    pub fn config_map(&self) -> Result<Desired> {
        let mut plan = Plan::default();
        (plan.method, plan.capacity) = (self.loader.method.clone(), self.loader.capacity);
        (plan.on_each_node, plan.secrets) = (self.loader.on_each_node, pod::secrets(self.loader));
        plan.targets = self.request.targets.clone();
        plan.targets.iter_mut().zip(&self.loader.steps).for_each(|(target, steps)| target.steps = steps.clone());
        let plan = serde_json::to_string(&plan)?;
        if plan.len() > MAX_CONFIG_MAP_BYTES {
            return Err(self.request.invalid("spec.target", "the paths do not fit in a ConfigMap; name their folders"));
        }
        let file = PLAN_FILE.rsplit('/').next().unwrap_or_default();
        let metadata = self.metadata("data-load-script", "dataload-job");
        Desired::new(&from_value::<ConfigMap>(json!({"metadata": metadata, "data": {file: plan}}))?)
    }

    pub fn workload(&self) -> Result<Desired> {
        let mut job = json!({"metadata": self.metadata("job", "dataload-job"), "spec": self.job_spec()?});
        if !is_cron(self.load) {
            return Desired::new(&from_value::<Job>(job)?);
        }
        // The reconciler marks only what it applies, and the pods of that.
        for pointer in ["/metadata", "/spec/template/metadata"] {
            let Some(metadata) = job.pointer_mut(pointer) else { continue };
            metadata["labels"][label::MANAGED_BY] = MANAGER.into();
            metadata["labels"]["cronjob"] = self.name("job").into();
            metadata["annotations"][OWNER] = ObjectId::of(DATA_LOAD, &self.load.metadata).mark().into();
            (metadata["name"], metadata["namespace"]) = (Value::Null, Value::Null);
        }
        let mut metadata = self.metadata("job", "dataload-cronjob");
        metadata["labels"]["dataload"] = stem(self.load).into();
        metadata["labels"]["fluid.io/jobPolicy"] = "cron".into();
        let spec = json!({"schedule": self.load.spec.schedule, "concurrencyPolicy": "Forbid", "jobTemplate": job});
        Desired::new(&from_value::<CronJob>(json!({"metadata": metadata, "spec": spec}))?)
    }

    fn job_spec(&self) -> Result<Value> {
        let plan = self.name("data-load-script");
        let mut pod = pod::render(&self.load.spec, self.loader, self.binding, self.image, &plan)?;
        pod.affinity = self.affinity.clone();
        pod.node_selector = Some(self.node_selector.clone()).filter(|it| !it.is_empty());
        if self.tolerates_all_taints {
            pod.tolerations = Some(vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]);
        }
        let mut metadata = self.load.spec.pod_metadata.clone().unwrap_or_default();
        metadata.labels.extend(self.labels("dataload-pod"));
        metadata.annotations.entry("sidecar.istio.io/inject".into()).or_insert("false".into());

        let copies = self.request.targets.iter().map(|it| it.replicas).max().unwrap_or(1);
        let pods = if self.loader.on_each_node { copies } else { 1 };
        let mut spec = json!({"completions": pods, "parallelism": pods});
        if pods == 1 {
            spec["backoffLimit"] = RETRIES.into();
        } else {
            // One node's failure does not stop the others.
            (spec["completionMode"], spec["backoffLimitPerIndex"]) = ("Indexed".into(), RETRIES.into());
            pod.scheduling_gates = Some(vec![PodSchedulingGate { name: GATE.into() }]);
            metadata.annotations.insert(GATE.into(), "waiting".into());
        }
        let for_good = json!({"containerName": pod::CONTAINER, "operator": "In", "values": [FINAL_EXIT]});
        spec["podFailurePolicy"]["rules"] = json!([
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": if pods == 1 { "FailJob" } else { "FailIndex" }, "onExitCodes": for_good},
        ]);
        spec["template"] = json!({"metadata": metadata, "spec": pod});
        Ok(spec)
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}-loader-{suffix}", stem(self.load))
    }

    fn metadata(&self, suffix: &str, role: &str) -> Value {
        let (namespace, annotations) = (&self.binding.namespace, json!({MARK: mark(self.load)}));
        json!({"namespace": namespace, "name": self.name(suffix), "labels": self.labels(role), "annotations": annotations})
    }

    fn labels(&self, role: &str) -> BTreeMap<String, String> {
        let labels = [
            ("release", &*format!("{}-loader", stem(self.load))),
            ("role", role),
            ("app", self.app),
            ("targetDataset", &self.binding.name),
            ("fluid.io/managed-by", "fluid"),
            (label::DATASET_ID, &self.binding.identity.id()),
            (label::COMPONENT, "loader"),
        ]
        .map(|(key, value)| (key.into(), value.into()));
        labels.into()
    }
}

/// The DataLoad's name, or a hashed one where Kubernetes could not name Jobs and hosts after it.
fn stem(load: &DataLoad) -> String {
    let (name, room) = (load.name_any(), if is_cron(load) { 41 } else { 48 });
    if name.len() <= room && !name.contains('.') {
        return name;
    }
    let start: String = name.chars().map(|it| if it == '.' { '-' } else { it }).take(room - 9).collect();
    format!("{start}-{}", &digest(&name)[..8])
}
