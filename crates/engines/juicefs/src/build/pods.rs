//! The pods of the workers and of FUSE. Both run the launcher, with a plan of their own.

use forebay_api::dataset::phase;
use forebay_core::cache::{
    Binding, Component, Program, RunAs, config_map_volume, literal, mounted, pick_image, reserve_memory,
};
use forebay_core::{Desired, Result};
use forebay_launcher::plan::{self, Plan};
use k8s_openapi::api::core::v1::{Container, ContainerPort, PodSpec, Volume, VolumeMount};
use serde_json::{from_value, json};

use crate::build::flags::{flags, larger_requests};
use crate::names::{ENGINE, launcher, mount_path};
use crate::validate::model::{CACHE_DIR, CACHE_SIZE, METRICS, Model, Role};

const COMMUNITY_IMAGE: &str = "juicedata/mount:ce-v1.4.2";
const ENTERPRISE_IMAGE: &str = "juicedata/juicefs-fuse:ee-4.9.14";
const FORMAT_FIELDS: &str =
    "spec.configs and the mount's options for formatting (only `juicefs config` changes a volume)";
const METRICS_PORT: u16 = 9567;
pub(super) const CACHE_VOLUME: &str = "cache-dir-";
/// A client that is told to stop serves its readers for 30 seconds more, and then flushes what they wrote.
const GRACE_SECONDS: i64 = 60;

pub(crate) fn container_name(role: Role) -> String {
    format!("{ENGINE}-{}", role.name())
}

/// The container's image and its pull policy.
pub(crate) fn bare_container(model: &Model, role: Role) -> Container {
    let version = model.spec.juicefs_version.clone().unwrap_or_default();
    let fuse = model.spec.fuse.clone().filter(|_| role == Role::Fuse).unwrap_or_default();
    let default = if model.volume.is_enterprise() { ENTERPRISE_IMAGE } else { COMMUNITY_IMAGE };
    let (image, policy) = pick_image(
        default,
        [&version.image, &version.image_tag, &version.image_pull_policy],
        [&fuse.image, &fuse.image_tag, &fuse.image_pull_policy],
    );
    Container { name: container_name(role), image: Some(image), image_pull_policy: policy, ..Container::default() }
}

/// The volume's ConfigMap, and the pods. `own_image` has the launcher.
pub(crate) fn render(model: &Model, binding: &Binding, role: Role, own_image: &str) -> Result<(Desired, Component)> {
    let settings = role.settings(&model.spec);
    let suffix = format!("{}-plan", role.name());
    let is_exposed = !model.volume.is_enterprise() && !model.spec.disable_prometheus;
    let port = settings.metrics_port().or(binding
        .ports
        .get(role.name())
        .copied()
        .or(Some(METRICS_PORT))
        .filter(|_| is_exposed));
    let caches = caches(model, binding, role);
    let plan = Plan {
        volume: plan::Volume { quota_gib: None, earlier_quotas_gib: Vec::new(), ..model.volume.clone() },
        mount_point: mount_path(binding),
        read_only: model.read_only,
        leaves_volume: model.leaves_volume,
        flags: flags(model, binding, role, &caches, port),
        flags_if_known: larger_requests(model, role).into_iter().collect(),
        tries_bucket: !model.has_cache(role) && !model.options(role).contains_key(CACHE_SIZE),
        lasting_paths: settings.volume_mounts.iter().map(|mount| mount.mount_path.clone()).collect(),
    };
    let variables = vec![literal("JFS_FOREGROUND", "1"), literal(plan::VARIABLE, &serde_json::to_string(&plan)?)];

    let resources = reserve_memory(&model.object, role.name(), settings.resources.clone(), memory(model, &caches))?;
    let program = Program::new(own_image, resources.clone())?;
    let plan_volume = config_map_volume("plan", &format!("{}-{suffix}", binding.name));
    let mut mounts = [vec![program.files, mounted(plan_volume, plan::DIR, true)], caches].concat();
    mounts.extend(binding.secret_volumes("juicefs-secret-")?);
    if role == Role::Fuse {
        mounts.push(binding.mount_volume(ENGINE, "juicefs-fuse-mount"));
    }
    let (mut volumes, mounts): (Vec<Volume>, Vec<VolumeMount>) = mounts.into_iter().unzip();
    volumes.extend(
        model
            .spec
            .volumes
            .iter()
            .filter(|volume| settings.volume_mounts.iter().any(|m| m.name == volume.name))
            .cloned(),
    );

    let metrics = port.map(|port| ContainerPort {
        name: Some(METRICS.into()),
        container_port: port.into(),
        ..ContainerPort::default()
    });
    let probe = json!({"exec": {"command": launcher(&["ready"])}, "periodSeconds": 3, "timeoutSeconds": 5, "failureThreshold": 2});
    let container = Container {
        command: Some(launcher(&["mount"])),
        env: Some([binding.identity_env(ENGINE), variables, settings.env.clone()].concat()),
        ports: Some(metrics.into_iter().chain(settings.ports.clone()).collect()),
        readiness_probe: from_value(probe)?,
        volume_mounts: Some([mounts, settings.volume_mounts.clone()].concat()),
        resources,
        ..bare_container(model, role)
    };
    let pod = PodSpec {
        init_containers: Some(vec![program.copier]),
        containers: vec![container],
        volumes: Some(volumes),
        host_network: Some(model.is_on_host_network(role, binding)),
        host_pid: (role == Role::Fuse && model.host_pid).then_some(true),
        node_selector: Some(settings.node_selector),
        image_pull_secrets: Some(model.spec.image_pull_secrets.clone()),
        termination_grace_period_seconds: Some(GRACE_SECONDS),
        automount_service_account_token: Some(false),
        ..PodSpec::default()
    };
    let role_label = container_name(role);
    let mut component = Component::new(role.name(), binding.chart_selector(ENGINE, "0.2.16", &role_label), pod);
    component.is_privileged = true;
    component.run_as = RunAs::Root;
    component.add_metadata([model.spec.pod_metadata.clone(), settings.pod_metadata]);
    component.restart_on(&binding.secrets_revision(|file| !plan.volume.follows(file)));
    Ok((config_map(model, binding, &suffix)?, component))
}

fn config_map(model: &Model, binding: &Binding, suffix: &str) -> Result<Desired> {
    let files = [(plan::FILE, json!(model.volume)), ("format.json", json!(model.volume.setup_flags))];
    let config_map =
        binding.config_map(suffix, files.map(|(name, content)| (name.into(), content.to_string())).into())?;
    // Until the Dataset has been bound, the format flags can change: a wrong one may have failed the format.
    let was_bound = binding.dataset.status.as_ref().is_some_and(|status| phase::was_bound(&status.phase));
    Ok(match was_bound && !model.volume.is_enterprise() {
        true => config_map.immutable("/data/format.json", FORMAT_FIELDS),
        false => config_map,
    })
}

/// Each role has folders of its own: two clients would each fill a shared one to their limit.
fn caches(model: &Model, binding: &Binding, role: Role) -> Vec<(Volume, VolumeMount)> {
    let is_used = model.has_cache(role) && !model.options(role).contains_key(CACHE_DIR);
    let paths = model.tier.dirs.iter().filter_map(|dir| dir.path.as_ref()).filter(|_| is_used);
    let folders = paths.map(|path| format!("{path}/{}/{}/{}", binding.namespace, binding.name, container_name(role)));
    folders
        .zip(1..)
        .map(|(folder, number)| mounted(model.tier.volume(&format!("{CACHE_VOLUME}{number}"), &folder), &folder, false))
        .collect()
}

fn memory(model: &Model, caches: &[(Volume, VolumeMount)]) -> u64 {
    if caches.is_empty() { 0 } else { model.tier.memory_bytes() }
}
