//! What the master, worker and FUSE pods have in common.

use std::collections::BTreeMap;

use forebay_core::cache::{Binding, Component, RunAs, config_map_volume, field_env, literal, mounted};
use k8s_openapi::api::core::v1::{
    ConfigMapEnvSource, Container, ContainerPort, EnvFromSource, PodSpec, Volume, VolumeMount,
};

use crate::build::config::{self, Config};
use crate::build::image::image;
use crate::build::properties;
use crate::process::Process;
use crate::upgrade;
use crate::validate::model::Model;
use crate::volumes::Mounted;

pub(crate) const ENTRY_POINT: &str = "/entrypoint.sh";
pub(crate) const SITE_FILE: &str = "alluxio-site.properties";

/// Builds a pod, one container at a time.
pub(crate) struct PodBuilder<'a> {
    model: &'a Model,
    binding: &'a Binding,
    first: Process,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
}

impl<'a> PodBuilder<'a> {
    pub fn new(model: &'a Model, binding: &'a Binding, first: Process) -> Self {
        Self { model, binding, first, containers: Vec::new(), volumes: Vec::new() }
    }

    /// Adds a container that runs the image's entry point. A mount of the user's takes the place of one of `mounts`.
    pub fn add(&mut self, process: Process, args: &[&str], mut mounts: Vec<Mounted>) -> &mut Container {
        let Self { model, binding, .. } = *self;
        let settings = process.settings(&model.spec);
        mounts.push(self.config_file(&config::site_file(process), SITE_FILE));
        if config::hides_secrets(model, process) {
            mounts.push(self.config_file(config::LOG_FILE, config::LOG_FILE));
        }
        mounts.retain(|(_, ours)| settings.volume_mounts.iter().all(|mount| !is_at(mount, &ours.mount_path)));
        let volume = |mount: &VolumeMount| model.spec.volumes.iter().find(|volume| volume.name == mount.name).cloned();
        mounts.extend(settings.volume_mounts.iter().filter_map(|mount| Some((volume(mount)?, mount.clone()))));
        let (volumes, mounts): (Vec<_>, Vec<_>) = mounts.into_iter().unzip();
        for volume in volumes {
            if !self.volumes.contains(&volume) {
                self.volumes.push(volume);
            }
        }

        let addresses = properties::addresses(model, process).into_iter();
        let addresses = addresses.filter(|(_, variable, _)| !settings.env.contains_key(*variable));
        let env = addresses.map(|(_, variable, field)| field_env(variable, field));
        let variables = ConfigMapEnvSource { name: format!("{}-{}", binding.name, config::VARIABLES), optional: None };
        let ports = model.ports.iter().filter(|port| port.process == process).map(|port| ContainerPort {
            name: Some(port.name.into()),
            container_port: port.number.into(),
            ..ContainerPort::default()
        });
        let (image, policy) = image(model, process);
        self.containers.push_mut(Container {
            name: process.container().into(),
            image: Some(image),
            image_pull_policy: Some(policy),
            command: Some(vec![ENTRY_POINT.into()]),
            args: Some(args.iter().map(|arg| (*arg).into()).collect()),
            env_from: Some(vec![EnvFromSource { config_map_ref: Some(variables), ..EnvFromSource::default() }]),
            env: Some(env.chain(settings.env.iter().map(|(name, value)| literal(name, value))).collect()),
            ports: Some(ports.collect::<Vec<_>>()).filter(|ports| !ports.is_empty()),
            resources: settings.resources,
            volume_mounts: Some(mounts),
            ..Container::default()
        })
    }

    fn config_file(&self, key: &str, name: &str) -> Mounted {
        let volume = config_map_volume("alluxio-config", &format!("{}-{}", self.binding.name, config::FILES));
        let (volume, mut mount) = mounted(volume, &format!("{}/{name}", config::DIR), true);
        mount.sub_path = Some(key.into());
        (volume, mount)
    }

    /// `labels` join the app and the role in the selector.
    pub fn finish(self, labels: &[(&str, &str)]) -> Component {
        let spec = &self.model.spec;
        let settings = self.first.settings(&self.model.spec);
        let pull_secrets = [settings.image_pull_secrets, spec.image_pull_secrets.clone()]
            .into_iter()
            .find(|secrets| !secrets.is_empty());
        let pod = PodSpec {
            containers: self.containers,
            volumes: Some(self.volumes),
            host_network: self.first.is_on_host_network(spec).then_some(true),
            node_selector: Some(settings.node_selector).filter(|selector| !selector.is_empty()),
            image_pull_secrets: pull_secrets,
            automount_service_account_token: Some(false),
            ..PodSpec::default()
        };
        let labels = [("app", "alluxio"), ("role", self.first.container())].into_iter().chain(labels.iter().copied());
        let selector: BTreeMap<String, String> = labels.map(|(key, value)| (key.into(), value.into())).collect();
        let mut component = Component::new(self.first.field(), selector, pod);
        component.run_as = RunAs::Root;
        component.defers_restart = upgrade::is_in_progress(self.binding);
        component.add_metadata([spec.pod_metadata.clone(), settings.pod_metadata]);
        component.restart_on(&Config::new(self.model, self.binding).for_pod(self.first));
        if let Some(root) = self.model.root.as_ref().filter(|_| self.first != Process::Fuse) {
            root.annotate(&mut component, self.first, &self.model.sources, self.binding);
        }
        component
    }
}

fn is_at(mount: &VolumeMount, path: &str) -> bool {
    mount.mount_path.trim_end_matches('/') == path
}
