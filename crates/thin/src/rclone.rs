//! The built-in profile: Forebay's own image, running `forebay rclone mount`.

use forebay_core::cache::{Binding, Component, Sweep, Tier, host_path, literal, mounted};
use forebay_core::{Error, Result};
use k8s_openapi::api::core::v1::{
    Container, EnvVar, ExecAction, LifecycleHandler, PodTemplateSpec, Probe, SleepAction, Volume, VolumeMount,
};

use crate::{FuseSpec, ThinRuntimeProfileSpec, fuse};

pub(crate) const PROFILE: &str = "rclone";

const DEFAULT_CACHE_PATH: &str = "/var/lib/forebay/cache";
const DEFAULT_CACHE_BYTES: u64 = 10 << 30;
const CACHE_DIR_IN_POD: &str = "/var/cache/forebay";

/// A stopping FUSE pod uploads what was written. The kubelet must not cut that short.
const UPLOAD_GRACE_SECONDS: i64 = 7 * 24 * 3600;
/// A container that has only just started drops its one SIGTERM, and would then run for all of that time.
const STOP_PAUSE_SECONDS: i64 = 2;

/// On the pod template, so that a deletion knows the built-in profile without a spec.
const ACCESS: &str = "forebay.io/rclone-access";
const READ_WRITE: &str = "read-write";

/// On the pod template: the cache folder on the node. Unsent files may be in it, so for a writable Dataset it is fixed.
const CACHE_PATH: &str = "forebay.io/cache-path";
pub(crate) const CACHE_PATH_POINTER: &str = "/spec/template/metadata/annotations/forebay.io~1cache-path";

/// The settings that only the built-in profile has.
pub(crate) struct Rclone {
    pub ignored: Vec<String>,
    fixed: String,
    fixed_secrets: Vec<String>,
    writable: bool,
    cache: Volume,
    pub cache_bytes: u64,
}

pub(crate) fn profile(image: &str) -> ThinRuntimeProfileSpec {
    let exec = Some(ExecAction { command: Some(command("ready")) });
    let probe = Probe {
        exec,
        period_seconds: Some(5),
        timeout_seconds: Some(5),
        failure_threshold: Some(2),
        ..Probe::default()
    };
    let fuse = FuseSpec {
        image: image.into(),
        command: command("mount"),
        readiness_probe: Some(probe),
        ..FuseSpec::default()
    };
    ThinRuntimeProfileSpec { file_system_type: PROFILE.into(), fuse: Some(fuse), ..ThinRuntimeProfileSpec::default() }
}

impl Rclone {
    /// `runtime` names the ThinRuntime in errors.
    pub fn resolve(runtime: &str, binding: &Binding, config: &str, tiers: &[Tier]) -> Result<Self> {
        let checked = forebay_rclone::check(config).map_err(|error| {
            Error::stalled("InvalidSpec", format!("Dataset {}/{}: {error}", binding.namespace, binding.name))
        })?;
        let tier = tiers.first();
        if checked.writable && tier.is_some_and(|it| it.empty_dir.is_some()) {
            let problem = "an emptyDir would lose written data that is not uploaded yet; use hostPath, or make the Dataset read-only";
            return Err(Error::invalid(runtime, "spec.tieredstore.levels[0].volumeType", problem));
        }
        let dir = tier.and_then(|it| it.dirs.first());
        let root = dir.and_then(|it| it.path.as_deref()).unwrap_or(DEFAULT_CACHE_PATH);
        let path = format!("{root}/{}/{}", binding.namespace, binding.name);
        let quota = dir.and_then(|it| it.quota).unwrap_or(DEFAULT_CACHE_BYTES);
        let bound = u128::from(quota) * u128::from(tier.and_then(|it| it.high).unwrap_or(1000)) / 1000;
        Ok(Self {
            ignored: checked.ignored,
            fixed: checked.fixed,
            fixed_secrets: checked.fixed_secrets,
            // Not `checked.writable`: a mount that is made read-only later may have left unsent files.
            writable: !binding.is_read_only(),
            cache: tier.map_or_else(|| host_path(fuse::CACHE_VOLUME, &path), |it| it.volume(fuse::CACHE_VOLUME, &path)),
            cache_bytes: u64::try_from(bound).unwrap_or(quota),
        })
    }

    pub fn cache_volume(&self) -> (Volume, VolumeMount) {
        mounted(self.cache.clone(), CACHE_DIR_IN_POD, false)
    }

    pub fn env(&self, binding: &Binding) -> Vec<EnvVar> {
        let mut env = vec![
            literal("FOREBAY_CACHE_DIR", CACHE_DIR_IN_POD),
            literal("FOREBAY_CACHE_BYTES", &self.cache_bytes.to_string()),
        ];
        if let Some(owner) = &binding.dataset.spec.owner {
            env.extend([
                literal("FOREBAY_UID", &owner.uid.to_string()),
                literal("FOREBAY_GID", &owner.gid.to_string()),
            ]);
        }
        env
    }

    pub fn finish(&self, component: &mut Component, binding: &Binding) {
        let secrets = binding.secrets_revision(|file| self.fixed_secrets.iter().any(|it| it == file));
        component.restart_on(&format!("{}{secrets}", self.fixed));
        component
            .pod_metadata
            .annotations
            .insert(ACCESS.into(), if self.writable { READ_WRITE } else { "read-only" }.into());
        component.pod.termination_grace_period_seconds = self.writable.then_some(UPLOAD_GRACE_SECONDS);
        if let Some(container) = component.pod.containers.first_mut().filter(|_| self.writable) {
            let pause =
                LifecycleHandler { sleep: Some(SleepAction { seconds: STOP_PAUSE_SECONDS }), ..Default::default() };
            container.lifecycle.get_or_insert_default().pre_stop.get_or_insert(pause);
        }
        component.pod.containers.iter_mut().for_each(collect_less_often);
        if let Some(folder) = self.cache.host_path.as_ref() {
            component.pod_metadata.annotations.insert(CACHE_PATH.into(), folder.path.clone());
        }
        component.pod.automount_service_account_token = Some(false);
    }
}

/// rclone allocates for each read, and so collects garbage all the time. This spends half as much heap again on speed.
fn collect_less_often(container: &mut Container) {
    let name = "GOGC";
    let limits = container.resources.as_ref().and_then(|it| it.limits.as_ref());
    let env = container.env.get_or_insert_default();
    if !limits.is_some_and(|it| it.contains_key("memory")) && !env.iter().any(|it| it.name == name) {
        env.push(literal(name, "200"));
    }
}

/// The FUSE pod with another command. A user's profile has no sweep, nor has a cache that goes with its pod.
pub(crate) fn sweep(fuse: &PodTemplateSpec) -> Option<Sweep> {
    let access = fuse.metadata.as_ref()?.annotations.as_ref()?.get(ACCESS)?;
    let mut pod = fuse.spec.clone()?;
    let volumes = pod.volumes.as_mut()?;
    volumes.iter().find(|it| it.name == fuse::CACHE_VOLUME)?.host_path.as_ref()?;
    // The kubelet would make the mount folder again, after the CSI plugin has removed it.
    volumes.retain(|it| it.name != fuse::MOUNT_VOLUME);
    let container = pod.containers.first_mut()?;
    container.volume_mounts.iter_mut().for_each(|all| all.retain(|it| it.name != fuse::MOUNT_VOLUME));
    container.command = Some(command("sweep"));
    (container.readiness_probe, container.liveness_probe, container.lifecycle, container.ports) =
        (None, None, None, None);
    Some(Sweep::new(pod, access == READ_WRITE))
}

fn command(verb: &str) -> Vec<String> {
    ["forebay", PROFILE, verb].map(String::from).into()
}
