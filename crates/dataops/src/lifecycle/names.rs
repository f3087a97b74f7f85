//! The names and labels of an operation's objects, which are Fluid's.

use std::collections::BTreeMap;

use forebay_api::names::label;
use forebay_api::spec::PodMetadata;
use forebay_controller::{Desired, digest};
use forebay_core::cache::Binding;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use kube::api::ObjectMeta;

use super::operation::{Operation, REVISION, Words};

/// An indexed Job's pods have a host name of 63 characters at most, which ends in the index.
const MAX_JOB_NAME: usize = 59;
const MAX_CRON_JOB_NAME: usize = 52;

/// The objects that run an operation.
pub(crate) struct Workload {
    /// What the Job needs, such as a ConfigMap.
    pub inputs: Vec<Desired>,
    /// For a Cron operation, the CronJob's template.
    pub job: Job,
    /// Used only for a Cron operation.
    pub cron_job_metadata: ObjectMeta,
}

/// Names and labels the objects of one operation.
#[derive(Clone)]
pub(crate) struct Names {
    words: Words,
    namespace: String,
    prefix: String,
    labels: BTreeMap<String, String>,
    revision: String,
}

impl Names {
    pub fn new(operation: &Operation, words: Words, app: &str) -> Self {
        let prefix = prefix(operation, &words);
        let labels = [
            ("release", &*format!("{prefix}-{}", words.release)),
            ("app", app),
            ("targetDataset", &operation.dataset.name),
            ("fluid.io/managed-by", "fluid"),
            (label::COMPONENT, words.pod_noun),
        ];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        let namespace = operation.id.namespace.clone();
        Self { words, namespace, prefix, labels, revision: operation.revision_annotation() }
    }

    /// Adds the Dataset's id. A pod with that label may call the masters and workers, and so get their credentials.
    #[must_use]
    pub fn for_dataset(mut self, binding: &Binding) -> Self {
        self.labels.insert(label::DATASET_ID.into(), binding.identity.id());
        self
    }

    /// `OPERATION-RELEASE-SUFFIX`.
    pub fn name(&self, suffix: &str) -> String {
        format!("{}-{}-{suffix}", self.prefix, self.words.release)
    }

    /// The metadata of an input.
    pub fn metadata(&self, suffix: &str) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(self.namespace.clone()),
            name: Some(self.name(suffix)),
            labels: Some(self.labels("job")),
            annotations: Some([(REVISION.into(), self.revision.clone())].into()),
            ..ObjectMeta::default()
        }
    }

    /// Makes `pod` the template of `job`. Forebay's labels win over those of `pod_metadata`.
    pub fn workload(
        &self,
        inputs: Vec<Desired>,
        job: JobSpec,
        pod: PodSpec,
        pod_metadata: Option<PodMetadata>,
    ) -> Workload {
        let PodMetadata { mut labels, mut annotations, .. } = pod_metadata.unwrap_or_default();
        labels.extend(self.labels("pod"));
        annotations.entry("sidecar.istio.io/inject".into()).or_insert("false".into());
        let metadata = ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() };
        let spec = JobSpec { template: PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) }, ..job };
        let metadata = self.metadata(self.words.job_suffix);
        let mut labels = self.labels("cronjob");
        labels.insert(self.words.role.into(), self.prefix.clone());
        let cron_job_metadata = ObjectMeta { labels: Some(labels), ..metadata.clone() };
        Workload { inputs, job: Job { metadata, spec: Some(spec), status: None }, cron_job_metadata }
    }

    fn labels(&self, role: &str) -> BTreeMap<String, String> {
        let mut labels = self.labels.clone();
        labels.insert("role".into(), format!("{}-{role}", self.words.role));
        labels
    }
}

/// The operation's name, or a hashed one where Kubernetes could not name Jobs and hosts after it.
fn prefix(operation: &Operation, words: &Words) -> String {
    let name = &operation.id.name;
    let max_name = if operation.is_cron() { MAX_CRON_JOB_NAME } else { MAX_JOB_NAME };
    let max_length = max_name - format!("-{}-{}", words.release, words.job_suffix).len();
    if name.len() <= max_length && !name.contains('.') {
        return name.clone();
    }
    let start: String = name.replace('.', "-").chars().take(max_length - 9).collect();
    format!("{start}-{}", &digest(name)[..8])
}
