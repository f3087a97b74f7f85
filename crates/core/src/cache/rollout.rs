//! Says which masters and workers an edit has not reached yet.

use forebay_api::status::RuntimeStatus;
use k8s_openapi::api::core::v1::Pod;

use super::health::{self, some_of};
use super::report::{PODS_OUTDATED, notice};
use crate::status::{RuntimeStore, update_status};
use crate::{Pass, Result, RuntimeInterface};

const REVISION_LABEL: &str = "controller-revision-hash";

pub(super) async fn note<R: RuntimeInterface<Status = RuntimeStatus>>(
    store: &dyn RuntimeStore<R>,
    pass: &Pass,
) -> Result<()> {
    let (mut outdated, mut faults) = (Vec::new(), Vec::new());
    for set in pass.applied("StatefulSet") {
        let json = set.json()?;
        let Some(revision) = json["status"]["updateRevision"].as_str() else { continue };
        let mut pods = pass.owned_of("Pod");
        pods.retain(|pod| pod.id.name.rsplit_once('-').is_some_and(|(stem, _)| stem == set.id.name));
        let (old, new): (Vec<_>, Vec<_>) =
            pods.iter().partition(|it| it.label(REVISION_LABEL).is_some_and(|it| it != revision));
        for pod in new.iter().filter(|_| !old.is_empty()) {
            faults.extend(health::fault(&pod.parse::<Pod>()?, &|start, span| pass.has_passed(start, span)));
        }
        outdated.extend(old.iter().map(|it| it.id.name.clone()));
    }
    let message = (!outdated.is_empty()).then(|| {
        let mut message =
            format!("These pods run older settings, and are replaced one at a time: {}.", some_of(&outdated, ", "));
        if !faults.is_empty() {
            message += &format!(" That waits, since {}", some_of(&faults, "; "));
        }
        message
    });
    update_status(store, |status| notice(status, PODS_OUTDATED, message.clone())).await
}
