//! What the reconciler needs to know about the resource that an engine serves.

use forebay_api::dataset::{self, DatasetStatus};
use forebay_api::status::RuntimeStatus;
use forebay_api::{Condition, Dataset};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A custom resource with a status, namespaced or not.
///
/// It must deserialize from an empty spec, so that an object whose spec cannot be read can still
/// be reported on and deleted.
pub trait RuntimeInterface:
    kube::Resource<DynamicType = ()> + Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// The type of `status`.
    type Status: ObservedStatus;

    /// Holds the object until [`crate::Engine::cleanup`] has succeeded. `None` if there is nothing to clean.
    const FINALIZER: Option<&'static str>;

    /// The status, if one was ever written.
    fn status(&self) -> Option<&Self::Status>;

    /// The status, made empty if there is none.
    fn status_mut(&mut self) -> &mut Self::Status;
}

/// A status with `observedGeneration` and a `Ready` condition.
pub trait ObservedStatus: Clone + Default + PartialEq + Serialize + Send + Sync + 'static {
    /// All conditions.
    fn conditions(&self) -> &[Condition];

    /// Records the outcome of a pass over this generation. The same outcome again must change nothing.
    fn observe(&mut self, generation: Option<i64>, ready: Condition);
}

impl ObservedStatus for RuntimeStatus {
    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn observe(&mut self, generation: Option<i64>, ready: Condition) {
        self.observed_generation = generation;
        ready.set_in(&mut self.conditions);
    }
}

impl ObservedStatus for DatasetStatus {
    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn observe(&mut self, generation: Option<i64>, ready: Condition) {
        self.observed_generation = generation;
        self.set_condition(ready);
    }
}

impl RuntimeInterface for Dataset {
    type Status = DatasetStatus;

    const FINALIZER: Option<&'static str> = Some(dataset::FINALIZER);

    fn status(&self) -> Option<&DatasetStatus> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut DatasetStatus {
        self.status.get_or_insert_default()
    }
}

/// Implements [`RuntimeInterface`] for a resource whose status is a `RuntimeStatus`, given its finalizer.
#[macro_export]
macro_rules! cache_runtime {
    ($runtime:ty, $finalizer:literal) => {
        impl $crate::RuntimeInterface for $runtime {
            type Status = ::forebay_api::status::RuntimeStatus;

            const FINALIZER: Option<&'static str> = Some($finalizer);

            fn status(&self) -> Option<&Self::Status> {
                self.status.as_ref()
            }

            fn status_mut(&mut self) -> &mut Self::Status {
                self.status.get_or_insert_default()
            }
        }
    };
}
