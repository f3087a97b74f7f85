//! What an engine asks to have watched.

use kube::api::{ApiResource, DynamicObject};
use serde_json::Value;

use super::cached_object::CachedObject;
use crate::object_id::Kind;

/// A kind to keep in the cache. Engines that name the same kind share one watch, with the options of them all.
#[derive(Clone, Debug)]
pub struct Watch {
    pub(crate) kind: Kind,
    pub(crate) resource: ApiResource,
    pub(crate) is_owned_only: bool,
    pub(crate) verifies_reads: bool,
    pub(crate) is_optional: bool,
    keeps_manual_edits: bool,
    pub(crate) transform: Option<fn(Value) -> Value>,
    pub(crate) is_irrelevant: Option<fn(&CachedObject, &CachedObject) -> bool>,
}

impl Watch {
    /// The objects of kind `K` that Forebay created. A change requeues the object that they were created for.
    pub fn owned<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self {
            kind: Kind::of::<K>(),
            resource: ApiResource::erase::<K>(&()),
            is_owned_only: true,
            verifies_reads: false,
            is_optional: false,
            keeps_manual_edits: false,
            transform: None,
            is_irrelevant: None,
        }
    }

    /// All objects of kind `K`. A change requeues the objects that track the changed one.
    pub fn all<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self { is_owned_only: false, ..Self::owned::<K>() }.verifying_reads()
    }

    /// Re-reads cached objects before a write that depends on them, in case the watch is stale. [`Self::all`] does.
    #[must_use]
    pub fn verifying_reads(self) -> Self {
        Self { verifies_reads: true, ..self }
    }

    /// Lets the operator start without this kind's CRD. It has no objects until that is installed.
    #[must_use]
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Keeps fields that someone added with kubectl. By default the next apply removes them.
    #[must_use]
    pub fn keeping_manual_edits(self) -> Self {
        Self { keeps_manual_edits: true, ..self }
    }

    /// Caches only what `transform` returns of all but the metadata. Such objects can be created, but not updated.
    #[must_use]
    pub fn transforming(self, transform: fn(Value) -> Value) -> Self {
        Self { transform: Some(transform), ..self }
    }

    /// Requeues nothing for an update for which `is_irrelevant(before, after)` holds.
    #[must_use]
    pub fn ignoring(self, is_irrelevant: fn(&CachedObject, &CachedObject) -> bool) -> Self {
        Self { is_irrelevant: Some(is_irrelevant), ..self }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.is_owned_only &= other.is_owned_only;
        self.verifies_reads |= other.verifies_reads;
        self.is_optional |= other.is_optional;
        self.keeps_manual_edits |= other.keeps_manual_edits;
        self.transform = self.transform.or(other.transform);
        self.is_irrelevant = self.is_irrelevant.or(other.is_irrelevant);
    }

    pub(crate) fn to_cached(&self, mut object: DynamicObject) -> CachedObject {
        if let Some(transform) = self.transform {
            object.data = transform(object.data);
        }
        let mut cached = CachedObject::new(self.kind.clone(), object);
        cached.has_manual_edits &= !self.keeps_manual_edits;
        cached
    }
}
