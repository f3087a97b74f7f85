//! The pods of the masters, the workers and FUSE.

use std::collections::BTreeMap;

use forebay_api::spec::Version;
use forebay_core::Result;
use forebay_core::cache::{Binding, Component, RunAs, config_map_volume, field_env, image, literal, mounted};
use k8s_openapi::api::core::v1::{Container, ContainerPort, EnvVar, PodSpec, Volume, VolumeMount};
use serde_json::{from_value, json};

use crate::api::ComponentSpec;
use crate::build::config;
use crate::validate::cache_sets;
use crate::validate::model::{FUSE_METRICS, MASTER_RAFT, MASTER_RPC, Model, WORKER_RPC, on_host_network};

pub(crate) const MASTER: &str = "jindofs-master";
pub(crate) const FUSE: &str = "jindofs-fuse";
pub(crate) const CONFIG: &str = "jindofs-config";
const WORKER: &str = "jindofs-worker";

const SERVER_IMAGE: &str = "registry.cn-shanghai.aliyuncs.com/jindofs/smartdata";
const FUSE_IMAGE: &str = "registry.cn-shanghai.aliyuncs.com/jindofs/jindo-fuse";
const DEFAULT_TAG: &str = "6.9.1-202509151826";

const CLIENT_ADDRESS: &str = "CLIENT_NAMESPACE_RPC_ADDRESS";
const STORAGE_ADDRESS: &str = "STORAGE_NAMESPACE_RPC_ADDRESS";

type Mounts = Vec<(Volume, VolumeMount)>;

/// What clients outside the runtime's pods need to find the masters.
pub(crate) fn addresses(model: &Model, binding: &Binding) -> BTreeMap<String, String> {
    [CLIENT_ADDRESS, STORAGE_ADDRESS].map(|name| (name.into(), model.rpc_address(binding))).into()
}

pub(crate) fn master(model: &Model, binding: &Binding) -> Result<Component> {
    let mut env = vec![
        literal(CLIENT_ADDRESS, &model.rpc_address(binding)),
        literal("NAMESPACE_BACKEND_RAFT_HOSTNAME", &model.hosts(binding, "")),
    ];
    env.extend(model.raft_peers(binding).map(|peers| literal("NAMESPACE_BACKEND_RAFT_INITIAL_CONF", &peers)));
    let dirs = model.cache_dirs(binding);
    let mut mounts: Mounts =
        dirs.iter().take(1).map(|(_, own, _)| mounted(model.tier.volume("datavolume-1", own), own, false)).collect();
    mounts.push(config_file(binding, cache_sets::FILE));
    let container = server(model, "master", &[("rpc", model.port(MASTER_RPC)), ("raft", model.port(MASTER_RAFT))], env);
    let selector = [("name", format!("{}-{MASTER}", binding.name))];
    component(model, binding, &model.master, container, mounts, &selector)
}

/// The master's pod, with the variables of a client.
pub(crate) fn loader(model: &Model, binding: &Binding) -> Result<PodSpec> {
    let mut pod = master(model, binding)?.pod;
    let own = [literal(STORAGE_ADDRESS, &model.rpc_address(binding)), field_env("STORAGE_ADDRESS", "status.podIP")];
    for container in &mut pod.containers {
        let env = container.env.get_or_insert_default();
        env.retain(|variable| own.iter().all(|ours| ours.name != variable.name));
        env.extend(own.clone());
    }
    Ok(pod)
}

pub(crate) fn worker(model: &Model, binding: &Binding) -> Result<Component> {
    let mut env: Vec<EnvVar> = addresses(model, binding).iter().map(|(name, value)| literal(name, value)).collect();
    if on_host_network(&model.spec) {
        env.push(field_env("STORAGE_ADDRESS", "status.hostIP"));
    } else {
        let paths: Vec<String> = model.cache_dirs(binding).into_iter().map(|(_, own, _)| own).collect();
        env.extend([
            field_env("STORAGE_ADDRESS", "status.podIP"),
            field_env("POD_NAME", "metadata.name"),
            literal("STORAGE_DATA_PATH", &paths.join(",")),
        ]);
    }
    let container = server(model, "worker", &[("rpc", model.port(WORKER_RPC))], env);
    component(
        model,
        binding,
        &model.worker,
        container,
        cache_mounts(model, binding),
        &[("release", binding.name.clone())],
    )
}

pub(crate) fn fuse(model: &Model, binding: &Binding) -> Result<Component> {
    let spec = &model.fuse;
    let env = [
        (CLIENT_ADDRESS, &*model.rpc_address(binding)),
        ("FLUID_FUSE_MOUNTPOINT", "/jfs/jindofs-fuse"),
        ("FLUID_FUSE_MODE", if model.masters == 0 { "fuseOnly" } else { "" }),
    ]
    .map(|(name, value)| literal(name, value));
    let env = [env.into(), binding.identity_env("jindofs")].concat();
    let mut version = Version::default();
    version.image = spec.image.clone();
    version.image_tag = spec.image_tag.clone();
    version.image_pull_policy = spec.image_pull_policy.clone();
    let container = Container {
        args: Some(fuse_args(model, binding)),
        lifecycle: from_value(json!({"preStop": {"exec": {"command": ["/prestop.sh"]}}}))?,
        ..container(FUSE, FUSE_IMAGE, version, &[("jindo-metrics", model.port(FUSE_METRICS))], env)
    };
    let device =
        from_value(json!({"name": "jindofs-fuse-device", "hostPath": {"path": "/dev/fuse", "type": "CharDevice"}}))?;
    let (host, mut host_mount) = binding.mount_volume("jindo", "jindofs-fuse-mount");
    host_mount.mount_path = "/jfs".into();
    let mounts = [mounted(device, "/dev/fuse", false), (host, host_mount)]
        .into_iter()
        .chain(cache_mounts(model, binding))
        .collect();
    let settings = ComponentSpec {
        resources: spec.resources.clone(),
        env: spec.env.clone(),
        node_selector: spec.node_selector.clone(),
        labels: spec.labels.clone(),
        pod_metadata: spec.pod_metadata.clone(),
        image_pull_secrets: spec.image_pull_secrets.clone(),
        ..ComponentSpec::default()
    };
    let selector = [("chart", "jindofs-1.0.5".into()), ("heritage", "Helm".into()), ("release", binding.name.clone())];
    let mut component = component(model, binding, &settings, container, mounts, &selector)?;
    component.pod.host_pid = model.host_pid.then_some(true);
    component.pod.termination_grace_period_seconds = Some(60);
    Ok(component)
}

fn fuse_args(model: &Model, binding: &Binding) -> Vec<String> {
    let mut args = model.fuse.args.clone();
    if args.is_empty() {
        // The kernel keeps a file's pages only while its size and time stay the same.
        args.push("-oauto_cache".into());
        args.extend(["attr", "entry", "negative"].map(|cache| format!("-o{cache}_timeout=0")));
        args.extend((binding.sources.len() <= 1).then(|| "-ono_symlink".into()));
    }
    if binding.is_read_only() {
        args.retain(|arg| arg != "-oro" && arg != "-orw");
        args.push("-oro".into());
    }
    // A comma would start another option.
    let uri = model.stores.addresses.first().filter(|_| model.masters == 0);
    args.extend(
        uri.and_then(|uri| literal("", &format!("-ouri={}", uri.replace('\\', "\\\\").replace(',', "\\,"))).value),
    );
    if args.iter().all(|arg| !arg.starts_with("-ometrics_port=")) {
        args.push(format!("-ometrics_port={}", model.port(FUSE_METRICS)));
    }
    args
}

fn server(model: &Model, role: &str, ports: &[(&str, u16)], env: Vec<EnvVar>) -> Container {
    let version = model.spec.jindo_version.clone().unwrap_or_default();
    Container {
        args: Some(vec![role.into()]),
        ..container(if role == "master" { MASTER } else { WORKER }, SERVER_IMAGE, version, ports, env)
    }
}

fn container(name: &str, default_image: &str, version: Version, ports: &[(&str, u16)], env: Vec<EnvVar>) -> Container {
    let port = |(name, port): &(&str, u16)| ContainerPort {
        name: Some((*name).into()),
        container_port: (*port).into(),
        ..ContainerPort::default()
    };
    let reference = match (version.image.as_str(), version.image_tag.as_str()) {
        (own, "") if own.rsplit('/').next().is_some_and(|name| name.contains(':')) => own.into(),
        (own, tag) => {
            image(if own.is_empty() { default_image } else { own }, if tag.is_empty() { DEFAULT_TAG } else { tag })
        }
    };
    Container {
        name: name.into(),
        image: Some(reference),
        image_pull_policy: Some(version.image_pull_policy).filter(|policy| !policy.is_empty()),
        command: Some(vec!["/entrypoint.sh".into()]),
        ports: Some(ports.iter().filter(|(_, port)| *port != 0).map(port).collect()),
        env: Some(env),
        ..Container::default()
    }
}

/// Adds what all three pods have. The container's name is the role, and the workload's suffix.
fn component(
    model: &Model,
    binding: &Binding,
    spec: &ComponentSpec,
    mut container: Container,
    mut mounts: Mounts,
    selector: &[(&str, String)],
) -> Result<Component> {
    mounts.extend([config::SERVER_FILE, config::CLIENT_FILE].map(|file| config_file(binding, file)));
    mounts.extend(
        model
            .hadoop_files
            .iter()
            .map(|file| file_at_root(config_map_volume("hdfs-confs", &model.spec.hadoop_config), file)),
    );
    mounts.extend(token(model)?);
    mounts.extend(model.stores.volumes.clone());
    for mount in &spec.volume_mounts {
        mounts.extend(
            model
                .spec
                .volumes
                .iter()
                .find(|volume| volume.name == mount.name)
                .map(|volume| (volume.clone(), mount.clone())),
        );
    }
    let volumes: BTreeMap<String, Volume> =
        mounts.iter().map(|(volume, _)| (volume.name.clone(), volume.clone())).collect();
    container.volume_mounts = Some(mounts.into_iter().map(|(_, mount)| mount).collect());
    container.resources = spec.resources.clone();
    let env = container.env.get_or_insert_default();
    env.extend(Some(&model.spec.user).filter(|user| !user.is_empty()).map(|user| literal("RUN_AS_USER", user)));
    env.retain(|variable| !spec.env.contains_key(&variable.name));
    env.extend(spec.env.iter().map(|(name, value)| EnvVar {
        name: name.clone(),
        value: Some(value.clone()),
        value_from: None,
    }));

    let role = container.name.clone();
    let uses_rdma = model.rdma && role != FUSE;
    let pull_secrets =
        [&spec.image_pull_secrets, &model.spec.image_pull_secrets].into_iter().find(|secrets| !secrets.is_empty());
    let pod = PodSpec {
        containers: vec![container],
        volumes: Some(volumes.into_values().collect()),
        host_network: Some(on_host_network(&model.spec)),
        node_selector: Some(spec.node_selector.clone()),
        tolerations: Some(spec.tolerations.clone()),
        image_pull_secrets: pull_secrets.cloned(),
        ..PodSpec::default()
    };
    let fixed = [("app", "jindofs".into()), ("role", role.clone())];
    let mut component = Component::new(
        role,
        fixed.iter().chain(selector).map(|(key, value)| ((*key).into(), value.clone())).collect(),
        pod,
    );
    component.run_as = RunAs::RootForPod;
    if uses_rdma {
        component.capabilities = &["SYS_RESOURCE", "IPC_LOCK"];
    }
    // The servers of an earlier release are not restarted under their readers.
    component.defers_restart = binding.keeps_host_network;
    for (labels, metadata) in [(&model.spec.labels, &model.spec.pod_metadata), (&spec.labels, &spec.pod_metadata)] {
        let metadata = metadata.clone().unwrap_or_default();
        component.pod_metadata.labels.extend(labels.clone().into_iter().chain(metadata.labels));
        component.pod_metadata.annotations.extend(metadata.annotations);
    }
    Ok(component)
}

fn cache_mounts(model: &Model, binding: &Binding) -> Mounts {
    let dirs = model.cache_dirs(binding).into_iter().zip(1..);
    dirs.map(|((path, _, _), number)| mounted(model.tier.volume(&format!("datavolume-{number}"), &path), &path, false))
        .collect()
}

fn config_file(binding: &Binding, file: &str) -> (Volume, VolumeMount) {
    file_at_root(config_map_volume("bigboot-config", &format!("{}-{CONFIG}", binding.name)), file)
}

fn file_at_root(volume: Volume, file: &str) -> (Volume, VolumeMount) {
    let (volume, mount) = mounted(volume, &format!("/{file}"), false);
    (volume, VolumeMount { sub_path: Some(file.into()), ..mount })
}

fn token(model: &Model) -> Result<Option<(Volume, VolumeMount)>> {
    let whole = Some(&model.spec.secret).filter(|name| !name.is_empty()).map(|name| json!({"secret": {"name": name}}));
    let files = model
        .stores
        .credential_files
        .iter()
        .map(|(path, (name, key))| json!({"secret": {"name": name, "items": [{"key": key, "path": path}]}}));
    let sources: Vec<serde_json::Value> = whole.into_iter().chain(files).collect();
    let volume = from_value(json!({"name": "jindofs-secret-token", "projected": {"sources": sources}}))?;
    Ok((!sources.is_empty()).then(|| mounted(volume, "/token", true)))
}
