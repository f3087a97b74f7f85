//! The loader pod. It has no privilege, no token, and nothing of its node but the Dataset's mount.

use forebay_api::load::DataLoadSpec;
use forebay_controller::Result;
use forebay_core::cache::load::Loader;
use forebay_core::cache::{Binding, NOBODY, Program, config_map_volume, host_path, mounted, restricted};
use forebay_loader::{DATA_DIR, PLAN_FILE};
use k8s_openapi::api::core::v1::{Container, PodSpec, SecurityContext, Volume, VolumeMount};
use serde_json::{from_value, json};

pub(super) const CONTAINER: &str = "dataloader";

/// The engine's mounts that the loader keeps.
fn files(loader: &Loader) -> Vec<(Volume, VolumeMount)> {
    let is_file = |volume: &&Volume| {
        let sources = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
        let has_token = sources.clone().any(|source| source.service_account_token.is_some());
        volume.config_map.is_some() || volume.secret.is_some() || (volume.projected.is_some() && !has_token)
    };
    let volume =
        |name: &str| loader.pod.volumes.iter().flatten().filter(is_file).find(|volume| volume.name == name).cloned();
    let mounts = loader.pod.containers.iter().take(1).flat_map(|container| container.volume_mounts.iter().flatten());
    mounts.filter_map(|mount| Some((volume(&mount.name)?, mount.clone()))).collect()
}

/// The paths at which the pod can read Secrets.
pub(super) fn secret_paths(loader: &Loader) -> Vec<String> {
    files(loader)
        .into_iter()
        .filter(|(volume, _)| volume.config_map.is_none())
        .map(|(_, mount)| mount.mount_path)
        .collect()
}

/// `image` is Forebay's own, and `plan` names the ConfigMap of the plan.
pub(super) fn build(
    spec: &DataLoadSpec,
    loader: &Loader,
    binding: &Binding,
    image: &str,
    plan: &str,
) -> Result<PodSpec> {
    let owner = binding.dataset.spec.owner.as_ref().filter(|owner| owner.uid != 0);
    let mut own = container(spec, owner.map_or([NOBODY; 2], |owner| [owner.uid, owner.gid]));
    own.image = Some(image.into());
    let plan_dir = PLAN_FILE.rsplit_once('/').unwrap_or_default().0;
    let mut mounts = files(loader);
    if !loader.has_own_command {
        mounts.push(mounted(config_map_volume("forebay-plan", plan), plan_dir, true));
    }
    if loader.on_each_node {
        let pvc =
            json!({"name": "forebay-data", "persistentVolumeClaim": {"claimName": binding.name, "readOnly": true}});
        let (volume, mount) = mounted(from_value(pvc)?, DATA_DIR, true);
        mounts.push((volume, VolumeMount { mount_propagation: Some("HostToContainer".into()), ..mount }));
    }

    if let Some(dir) = &loader.mount_dir {
        let (volume, mount) = mounted(host_path("forebay-mount", dir), dir, false);
        mounts.push((volume, VolumeMount { mount_propagation: Some("HostToContainer".into()), ..mount }));
    }

    let args = Some(vec!["loader".into(), "run".into()]);
    let (mut main, init) = match loader.pod.containers.first() {
        None => (Container { command: Some(vec!["forebay".into()]), args, ..own }, None),
        Some(engine) if loader.has_own_command => {
            let Container { image, image_pull_policy, env, env_from, command, args, .. } = engine.clone();
            let main = Container { image, image_pull_policy, env, env_from, command, args, ..container(spec, [0, 0]) };
            // Nothing redacts its log, so that must not become the pod's status.
            (Container { termination_message_policy: None, ..main }, None)
        }
        Some(engine) => {
            let program = Program::new(image, own.resources)?;
            mounts.push(program.files);
            let Container { image, image_pull_policy, env, env_from, .. } = engine.clone();
            let command = Some(Program::command(&[]));
            // The engines' images have no other user that their programs are known to run as.
            let main = Container { image, image_pull_policy, env, env_from, command, args, ..container(spec, [0, 0]) };
            (main, Some(vec![program.copier]))
        }
    };
    if let Some(context) = main.security_context.as_mut().filter(|_| loader.mount_dir.is_some()) {
        // Such a mount keeps each file's owner and mode.
        context.capabilities.get_or_insert_default().add = Some(vec!["DAC_OVERRIDE".into()]);
    }
    let (mut volumes, mounts): (Vec<Volume>, Vec<VolumeMount>) = mounts.into_iter().unzip();
    volumes.sort_by(|a, b| a.name.cmp(&b.name));
    volumes.dedup();
    main.volume_mounts = Some(mounts);
    Ok(PodSpec {
        init_containers: init,
        containers: vec![main],
        volumes: Some(volumes),
        restart_policy: Some("Never".into()),
        termination_grace_period_seconds: Some(5),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        image_pull_secrets: loader.pod.image_pull_secrets.clone(),
        service_account_name: loader.pod.service_account_name.clone(),
        tolerations: Some(spec.tolerations.clone()).filter(|tolerations| !tolerations.is_empty()),
        scheduler_name: Some(spec.scheduler_name.clone()).filter(|name| !name.is_empty()),
        ..PodSpec::default()
    })
}

fn container(spec: &DataLoadSpec, [user, group]: [i64; 2]) -> Container {
    let mut resources = spec.resources.clone();
    resources.iter_mut().for_each(|resources| resources.claims = None);
    let context = SecurityContext { read_only_root_filesystem: Some(user != 0), ..restricted(user, Some(group)) };
    Container {
        name: CONTAINER.into(),
        resources,
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(context),
        ..Container::default()
    }
}
