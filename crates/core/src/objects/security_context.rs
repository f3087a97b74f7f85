//! The security contexts of all containers that Forebay runs for a Dataset.

use k8s_openapi::api::core::v1::{Capabilities, PodSpec, SeccompProfile, SecurityContext};

/// The user of Forebay's own image.
pub const NOBODY: i64 = 65532;

/// A context with no capabilities and a read-only root file system. Unless `user` is root, it meets the `restricted`
/// Pod Security Standard. With no `group`, the container runtime chooses one.
pub fn restricted(user: i64, group: Option<i64>) -> SecurityContext {
    SecurityContext {
        run_as_user: Some(user),
        run_as_group: group,
        run_as_non_root: Some(user != 0),
        read_only_root_filesystem: Some(true),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..SecurityContext::default()
    }
}

/// The user of a component's containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunAs {
    /// The user that the image names.
    #[default]
    ImageUser,
    /// Root, set on each container but the init containers.
    Root,
    /// Root, set on the pod, so that injected containers inherit it.
    RootForPod,
}

impl RunAs {
    pub(crate) fn set_on(self, pod: &mut PodSpec) {
        match self {
            Self::ImageUser => {}
            Self::Root => {
                for container in &mut pod.containers {
                    let context = container.security_context.get_or_insert_default();
                    context.run_as_user = Some(0);
                    context.run_as_group = Some(0);
                }
            }
            Self::RootForPod => {
                let context = pod.security_context.get_or_insert_default();
                context.run_as_user = Some(0);
                context.run_as_group = Some(0);
            }
        }
    }
}
