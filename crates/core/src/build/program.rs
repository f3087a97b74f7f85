//! Copies Forebay's own program into a pod that runs an engine's image.

use std::fmt::Debug;

use forebay_controller::Result;
use forebay_loader::portable;
use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements, Volume, VolumeMount};
use serde_json::{from_value, json};

use crate::objects::pod_spec::mounted;
use crate::objects::security_context::{NOBODY, restricted};

const FOLDER: &str = "/forebay";
const NAME: &str = "copy-forebay";

/// What a pod needs for [`Program::command`] to work in any image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Program {
    /// The init container that makes the copy.
    pub copier: Container,
    /// The volume with the copy, and its mount for the containers that run it.
    pub files: (Volume, VolumeMount),
}

impl Program {
    /// `image` is Forebay's own. With the main container's `resources`, the pod keeps its size and QoS class.
    pub fn new(image: &str, resources: Option<ResourceRequirements>) -> Result<Self> {
        let volume: Volume = from_value(json!({"name": "forebay", "emptyDir": {}}))?;
        let copier = from_value(json!({
            "name": NAME,
            "image": image,
            "command": ["forebay", "loader", "copy", FOLDER],
            "resources": resources,
            "volumeMounts": [mounted(volume.clone(), FOLDER, false).1],
            "securityContext": restricted(NOBODY, None),
        }))?;
        Ok(Self { copier, files: mounted(volume, FOLDER, true) })
    }

    /// The command that runs the copy with these arguments.
    pub fn command(args: &[&str]) -> Vec<String> {
        portable::command(FOLDER).into_iter().chain(args.iter().map(|arg| (*arg).into())).collect()
    }

    /// Forebay's image, if `pod` copies the program from it.
    pub fn image_in(pod: &PodSpec) -> Option<String> {
        pod.init_containers.iter().flatten().find(|container| container.name == NAME)?.image.clone()
    }
}
