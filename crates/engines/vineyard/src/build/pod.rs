//! What the pods of masters, workers and FUSE have in common.

use std::path::Path;

use forebay_core::Result;
use forebay_core::cache::{
    Binding, Component, Program, field_env, literal, pick_image, require_distinct_volumes, reserve_memory, upsert,
};
use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EmptyDirVolumeSource, EnvVar, PodSpec, SecurityContext, Volume, VolumeMount,
};
use serde_json::{from_value, json};

use crate::api::ComponentSpec;
use crate::names::{ENGINE, ETCD_DIR, Role, SPILL_DIR, program};
use crate::plan::{self, POD_NAME, Plan};
use crate::validate::model::Model;
use crate::validate::ports::{CLIENT, Port};

/// It has both vineyardd and etcd.
const DEFAULT_IMAGE: &str = "registry.aliyuncs.com/vineyard/vineyardd:v0.22.2";
/// What vineyardd and the program need besides the shared memory.
const MEMORY_OVERHEAD: u64 = 128 << 20;

pub(super) struct Pod {
    pub role: Role,
    pub plan: Plan,
    pub ports: Vec<Port>,
    /// A mount of the user's at the same path takes the place of etcd's data or of the spill directory.
    pub volumes: Vec<(Volume, VolumeMount)>,
    /// The user's variables go over these.
    pub env: Vec<EnvVar>,
    pub security_context: Option<SecurityContext>,
}

impl Pod {
    /// `own_image` has the program.
    pub fn component(self, model: &Model, binding: &Binding, own_image: &str) -> Result<Component> {
        let Self { role, plan, ports, mut volumes, env, security_context } = self;
        let spec = &model.spec;
        let settings = spec.settings(role);
        let memory = match &plan {
            Plan::Worker(store) | Plan::Fuse(Some(store)) => store.size.saturating_add(MEMORY_OVERHEAD),
            Plan::Master(_) | Plan::Fuse(None) => 0,
        };
        let resources = reserve_memory(&model.object, role.name(), settings.resources.clone(), memory)?;
        let copy = Program::new(own_image, resources.clone())?;

        let is_replaced = |path: &str| {
            [ETCD_DIR, SPILL_DIR].contains(&path)
                && settings.volume_mounts.iter().any(|mount| Path::new(&mount.mount_path) == Path::new(path))
        };
        volumes.retain(|(_, own)| !is_replaced(&own.mount_path));
        let (mut volumes, mounts): (Vec<Volume>, Vec<VolumeMount>) = volumes.into_iter().chain([copy.files]).unzip();
        let is_mounted = |volume: &&Volume| settings.volume_mounts.iter().any(|mount| mount.name == volume.name);
        volumes.extend(spec.volumes.iter().filter(is_mounted).cloned());

        // vineyardd advertises MY_HOST_NAME to its peers and clients.
        let defaults = [field_env("MY_HOST_NAME", "status.podIP"), field_env("MY_NODE_NAME", "spec.nodeName")];
        let users = settings.env.iter().map(|(name, value)| literal(name, value));
        let fixed = [field_env(POD_NAME, "metadata.name"), literal(plan::VARIABLE, &serde_json::to_string(&plan)?)];
        let mut env = Some(env);
        upsert(&mut env, defaults.into_iter().chain(users).chain(fixed), |variable| variable.name.clone());

        let mut probe = json!({"periodSeconds": 3, "timeoutSeconds": 10, "failureThreshold": 2});
        match role {
            Role::Master => probe["httpGet"] = json!({"path": "/health", "port": CLIENT.name}),
            Role::Worker | Role::Fuse => probe["exec"] = json!({"command": program("ready")}),
        }
        let port = |port: &Port| ContainerPort {
            name: Some(port.name.into()),
            container_port: port.number(spec, binding).into(),
            ..ContainerPort::default()
        };
        let inherited = if role == Role::Fuse { spec.settings(Role::Worker) } else { ComponentSpec::default() };
        let (image, image_pull_policy) = pick_image(DEFAULT_IMAGE, image_fields(&inherited), image_fields(&settings));
        let container = Container {
            name: role.container(),
            image: Some(image),
            image_pull_policy,
            command: Some(program("run")),
            env,
            ports: Some(ports.iter().map(port).collect()),
            readiness_probe: from_value(probe)?,
            volume_mounts: Some([mounts, settings.volume_mounts.clone()].concat()),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            resources,
            security_context,
            ..Container::default()
        };
        let pod = PodSpec {
            init_containers: Some(vec![copy.copier]),
            containers: vec![container],
            volumes: Some(volumes),
            host_network: Some(spec.is_on_host_network(role)),
            node_selector: Some(settings.node_selector),
            automount_service_account_token: Some(false),
            ..PodSpec::default()
        };
        require_distinct_volumes(&model.object, role.name(), &pod)?;

        let mut selector = binding.chart_selector(ENGINE, "0.21.5", &role.container());
        selector.remove("heritage");
        let mut component = Component::new(role.name(), selector, pod);
        match plan {
            // The others have its data. But each restart stalls the workers, so that is the user's to time.
            Plan::Master(master) if master.members.len() > 1 => component.defers_restart = true,
            Plan::Master(_) | Plan::Worker(_) | Plan::Fuse(Some(_)) => component.holds_only_copy(),
            Plan::Fuse(None) => {}
        }
        component.add_metadata([spec.pod_metadata.clone(), settings.pod_metadata]);
        Ok(component)
    }
}

pub(super) fn empty_dir(name: &str) -> Volume {
    Volume { name: name.into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
}

fn image_fields(settings: &ComponentSpec) -> [&str; 3] {
    [&settings.image, &settings.image_tag, &settings.image_pull_policy]
}
