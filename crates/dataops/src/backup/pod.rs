//! The pod that writes a backup. It has the backup's volume, and no access to the engine or its Secrets.

use std::ops::RangeInclusive;

use forebay_api::backup::{DataBackupSpec, Location};
use forebay_controller::Result;
use forebay_core::cache::{ResolvedRuntime, literal, restricted};
use k8s_openapi::api::core::v1::{Affinity, Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{from_value, json};

pub(super) const CONTAINER: &str = "tool";
/// The user and group numbers that Kubernetes accepts.
pub(super) const IDS: RangeInclusive<i64> = 0..=i32::MAX as i64;

/// `image` is Forebay's own.
pub(super) fn build(
    spec: &DataBackupSpec,
    location: &Location,
    runtime: &ResolvedRuntime,
    image: &str,
) -> Result<PodSpec> {
    let binding = &runtime.binding;
    let mut args = vec![
        format!("--directory={}", location.in_container()),
        format!("--namespace={}", binding.namespace),
        format!("--dataset={}", binding.name),
    ];
    let security_context = match &spec.run_as {
        // A volume may refuse root, as NFS does.
        Some(user) if user.uid != 0 && location.pvc.is_some() => restricted(user.uid, Some(user.gid)),
        // A new volume or directory belongs to root, so root writes the files and gives them to their owner.
        user => {
            let of_runtime = runtime.layout.metadata_backup.as_ref().and_then(|backup| backup.owner.as_ref());
            let owner = user.as_ref().or(of_runtime).into_iter();
            args.extend(owner.flat_map(|owner| [format!("--uid={}", owner.uid), format!("--gid={}", owner.gid)]));
            let mut context = restricted(0, Some(0));
            let capabilities = ["CHOWN", "DAC_OVERRIDE", "FOWNER"].map(String::from);
            context.capabilities.get_or_insert_default().add = Some(capabilities.into());
            context
        }
    };
    let (volume, mount) = location.volume("backup", false);
    let resources = json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}});
    let container = Container {
        name: CONTAINER.into(),
        image: Some(image.into()),
        command: Some(["forebay", "backup", "write"].map(String::from).into()),
        args: args.iter().map(|arg| literal("", arg).value).collect(),
        resources: Some(from_value(resources)?),
        volume_mounts: Some(vec![mount]),
        security_context: Some(security_context),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    };
    let masters = runtime.masters.clone().unwrap_or_default();
    let master_pod = masters.template.spec.unwrap_or_default();
    Ok(PodSpec {
        containers: vec![container],
        volumes: Some(vec![volume]),
        restart_policy: Some("Never".into()),
        termination_grace_period_seconds: Some(1),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        affinity: Some(beside_a_master(&masters.selector, location.pvc.is_none())?),
        tolerations: master_pod.tolerations.filter(|tolerations| !tolerations.is_empty()),
        image_pull_secrets: master_pod.image_pull_secrets,
        ..PodSpec::default()
    })
}

/// A local backup is on a master's node, as in Fluid. A master that was restored from a PVC may hold that on its node.
fn beside_a_master(masters: &LabelSelector, is_required: bool) -> Result<Affinity> {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": masters});
    let affinity = match is_required {
        true => json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}),
        false => json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}),
    };
    Ok(from_value(json!({"podAffinity": affinity}))?)
}
