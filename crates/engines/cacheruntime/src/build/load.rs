//! Loads with the class's `DataLoad` container.

use forebay_core::Result;
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, literal};
use k8s_openapi::api::core::v1::{Container, PodSpec, Volume, VolumeMount};

use super::pod;
use crate::api::OperationName;
use crate::names::Role;
use crate::validate::model::Model;

/// Linux starts no program that has a variable of 128 KiB.
const MAX_PATHS_BYTES: usize = 127 << 10;

pub(crate) fn loader(model: &Model, binding: &Binding, request: &Request) -> Result<Loader> {
    let class = &model.spec.runtime_class_name;
    let entry = model.class.data_operation_specs.iter().find(|spec| spec.name == OperationName::DataLoad);
    let entry = entry.filter(|entry| !entry.command.is_empty() || !entry.args.is_empty());
    // The pod has the image and the files of the workers, or else of the first component.
    let Some((entry, part)) = entry.zip(model.part(Role::Worker).or(model.parts.first())) else {
        return Err(request.unsupported(format!(
            "CacheRuntimeClass {class} has no command for a DataLoad; add one to its dataOperationSpecs, \
             or read the files in a Job of your own"
        )));
    };
    if part.role == Role::Worker {
        request.require_workers(part.replicas.unwrap_or_default().unsigned_abs())?;
    }

    let separator = if entry.path_separator.is_empty() { ":" } else { &entry.path_separator };
    if let Some(index) = request.targets.iter().position(|target| target.path.contains(separator)) {
        let problem = format!(
            "CacheRuntimeClass {class} splits paths at {separator:?}; name a folder above it, \
             or give the class another pathSeparator"
        );
        return Err(request.invalid(format!("spec.target[{index}].path"), problem));
    }
    let paths = request.targets.iter().map(|target| target.path.as_str()).collect::<Vec<_>>().join(separator);
    if paths.len() > MAX_PATHS_BYTES {
        return Err(request.invalid("spec.target", "the paths do not fit in a variable; name their folders"));
    }
    let replicas: Vec<String> = request.targets.iter().map(|target| target.replicas.to_string()).collect();
    let mut env = pod::dataset_env(binding);
    env.extend([
        literal("FLUID_DATALOAD_DATA_PATH", &paths),
        literal("FLUID_DATALOAD_PATH_REPLICAS", &replicas.join(":")),
        literal("FLUID_DATALOAD_METADATA", &request.load_metadata.to_string()),
    ]);

    let (mut volumes, mut mounts): (Vec<Volume>, Vec<VolumeMount>) = pod::files(part, binding).into_iter().unzip();
    let own_mounts = || part.pod.spec.containers.iter().take(1).flat_map(|main| main.volume_mounts.iter().flatten());
    for volume in part.pod.spec.volumes.iter().flatten().filter(|volume| volume.config_map.is_some()) {
        mounts.extend(own_mounts().filter(|mount| mount.name == volume.name).cloned());
        volumes.push(volume.clone());
    }
    let mut container = Container {
        command: Some(entry.command.clone()).filter(|command| !command.is_empty()),
        args: Some(entry.args.clone()).filter(|args| !args.is_empty()),
        image: Some(entry.image.clone()),
        env: Some(env),
        volume_mounts: Some(mounts),
        ..Container::default()
    };
    if let Some(main) = part.pod.spec.containers.first().filter(|_| entry.image.is_empty()) {
        container.image.clone_from(&main.image);
        container.image_pull_policy.clone_from(&main.image_pull_policy);
    }
    let mut loader = Loader::default();
    loader.has_own_command = true;
    loader.uses_service_account = true;
    loader.pod = PodSpec {
        containers: vec![container],
        volumes: Some(volumes),
        image_pull_secrets: part.pod.spec.image_pull_secrets.clone(),
        service_account_name: part.pod.spec.service_account_name.clone(),
        ..PodSpec::default()
    };
    Ok(loader)
}
