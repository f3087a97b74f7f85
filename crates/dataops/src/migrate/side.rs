//! What the copier and its pod need in order to reach one side.

use std::collections::BTreeMap;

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
    /// Each name under which its files are known: in a PVC, and in the stores behind that.
    pub addresses: Vec<Address>,
}

/// A file or directory in a PVC or a store.
#[derive(Debug)]
pub(super) struct Address {
    /// Two servers may have buckets of one name.
    server: Option<String>,
    /// Without a slash at the end.
    url: String,
}

impl Address {
    /// `path` is absolute.
    pub fn in_pvc(namespace: &str, name: &str, path: &str) -> Self {
        Self::in_store(&format!("pvc://{namespace}/{name}"), path.trim_start_matches('/'), &BTreeMap::new())
    }

    /// `path` is relative to `url`, and `options` are those of its mount.
    pub fn in_store(url: &str, path: &str, options: &BTreeMap<String, String>) -> Self {
        let server = options.iter().find(|(name, _)| name.ends_with("endpoint") || *name == "metaurl");
        let server = server.map(|(_, server)| server.split_once("://").map_or(server.as_str(), |(_, host)| host));
        let url = format!("{}/{path}", url.strip_suffix('/').unwrap_or(url));
        Self { server: server.map(|host| host.trim_end_matches('/').into()), url: url.trim_end_matches('/').into() }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.server == other.server && within(&self.url, &other.url).or(within(&other.url, &self.url)).is_some()
    }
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
            addresses: Vec::new(),
        }
    }

    /// `path` is absolute.
    pub fn on_pvc(name: &str, path: &str, is_destination: bool) -> Self {
        let volume = if is_destination { "/to" } else { "/from" };
        let endpoint = Endpoint::Directory { volume: volume.into(), path: path.trim_start_matches('/').into() };
        Self { pvc: Some(name.into()), ..Self::new(endpoint) }
    }

    /// Whether one side is inside the other. The copier cannot see that through two volumes, or a volume and a store.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.addresses.iter().any(|own| other.addresses.iter().any(|address| own.overlaps(address)))
    }
}

/// `path` relative to `directory`, if it is that or beneath it.
pub(super) fn within<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
