//! A volume's attributes, checked before the plugin acts on them as root.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use forebay_api::names::{attribute, mount_root_of, visited_label};
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::checkpoint::CheckpointEntry;

pub const FUSE_LABEL_PREFIX: &str = "fluid.io/f-";

/// A runtime's FUSE mount on this node, which all pods of its Dataset share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fuse {
    pub namespace: String,
    pub runtime: String,
    pub path: PathBuf,
    /// The node label that starts the FUSE pod.
    pub label: String,
}

impl Fuse {
    /// The mount root that the path is under.
    pub fn root(&self) -> &Path {
        mount_root_of(&self.path).unwrap_or(&self.path)
    }

    pub fn visited_label(&self) -> String {
        visited_label(&self.label)
    }

    /// What the runtime's own PersistentVolume can be called: after the Dataset, or else after its UID.
    pub fn volume_names(&self) -> [String; 2] {
        [format!("{}-{}", self.namespace, self.runtime), self.label.replacen(FUSE_LABEL_PREFIX, "", 1)]
    }
}

impl CheckpointEntry for Fuse {
    fn path(&self) -> &Path {
        &self.path
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    /// The volume's handle: its PersistentVolume's name, or that of another with the same FUSE mount.
    pub id: String,
    pub fuse: Fuse,
    pub mount_type: String,
    /// Relative, and empty for the whole mount.
    pub sub_path: PathBuf,
    pub wants_link: bool,
    pub skip_mount_check: bool,
}

impl Volume {
    pub fn parse(id: &str, attributes: &BTreeMap<String, String>, mount_root: &Path) -> Result<Self, Status> {
        let id = required("volume_id", id)?;
        let get = |key| attributes.get(key).map_or("", String::as_str);
        let reject = |key, rule: &str| {
            let value = get(key);
            Status::invalid_argument(format!(
                "PersistentVolume {id}: spec.csi.volumeAttributes[{key}] is {value:?}, but must {rule}"
            ))
        };
        let name = |key| match get(key) {
            name if is_label_name(name) => Ok(name.to_owned()),
            _ => Err(reject(key, "be a Kubernetes name")),
        };
        let namespace = name(attribute::RUNTIME_NAMESPACE)?;
        let runtime = name(attribute::RUNTIME_NAME)?;

        // Cleaning up unmounts all beneath this path, so it must hold no other runtime's mount.
        let path = beneath(mount_root, get(attribute::PATH)).filter(|path| {
            let parts: Vec<_> = path.iter().skip(mount_root.iter().count()).collect();
            matches!(parts[..], [_, first, second, _] if *first == *namespace && *second == *runtime)
        });
        let path = path.ok_or_else(|| {
            let root = mount_root.display();
            reject(attribute::PATH, &format!("be {root}/<engine>/{namespace}/{runtime}/<folder>"))
        })?;

        let label = get(attribute::FUSE_LABEL);
        let label_name = label.split_once('/').map_or("", |(_, name)| name);
        if !label.starts_with(FUSE_LABEL_PREFIX) || !is_label_name(label_name) {
            let rule = format!("be a label key that starts with {FUSE_LABEL_PREFIX}");
            return Err(reject(attribute::FUSE_LABEL, &rule));
        }

        let sub_path = descending(Path::new(get(attribute::SUB_PATH)))
            .ok_or_else(|| reject(attribute::SUB_PATH, "not contain \"..\""))?;
        let wants_link = match get(attribute::PUBLISH_METHOD) {
            "symlink" => true,
            "" | "bindMount" => false,
            _ => return Err(reject(attribute::PUBLISH_METHOD, "be symlink or bindMount")),
        };
        let skip_mount_check = skips_mount_check(get(attribute::SKIP_MOUNT_CHECK)).ok_or_else(|| {
            let rule = "list only All, None, MountPod or Sidecar";
            reject(attribute::SKIP_MOUNT_CHECK, rule)
        })?;

        Ok(Self {
            id: id.to_owned(),
            fuse: Fuse { namespace, runtime, path, label: label.to_owned() },
            mount_type: get(attribute::MOUNT_TYPE).to_owned(),
            sub_path,
            wants_link,
            skip_mount_check,
        })
    }
}

/// The value of a request's field that must be set.
pub fn required<'a>(field: &str, value: &'a str) -> Result<&'a str, Status> {
    if value.is_empty() {
        return Err(Status::invalid_argument(format!("{field} must be set")));
    }
    Ok(value)
}

/// `path` in its plain form, if it is below `root` and never steps up.
pub fn beneath(root: &Path, path: &str) -> Option<PathBuf> {
    let relative = descending(Path::new(path).strip_prefix(root).ok()?)?;
    (!relative.as_os_str().is_empty()).then(|| root.join(relative))
}

fn descending(path: &Path) -> Option<PathBuf> {
    path.components()
        .filter(|part| !matches!(part, Component::RootDir | Component::CurDir))
        .map(|part| matches!(part, Component::Normal(_)).then_some(part))
        .collect()
}

pub fn is_label_name(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|letter| plain(letter) || "-_.".contains(letter))
}

fn skips_mount_check(targets: &str) -> Option<bool> {
    targets.split(',').try_fold(false, |skips, target| match target {
        "All" | "MountPod" => Some(true),
        "" | "None" | "Sidecar" => Some(skips),
        _ => None,
    })
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const LABEL: &str = "fluid.io/f-lab-pics";

    pub fn attributes(mount_root: &Path) -> BTreeMap<String, String> {
        let path = mount_root.join("thin/lab/pics/thin-fuse");
        [
            (attribute::PATH, path.to_str().unwrap()),
            (attribute::MOUNT_TYPE, "rclone"),
            (attribute::RUNTIME_NAMESPACE, "lab"),
            (attribute::RUNTIME_NAME, "pics"),
            (attribute::FUSE_LABEL, LABEL),
        ]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
    }

    pub fn parse_with(key: &str, value: &str) -> Result<Volume, Status> {
        let root = Path::new("/runtime-mnt");
        let mut attributes = attributes(root);
        attributes.insert(key.into(), value.into());
        Volume::parse("lab-pics", &attributes, root)
    }

    #[test]
    fn refuses_a_bad_attribute_by_name() {
        for (key, value) in [
            (attribute::PATH, ""),
            (attribute::PATH, "/etc/thin/lab/pics/thin-fuse"),
            (attribute::PATH, "/runtime-mnt-2/thin/lab/pics/thin-fuse"),
            (attribute::PATH, "/runtime-mnt/../lab/pics/thin-fuse"),
            (attribute::PATH, "/runtime-mnt/thin/lab/pics/.."),
            (attribute::PATH, "/runtime-mnt/thin"),
            (attribute::PATH, "/runtime-mnt/thin/other/pics/thin-fuse"),
            (attribute::FUSE_LABEL, ""),
            (attribute::FUSE_LABEL, "node-role.kubernetes.io/control-plane"),
            (attribute::FUSE_LABEL, "fluid.io/s-lab-pics"),
            (attribute::FUSE_LABEL, "fluid.io/f-a/b"),
            (attribute::RUNTIME_NAME, "pics,role=other"),
            (attribute::RUNTIME_NAMESPACE, ""),
            (attribute::SUB_PATH, "a/../../b"),
            (attribute::PUBLISH_METHOD, "copy"),
            (attribute::SKIP_MOUNT_CHECK, "true"),
        ] {
            let rejection = parse_with(key, value).unwrap_err();
            assert_eq!(rejection.code(), tonic::Code::InvalidArgument);
            let expected = format!("lab-pics: spec.csi.volumeAttributes[{key}] is {value:?}");
            assert!(rejection.message().contains(&expected), "{rejection}");
        }
    }

    #[test]
    fn a_sub_path_is_relative_to_the_mount() {
        for (given, expected) in [("/a//b/", "a/b"), ("./a..b", "a..b"), ("/", "")] {
            let volume = parse_with(attribute::SUB_PATH, given).unwrap();
            assert_eq!(volume.sub_path.to_str(), Some(expected));
        }
    }

    #[test]
    fn only_all_and_mount_pod_skip_the_check() {
        for (targets, skips) in [("All", true), ("MountPod,Sidecar", true), ("Sidecar", false), ("None", false)] {
            let volume = parse_with(attribute::SKIP_MOUNT_CHECK, targets).unwrap();
            assert_eq!(volume.skip_mount_check, skips, "{targets}");
        }
    }
}
