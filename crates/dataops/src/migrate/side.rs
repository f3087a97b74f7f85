//! What the copier and its pod need in order to reach one side.

use std::collections::BTreeMap;

use forebay_controller::ObjectId;
use forebay_fs_api::copy::Endpoint;
use k8s_openapi::api::core::v1::LocalObjectReference;

pub(super) struct Side {
    pub endpoint: Endpoint,
    /// The PVC that an [`Endpoint::Directory`] is on.
    pub pvc: Option<String>,
    /// The name and key of each Secret that an [`Endpoint::Store`] reads.
    pub secrets: Vec<(String, String)>,
    /// The labels that a node needs.
    pub node_selector: BTreeMap<String, String>,
    pub image_pull_secrets: Vec<LocalObjectReference>,
    /// The user and group that its files ask for.
    pub user: Option<(u32, u32)>,
    /// A Dataset's engine, as labels name it.
    pub engine: Option<&'static str>,
    /// The Dataset that has the files, which is never a reference, and their path in it.
    pub origin: Option<(ObjectId, String)>,
}

impl Side {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            pvc: None,
            secrets: Vec::new(),
            node_selector: BTreeMap::new(),
            image_pull_secrets: Vec::new(),
            user: None,
            engine: None,
            origin: None,
        }
    }

    /// `path` is absolute.
    pub fn on_pvc(name: &str, path: &str, is_destination: bool) -> Self {
        let volume = if is_destination { "/to" } else { "/from" };
        let endpoint = Endpoint::Directory { volume: volume.into(), path: path.trim_start_matches('/').into() };
        Self { pvc: Some(name.into()), ..Self::new(endpoint) }
    }

    /// Whether one side is inside the other in a way that the copier cannot see: through a PVC and in its bucket.
    pub fn hides_overlap_with(&self, other: &Self) -> bool {
        let Some(((one, path), (another, other_path))) = self.origin.as_ref().zip(other.origin.as_ref()) else {
            return false;
        };
        let is_nested = within(path, other_path).or(within(other_path, path)).is_some();
        one == another && is_nested && self.pvc.is_some() != other.pvc.is_some()
    }
}

/// `path` relative to `directory`, if it is that or beneath it.
pub(super) fn within<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
