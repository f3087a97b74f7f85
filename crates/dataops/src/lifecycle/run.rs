//! One Job of an operation.

use forebay_core::admin::Redactor;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, PodSpec};

use super::operation::Words;

/// A Job and its pods.
pub(crate) struct Run {
    pub job: Job,
    /// The latest attempt at each of the Job's indexes.
    pub pods: Vec<Pod>,
    pub words: Words,
    /// `None` while the operation cannot be planned, so that its Secrets are not known.
    pub(super) redactors: Option<Vec<Redactor>>,
}

impl Run {
    /// The spec of the Job's pods, of which the cached pods have little.
    pub fn template(&self) -> Option<&PodSpec> {
        self.job.spec.as_ref()?.template.spec.as_ref()
    }

    /// The container that reports progress: the first.
    pub fn container(&self) -> &str {
        self.template().and_then(|pod| pod.containers.first()).map_or("", |container| &container.name)
    }

    /// `text` without the values of the Secrets that the pods may have seen. `None` if those are not known.
    pub async fn redact(&self, text: &str) -> Option<String> {
        let mut text = text.to_owned();
        for redactor in self.redactors.as_ref()? {
            text = redactor.clean(&text).await;
        }
        Some(text)
    }
}
