//! The FUSE DaemonSet and its ConfigMap.

use forebay_api::inline::{InlineVolume, Purpose, SOCKET_DIR, SOCKET_VOLUME};
use forebay_api::names::label;
use forebay_core::cache::{Binding, Component, literal, mounted};
use forebay_core::{Desired, Result};
use forebay_fs_api::options::{self, Pinned};
use forebay_fs_api::program::{PORT, PROGRAM, RUN_DIR, SESSION_FORMAT};
use forebay_thin::parts;
use k8s_openapi::api::core::v1::{ContainerPort, EmptyDirVolumeSource, ExecAction, Probe, Volume, VolumeMount};

use crate::PROFILE;
use crate::build::privilege;
use crate::validate::model::{FILES_DIR, Model};

pub(crate) const METRICS_PORT: &str = "metrics";

const CONFIG_FILE: &str = "config.json";
/// Not the thin engine's: a pod of either that outlives an edit of `profileName` must not get the other's file.
const CONFIG_SUFFIX: &str = "native-conf";

pub(crate) fn command(args: &[&str]) -> Vec<String> {
    [PROGRAM].iter().chain(args).map(|word| (*word).into()).collect()
}

pub(crate) fn config_path() -> String {
    format!("{FILES_DIR}/{CONFIG_FILE}")
}

pub(crate) fn files_volume(binding: &Binding) -> Result<(Volume, VolumeMount)> {
    Ok(mounted(binding.live_volume(CONFIG_SUFFIX)?, FILES_DIR, true))
}

pub(crate) fn render(model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
    let config = serde_json::to_string(&model.config)?;
    let config_map = binding.config_map(CONFIG_SUFFIX, [(CONFIG_FILE.into(), config)].into())?;

    let mut spec = model.fuse.clone();
    let port = binding.ports.get(METRICS_PORT).copied().unwrap_or(PORT);
    let listen = if model.runtime.disable_prometheus { "0".into() } else { format!(":{port}") };
    if !model.runtime.disable_prometheus {
        spec.ports.retain(|own| own.container_port != i32::from(port) && own.name.as_deref() != Some(METRICS_PORT));
        let name = Some(METRICS_PORT.into());
        spec.ports.push(ContainerPort { name, container_port: port.into(), ..ContainerPort::default() });
    }
    spec.command = command(&["serve", "--config", &config_path(), "--plugin-dir", SOCKET_DIR, "--listen", &listen]);
    spec.args.clear();
    spec.readiness_probe.get_or_insert_with(|| Probe {
        exec: Some(ExecAction { command: Some(command(&["ready"])) }),
        period_seconds: Some(5),
        timeout_seconds: Some(5),
        failure_threshold: Some(2),
        ..Probe::default()
    });

    let run =
        Volume { name: "forebay-run".into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() };
    let socket = InlineVolume { dataset: binding.name.clone(), purpose: Purpose::Socket }.volume(SOCKET_VOLUME);
    let mut mounts = vec![mounted(socket, SOCKET_DIR, true), files_volume(binding)?, mounted(run, RUN_DIR, false)];
    mounts.extend(model.cache.volumes.clone());
    let mut component = parts::fuse_component(binding, &model.runtime, spec, mounts);
    component.is_privileged = privilege::needs_root(model);
    if !component.is_privileged {
        privilege::restrict(&mut component, model);
    }
    component.pod.host_pid = model.host_pid.then_some(true);
    component.pod.automount_service_account_token = Some(false);
    for container in &mut component.pod.containers {
        // An outdated pod that restarts must not cache in its container, for a path that it lacks.
        container.security_context.get_or_insert_default().read_only_root_filesystem = Some(true);
        container.termination_message_policy = Some("FallbackToLogsOnError".into());
    }
    component.labels.insert(label::ENGINE.into(), PROFILE.into());
    component.restart_on(&serde_json::to_string(&options::fixed(&model.settings))?);
    allow_hand_over(&mut component, model)?;
    Ok(vec![config_map, component.fuse_daemon_set(binding)?])
}

/// Open writers have their data in the cache, so a successor must find the same directories, and own them too.
fn allow_hand_over(component: &mut Component, model: &Model) -> Result<()> {
    let pinned = Pinned::of(&model.settings);
    let Some(container) = component.pod.containers.first_mut() else { return Ok(()) };
    container.env.get_or_insert_default().push(literal(Pinned::VARIABLE, &serde_json::to_string(&pinned)?));
    let user = container.security_context.as_ref().and_then(|context| context.run_as_user);
    let volumes: Vec<&Volume> = model.cache.volumes.iter().map(|(volume, _)| volume).collect();
    if !model.settings.is_writable || volumes.iter().all(|volume| volume.empty_dir.is_none()) {
        component.hands_over(&serde_json::to_string(&(SESSION_FORMAT, pinned.mount, volumes, user))?);
    }
    Ok(())
}
