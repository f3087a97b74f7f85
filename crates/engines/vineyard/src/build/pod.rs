//! What the pods of masters, workers and FUSE have in common.

use forebay_core::Result;
use forebay_core::cache::{Binding, Component, Program, field_env, literal, pick_image, reserve_memory};
use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EmptyDirVolumeSource, EnvVar, PodSpec, SecurityContext, Volume, VolumeMount,
};
use serde_json::{from_value, json};

use crate::api::ComponentSpec;
use crate::names::{ENGINE, Role, program};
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
    /// A mount of the user's at the same path takes the place of one of these.
    pub volumes: Vec<(Volume, VolumeMount)>,
    /// The user's variables go over these.
    pub env: Vec<EnvVar>,
    pub security_context: Option<SecurityContext>,
}

impl Pod {
    /// `own_image` has the program.
    pub fn component(self, model: &Model, binding: &Binding, own_image: &str) -> Result<Component> {
        let Self { role, plan, ports, mut volumes, mut env, security_context } = self;
        let spec = &model.spec;
        let settings = spec.settings(role);
        let memory = match &plan {
            Plan::Worker(store) | Plan::Fuse(Some(store)) => store.size.saturating_add(MEMORY_OVERHEAD),
            Plan::Master(_) | Plan::Fuse(None) => 0,
        };
        let resources = reserve_memory(&model.object, role.name(), settings.resources.clone(), memory)?;
        let copy = Program::new(own_image, resources.clone())?;

        volumes.retain(|(_, own)| settings.volume_mounts.iter().all(|mount| mount.mount_path != own.mount_path));
        let (mut volumes, mounts): (Vec<Volume>, Vec<VolumeMount>) = volumes.into_iter().chain([copy.files]).unzip();
        let is_mounted = |volume: &&Volume| settings.volume_mounts.iter().any(|mount| mount.name == volume.name);
        volumes.extend(spec.volumes.iter().filter(is_mounted).cloned());

        // vineyardd advertises MY_HOST_NAME to its peers and clients.
        env.extend([field_env("MY_HOST_NAME", "status.podIP"), field_env("MY_NODE_NAME", "spec.nodeName")]);
        let users = settings.env.iter().map(|(name, value)| literal(name, value));
        let fixed = [field_env(POD_NAME, "metadata.name"), literal(plan::VARIABLE, &serde_json::to_string(&plan)?)];
        for variable in users.chain(fixed) {
            env.retain(|earlier| earlier.name != variable.name);
            env.push(variable);
        }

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
            env: Some(env),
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

        let mut selector = binding.chart_selector(ENGINE, "0.21.5", &role.container());
        selector.remove("heritage");
        let mut component = Component::new(role.name(), selector, pod);
        // These pods hold the only copy of the objects, so neither an edit nor an upgrade may restart them.
        component.defers_restart = true;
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
