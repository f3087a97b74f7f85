//! What Forebay trusts because the operator made it, and so never puts in a pod that a user directs.
//!
//! The chart's admission policy checks the author's own rights. These checks hold without it.

use forebay_api::inline;
use forebay_api::names::{CSI_DRIVER, label};
use forebay_api::spec::PodMetadata;
use forebay_controller::{Error, ObjectId, Result};
use k8s_openapi::api::core::v1::PodSpec;

/// On OpenShift it may run privileged pods.
const ENGINE_ACCOUNT: &str = "forebay-engine";
/// The first admits a pod to a Dataset's masters, and the others place workers.
const LABELS: [&str; 3] = [label::DATASET_ID, label::WORKER_DATASET, label::WORKER_PLACEMENT];
/// The webhook's proof that it has seen a pod.
const ADMITTED: &str = "forebay.io/admitted";

fn refuse(id: &ObjectId, field: &str, what: String) -> Result<()> {
    Err(Error::invalid(id, field, format!("{what} is only for Forebay's own pods; remove it")))
}

/// `field` is the one that a processor's `pod` comes from.
pub(crate) fn check_pod(id: &ObjectId, field: &str, pod: &PodSpec) -> Result<()> {
    if pod.service_account_name.as_deref() == Some(ENGINE_ACCOUNT) {
        return refuse(id, "spec.processor.serviceAccountName", format!("the ServiceAccount {ENGINE_ACCOUNT}"));
    }
    let mut drivers = pod.volumes.iter().flatten().filter_map(|volume| Some(volume.csi.as_ref()?.driver.as_str()));
    if let Some(driver) = drivers.find(|driver| [CSI_DRIVER, inline::DRIVER].contains(driver)) {
        return refuse(id, &format!("{field}.volumes"), format!("an inline volume of {driver}"));
    }
    Ok(())
}

/// `field` is that of the `podMetadata`.
pub(crate) fn check_metadata(id: &ObjectId, field: &str, metadata: Option<&PodMetadata>) -> Result<()> {
    let Some(metadata) = metadata else { return Ok(()) };
    let mut labels = metadata.labels.keys();
    if let Some(key) = labels.find(|key| LABELS.contains(&key.as_str()) || key.starts_with("forebay.io/")) {
        return refuse(id, &format!("{field}.labels"), key.clone());
    }
    if metadata.annotations.contains_key(ADMITTED) {
        return refuse(id, &format!("{field}.annotations"), ADMITTED.into());
    }
    Ok(())
}
