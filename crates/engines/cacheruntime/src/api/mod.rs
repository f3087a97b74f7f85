//! The CacheRuntime and CacheRuntimeClass resources.
//!
//! Kubernetes' own types are held as JSON. The CRDs have their schemas.

mod class;
mod runtime;

pub(crate) use class::ClassKind;
pub use class::{
    CacheRuntimeClass, ClassConfigMap, ComponentDefinition, ComponentService, ConfigMapMount, DataOperationSpec,
    Dependencies, ExecutionEntries, ExecutionEntry, ExtraMounts, ExtraResources, Headless, OperationName, SecretMount,
    Template, Topology,
};
pub use runtime::{
    CacheRuntime, CacheRuntimeSpec, CacheRuntimeStatus, ClientCleanPolicy, ClientSpec, EmptyDir, HostPath, MasterSpec,
    PodSettings, ProcessMemory, StoreLevel, TieredStore, WorkerSpec,
};
