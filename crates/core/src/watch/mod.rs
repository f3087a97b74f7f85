//! The operator's view of the cluster, and who to wake when it changes.

mod claimants;
mod cluster;
mod feed;
mod follows;
mod store;
mod stored;
mod wire;

use kube::api::ApiResource;

pub(crate) use cluster::Cluster;
pub(crate) use feed::explain;
pub(crate) use stored::{MANAGER, OWNER, ObjectId, Stored};
pub(crate) use wire::Wire;

/// A kind to keep in memory. Engines that name the same kind share one watch.
#[derive(Clone, Debug)]
pub struct Watch {
    pub(crate) resource: ApiResource,
    pub(crate) only_ours: bool,
}

impl Watch {
    /// The objects of kind `K` that Forebay made. A change wakes the runtime that it made them for.
    pub fn owned<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self { resource: ApiResource::erase::<K>(&()), only_ours: true }
    }

    /// All objects of kind `K`. A change wakes the runtimes that looked the object up.
    pub fn all<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self { only_ours: false, ..Self::owned::<K>() }
    }
}
