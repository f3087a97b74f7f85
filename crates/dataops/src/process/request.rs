//! Validates a DataProcess, and turns either form into a pod.

use std::path::{Component, Path};

use forebay_api::DataProcess;
use forebay_api::pod_spec::flatten_claim_sources;
use forebay_api::process::{MountedDataset, ScriptProcessor};
use forebay_controller::{Error, Kind, ObjectId, Result};
use k8s_openapi::api::core::v1::{PodSpec, VolumeMount};
use serde_json::{Value, from_value, json};

use crate::lifecycle::reserved;

pub(super) const DATASET_VOLUME: &str = "fluid-dataset-vol";
pub(super) const SCRIPT_VOLUME: &str = "script-cm-vol";
pub(super) const SCRIPT_DIR: &str = "/fluid-scripts";
pub(super) const SCRIPT_FILE: &str = "preprocess.sh";
const MAX_SCRIPT_BYTES: usize = 1_000_000;

/// A valid DataProcess.
pub(crate) struct Request {
    /// The user's pod, or that of the script, without the Dataset and the script's file.
    pub pod: PodSpec,
    /// The script's file.
    pub script: Option<String>,
    /// The Dataset's mount, for every container.
    pub mount: Option<VolumeMount>,
}

impl Request {
    pub fn new(process: &DataProcess) -> Result<Self> {
        let id = ObjectId::from_metadata(Kind::of::<DataProcess>(), &process.metadata);
        let refuse = |reason, problem: &str| Err(Error::stalled(reason, format!("{id}: spec.processor: {problem}")));
        let processor = process.spec.processor.clone().unwrap_or_default();
        let (field, pod, script) = match (processor.job, &processor.script) {
            (Some(_), Some(_)) => return refuse("MultipleProcessorSpecified", "it has a job and a script; remove one"),
            (None, Some(script)) => ("spec.processor.script", script_pod(&id, script)?, Some(script_file(script))),
            (job, None) => match job.and_then(|job| job.pod_spec) {
                Some(pod) => ("spec.processor.job.podSpec", flatten_claim_sources(pod), None),
                None => return refuse("ProcessorNotSpecified", "it has nothing to run; add script or job.podSpec"),
            },
        };
        let mut pod: PodSpec = from_value(pod).map_err(|error| Error::invalid(&id, field, error))?;
        if pod.containers.is_empty() {
            return Err(Error::invalid(&id, format!("{field}.containers"), "it is empty; add a container"));
        }
        let accounts =
            [Some(processor.service_account_name), pod.service_account_name.take(), pod.service_account.take()];
        pod.service_account_name = accounts.into_iter().flatten().find(|name| !name.is_empty());
        reserved::check_pod(&id, field, &pod)?;
        reserved::check_metadata(&id, "spec.processor.podMetadata", processor.pod_metadata.as_ref())?;

        let mount = process.spec.dataset.as_ref().map(|dataset| dataset_mount(&id, dataset)).transpose()?.flatten();
        let request = Self { pod, script, mount };
        request.require_no_conflict(&id, field)?;
        Ok(request)
    }

    fn require_no_conflict(&self, id: &ObjectId, field: &str) -> Result<()> {
        let dataset = self.mount.as_ref().map(|mount| (DATASET_VOLUME, mount.mount_path.as_str()));
        let script = self.script.as_ref().map(|_| (SCRIPT_VOLUME, SCRIPT_DIR));
        let containers = self.pod.init_containers.iter().flatten().chain(&self.pod.containers);
        let mounts = containers.flat_map(|container| container.volume_mounts.iter().flatten());
        let mut paths: Vec<&Path> = mounts.map(|mount| Path::new(&mount.mount_path)).collect();
        for (volume, path) in script.into_iter().chain(dataset) {
            if self.pod.volumes.iter().flatten().any(|own| own.name == volume) {
                return Err(Error::invalid(
                    id,
                    format!("{field}.volumes"),
                    format!("Forebay adds {volume}; rename yours"),
                ));
            }
            if paths.contains(&Path::new(path)) {
                let problem = format!("two volumes are mounted at {path}; change one, or spec.dataset.mountPath");
                return Err(Error::stalled("ConflictMountPath", format!("{id}: {field}: {problem}")));
            }
            paths.push(Path::new(path));
        }
        Ok(())
    }
}

fn dataset_mount(id: &ObjectId, dataset: &MountedDataset) -> Result<Option<VolumeMount>> {
    let MountedDataset { mount_path, sub_path, .. } = dataset;
    if mount_path.is_empty() {
        return Ok(None);
    }
    let has_parent_dir = |path: &str| Path::new(path).components().any(|part| part == Component::ParentDir);
    if !mount_path.starts_with('/') || Path::new(mount_path).parent().is_none() || has_parent_dir(mount_path) {
        return Err(Error::invalid(id, "spec.dataset.mountPath", "write an absolute path without '..', such as /data"));
    }
    if has_parent_dir(sub_path) {
        return Err(Error::invalid(id, "spec.dataset.subPath", "write a path in the Dataset, without '..'"));
    }
    Ok(Some(VolumeMount {
        name: DATASET_VOLUME.into(),
        mount_path: mount_path.clone(),
        sub_path: Some(sub_path.trim_start_matches('/').to_owned()).filter(|path| !path.is_empty()),
        mount_propagation: Some("HostToContainer".into()),
        ..VolumeMount::default()
    }))
}

fn script_pod(id: &ObjectId, script: &ScriptProcessor) -> Result<Value> {
    let invalid =
        |field: &str, problem: &str| Err(Error::invalid(id, format!("spec.processor.script.{field}"), problem));
    if script.source.trim().is_empty() {
        return invalid("source", "it is empty; write the script");
    }
    if script.source.len() > MAX_SCRIPT_BYTES {
        return invalid("source", "it does not fit in a ConfigMap; put it in the image");
    }
    let has_tag = script.image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let image = match (script.image.as_str(), script.image_tag.as_str()) {
        ("", _) => return invalid("image", "it is empty; name an image that has the script's interpreter"),
        (image, "") => image.to_owned(),
        _ if has_tag => return invalid("imageTag", "the image has a tag or a digest already; remove one"),
        (image, tag) => format!("{image}:{tag}"),
    };
    let list = |values: &[Value]| (!values.is_empty()).then(|| values.to_vec());
    Ok(json!({
        "restartPolicy": script.restart_policy,
        "enableServiceLinks": false,
        "volumes": list(&script.volumes),
        "containers": [{
            "name": "script-processor",
            "image": image,
            "imagePullPolicy": Some(&script.image_pull_policy).filter(|policy| !policy.is_empty()),
            "command": Some(&script.command).filter(|command| !command.is_empty()),
            "args": [format!("{SCRIPT_DIR}/{SCRIPT_FILE}")],
            "env": list(&script.env),
            "volumeMounts": list(&script.volume_mounts),
            "resources": script.resources,
        }],
    }))
}

/// With no command the image's entrypoint gets the file, and with no entrypoint the file itself is executed.
fn script_file(script: &ScriptProcessor) -> String {
    let needs_interpreter = script.command.is_empty() && !script.source.starts_with("#!");
    format!("{}{}", if needs_interpreter { "#!/bin/sh\n" } else { "" }, script.source)
}
