//! The copier's pod. It has no privilege, no token and nothing of its node.

use std::collections::{BTreeMap, BTreeSet};

use forebay_api::migrate::DataMigrateSpec;
use forebay_api::names::label;
use forebay_core::cache::{NOBODY, mounted, restricted, secret_volume};
use forebay_fs_api::config::ConfigError;
use forebay_fs_api::copy::Endpoint;
use forebay_fs_api::program::PROGRAM;
use k8s_openapi::api::core::v1::{
    Container, DownwardAPIVolumeFile, DownwardAPIVolumeSource, KeyToPath, ObjectFieldSelector,
    PersistentVolumeClaimVolumeSource, PodSecurityContext, PodSpec, SecurityContext, TopologySpreadConstraint, Volume,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::options::Options;
use super::side::Side;

pub(super) const CONTAINER: &str = "datamigrate";
pub(super) const COMPONENT: &str = "migrator";
/// The plan is part of the pod, so that a retry never applies a later plan's paths to this Job's volumes.
pub(super) const PLAN_ANNOTATION: &str = "forebay.io/copy-plan";
const PLAN_FILE: &str = "plan.json";
const PLAN_DIR: &str = "/etc/forebay-copy";

/// `sides` are the source and the destination.
pub(super) fn build(
    spec: &DataMigrateSpec,
    options: &Options,
    sides: [&Side; 2],
    image: &str,
    pods: i32,
) -> Result<PodSpec, ConfigError> {
    let mut mounts = vec![mounted(plan_volume(), PLAN_DIR, true)];
    mounts.extend(pvcs(sides));
    mounts.extend(secrets(sides));
    let (mut volumes, mounts): (Vec<Volume>, Vec<VolumeMount>) = mounts.into_iter().unzip();
    volumes.dedup();
    let mut resources = spec.resources.clone();
    resources.iter_mut().for_each(|resources| resources.claims = None);
    let plan = format!("--plan={PLAN_DIR}/{PLAN_FILE}");
    let container = Container {
        name: CONTAINER.into(),
        image: Some(image.into()),
        image_pull_policy: Some(spec.image_pull_policy.clone()).filter(|policy| !policy.is_empty()),
        command: Some(vec![PROGRAM.into()]),
        args: Some(vec!["copy".into(), plan, format!("--shards={pods}"), "--output=/dev/termination-log".into()]),
        resources,
        security_context: Some(security_context(options, sides)),
        volume_mounts: Some(mounts),
        ..Container::default()
    };
    let with_fs_group = |group| PodSecurityContext {
        fs_group: Some(group),
        fs_group_change_policy: Some("OnRootMismatch".into()),
        ..PodSecurityContext::default()
    };
    let mut image_pull_secrets: Vec<_> = sides.iter().flat_map(|side| side.image_pull_secrets.clone()).collect();
    image_pull_secrets.sort_by(|one, other| one.name.cmp(&other.name));
    image_pull_secrets.dedup();
    Ok(PodSpec {
        containers: vec![container],
        volumes: Some(volumes),
        restart_policy: Some("Never".into()),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        security_context: options.fs_group.map(with_fs_group),
        image_pull_secrets: Some(image_pull_secrets).filter(|secrets| !secrets.is_empty()),
        node_selector: Some(node_selector(spec, sides)?),
        affinity: spec.affinity.clone(),
        topology_spread_constraints: (pods > 1).then(|| vec![spread()]),
        tolerations: Some(spec.tolerations.clone()).filter(|tolerations| !tolerations.is_empty()),
        scheduler_name: Some(spec.scheduler_name.clone()).filter(|name| !name.is_empty()),
        ..PodSpec::default()
    })
}

fn plan_volume() -> Volume {
    let field =
        ObjectFieldSelector { field_path: format!("metadata.annotations['{PLAN_ANNOTATION}']"), api_version: None };
    let file =
        DownwardAPIVolumeFile { path: PLAN_FILE.into(), field_ref: Some(field), ..DownwardAPIVolumeFile::default() };
    let source = DownwardAPIVolumeSource { items: Some(vec![file]), default_mode: None };
    Volume { name: "forebay-plan".into(), downward_api: Some(source), ..Volume::default() }
}

/// The destination's user wins over the source's.
fn security_context(options: &Options, [from, to]: [&Side; 2]) -> SecurityContext {
    let (user, group) = to.user.or(from.user).map_or((NOBODY, NOBODY), |(user, group)| (user.into(), group.into()));
    let group = options.group.or(options.user).unwrap_or(group);
    let user = options.user.unwrap_or(user);
    let mut context = restricted(user, Some(group));
    if user == 0 {
        context.capabilities.get_or_insert_default().add = Some(vec!["DAC_OVERRIDE".into()]);
    }
    context
}

/// A PVC that both sides are on is one volume, since the kubelet cannot set one up twice for a pod.
fn pvcs(sides: [&Side; 2]) -> impl Iterator<Item = (Volume, VolumeMount)> + '_ {
    let destination = &sides[1].pvc;
    sides.into_iter().zip([true, false]).filter_map(move |(side, is_source)| {
        let Endpoint::Directory { volume: path, .. } = &side.endpoint else { return None };
        let is_written = side.pvc == *destination;
        let pvc = PersistentVolumeClaimVolumeSource { claim_name: side.pvc.clone()?, read_only: Some(!is_written) };
        let name = if is_written { "to" } else { "from" }.into();
        let volume = Volume { name, persistent_volume_claim: Some(pvc), ..Volume::default() };
        let (volume, mount) = mounted(volume, &path.to_string_lossy(), is_source);
        Some((volume, VolumeMount { mount_propagation: Some("HostToContainer".into()), ..mount }))
    })
}

/// Only the keys that are used.
fn secrets(sides: [&Side; 2]) -> Vec<(Volume, VolumeMount)> {
    let mut keys: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (secret, key) in sides.into_iter().flat_map(|side| &side.secrets) {
        keys.entry(secret).or_default().insert(key);
    }
    let with_keys = |(secret, keys): (&str, BTreeSet<&str>)| {
        let (mut volume, mount) = secret_volume("secret-", secret);
        let items = keys.into_iter().map(|key| KeyToPath { key: key.into(), path: key.into(), mode: None });
        volume.secret.get_or_insert_default().items = Some(items.collect());
        (volume, mount)
    };
    keys.into_iter().map(with_keys).collect()
}

/// Where a Dataset's FUSE pods cannot run, its PVC cannot be mounted, and its store may be out of reach.
fn node_selector(spec: &DataMigrateSpec, sides: [&Side; 2]) -> Result<BTreeMap<String, String>, ConfigError> {
    let mut selector = spec.node_selector.clone();
    for (key, value) in sides.into_iter().flat_map(|side| &side.node_selector) {
        if let Some(other) = selector.insert(key.clone(), value.clone()).filter(|other| other != value) {
            let problem =
                format!("a runtime's FUSE pods need it to be {value:?}, and it is also required as {other:?}");
            return Err(ConfigError::new(format!("spec.nodeSelector.{key}"), problem));
        }
    }
    selector.entry("kubernetes.io/os".into()).or_insert("linux".into());
    Ok(selector)
}

/// Pods on one node would share its bandwidth.
fn spread() -> TopologySpreadConstraint {
    let labels = [(label::COMPONENT.into(), COMPONENT.into())].into();
    TopologySpreadConstraint {
        max_skew: 1,
        topology_key: "kubernetes.io/hostname".into(),
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(LabelSelector { match_labels: Some(labels), match_expressions: None }),
        ..TopologySpreadConstraint::default()
    }
}
