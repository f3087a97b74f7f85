//! A process's Job, and the ConfigMap of its script.

use forebay_api::process::DataProcessSpec;
use forebay_controller::{Desired, Result};
use forebay_core::cache::{config_map_volume, mounted, restricted};
use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaimVolumeSource, PodSpec, Volume, VolumeMount};

use super::Plan;
use super::request::{DATASET_VOLUME, Request, SCRIPT_DIR, SCRIPT_FILE, SCRIPT_VOLUME};
use crate::lifecycle::Workload;
use crate::lifecycle::job::RETRIES;

const CONFIG_MAP_SUFFIX: &str = "scripts";

pub(super) async fn workload(spec: &DataProcessSpec, plan: Plan) -> Result<Workload> {
    let Plan { request: Request { mut pod, script, mount }, names, node_selector, user, platform } = plan;
    let mut metadata = spec.processor.as_ref().and_then(|processor| processor.pod_metadata.clone()).unwrap_or_default();
    let mut inputs = Vec::new();
    if let Some(script) = script {
        let data = Some([(SCRIPT_FILE.into(), script)].into());
        inputs.push(Desired::new(&ConfigMap {
            metadata: names.metadata(CONFIG_MAP_SUFFIX),
            data,
            ..ConfigMap::default()
        })?);
        let (mut volume, mount) =
            mounted(config_map_volume(SCRIPT_VOLUME, &names.name(CONFIG_MAP_SUFFIX)), SCRIPT_DIR, true);
        volume.config_map.iter_mut().for_each(|files| files.default_mode = Some(0o555));
        mount_everywhere(&mut pod, volume, &mount);
        restrict(&mut pod, user);
        platform.assign_user(&mut pod, &mut metadata.annotations).await?;
    }
    if let Some((mount, dataset)) = mount.zip(spec.dataset.as_ref()) {
        let pvc = PersistentVolumeClaimVolumeSource { claim_name: dataset.name.clone(), read_only: None };
        let volume = Volume { name: DATASET_VOLUME.into(), persistent_volume_claim: Some(pvc), ..Volume::default() };
        mount_everywhere(&mut pod, volume, &mount);
    }
    for (key, value) in node_selector {
        pod.node_selector.get_or_insert_default().entry(key).or_insert(value);
    }
    pod.restart_policy.get_or_insert_with(|| "Never".into());
    if pod.service_account_name.is_none() {
        pod.automount_service_account_token.get_or_insert(false);
    }
    let job = JobSpec {
        backoff_limit: Some(spec.backoff_limit.unwrap_or(RETRIES)),
        // A pod that is still stopping is not replaced yet, so two attempts never overlap.
        pod_replacement_policy: Some("Failed".into()),
        ..JobSpec::default()
    };
    Ok(names.workload(inputs, job, pod, Some(metadata)))
}

fn mount_everywhere(pod: &mut PodSpec, volume: Volume, mount: &VolumeMount) {
    pod.volumes.get_or_insert_default().push(volume);
    for container in pod.init_containers.iter_mut().flatten().chain(&mut pod.containers) {
        container.volume_mounts.get_or_insert_default().push(mount.clone());
    }
}

/// Passes Pod Security's `restricted` level. The root file system stays writable, since scripts use `/tmp`.
fn restrict(pod: &mut PodSpec, [user, group]: [i64; 2]) {
    let mut context = restricted(user, Some(group));
    context.read_only_root_filesystem = None;
    pod.containers.iter_mut().for_each(|container| container.security_context = Some(context.clone()));
}
