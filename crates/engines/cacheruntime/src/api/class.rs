//! The CacheRuntimeClass resource. Its fields are at the top level, and it has no status.

use std::collections::BTreeMap;

use forebay_api::SharedRules;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

forebay_api::api_structs! {
    /// Describes a cache engine that CacheRuntimes in any namespace can run.
    #[derive(kube::CustomResource)]
    // `ClassKind` names the kind and derives the schema. It has a `spec`, so no object is parsed as one.
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "CacheRuntimeClass", root = "ClassKind",
        plural = "cacheruntimeclasses", category = "fluid",
        printcolumn = r#"{"name": "File System", "type": "string", "jsonPath": ".fileSystemType"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    )]
    pub struct CacheRuntimeClass {
        /// A name for the engine's file system. It is only shown: readers wait for a mount of any type.
        #[serde_with(skip_apply)]
        pub file_system_type: String,
        /// The engine's components. Any may be left out.
        pub topology: Option<Topology>,
        /// Objects that each runtime gets its own copy of.
        pub extra_resources: Option<ExtraResources>,
        /// The containers of data operations. Only DataLoad is used.
        pub data_operation_specs: Vec<DataOperationSpec>,
    }

    /// An engine's components.
    pub struct Topology {
        /// A StatefulSet that starts first.
        pub master: Option<ComponentDefinition>,
        /// A StatefulSet that starts once the masters are ready, on the nodes that the Dataset allows.
        pub worker: Option<ComponentDefinition>,
        /// A pod on each node that has readers, which mounts at $FLUID_RUNTIME_MOUNT_PATH. With none, there is no PVC.
        pub client: Option<ComponentDefinition>,
    }

    /// One component of an engine.
    pub struct ComponentDefinition {
        /// Its pods. A runtime's settings go to the first container.
        pub template: Option<Template>,
        /// Defaults for its options in runtime.json.
        pub options: BTreeMap<String, String>,
        /// Its Service.
        pub service: Option<ComponentService>,
        /// The files that its pods get.
        pub dependencies: Option<Dependencies>,
        /// Commands that the operator runs in its first container.
        pub execution_entries: Option<ExecutionEntries>,
    }

    /// A pod template.
    pub struct Template {
        /// The pods' labels and annotations.
        #[schemars(with = "Option<ObjectMeta>")]
        pub metadata: Option<Value>,
        /// The pod.
        #[schemars(schema_with = "forebay_api::pod_spec::schema")]
        pub spec: Option<Value>,
    }

    /// A component's Service.
    pub struct ComponentService {
        /// Write {} for the headless Service svc-NAME-COMPONENT.
        pub headless: Option<Headless>,
    }

    /// A headless Service of all pods, ready or not.
    pub struct Headless {}

    /// The files that a component's pods get.
    pub struct Dependencies {
        /// The Dataset's Secrets. If unset, masters and workers get them, and clients do not.
        pub secret_mount: Option<SecretMount>,
        /// The class's own ConfigMaps.
        pub extra_resources: Option<ExtraMounts>,
    }

    /// Whether pods get the Dataset's Secrets.
    pub struct SecretMount {
        /// Mounts each in /etc/fluid/secrets.
        pub enabled: bool,
    }

    /// Mounts of the class's extraResources.
    pub struct ExtraMounts {
        /// For the first container and the first init container.
        pub config_maps: Vec<ConfigMapMount>,
    }

    /// A mount of one of the class's ConfigMaps.
    pub struct ConfigMapMount {
        /// Its name in extraResources.
        pub name: String,
        /// The absolute path in the container.
        pub mount_path: String,
    }

    /// Commands that print JSON.
    pub struct ExecutionEntries {
        /// Of the master: mounts the sources in runtime.json, and prints {"mounted": [PATH, ...]}.
        #[serde(rename = "mountUFS")]
        pub mount_ufs: Option<ExecutionEntry>,
        /// Of the master, or else the worker: prints the strings cached, cacheCapacity, cachedPercentage and cacheHitRatio.
        pub report_summary: Option<ExecutionEntry>,
    }

    /// A command.
    pub struct ExecutionEntry {
        /// The program and its arguments.
        #[serde_with(skip_apply)]
        pub command: Vec<String>,
        /// How many seconds it may take; at least 20.
        pub timeout: Option<i32>,
    }

    /// Objects that each runtime gets its own copy of.
    pub struct ExtraResources {
        /// Each becomes RUNTIME-class-NAME, and the templates' references to it follow.
        pub config_maps: Vec<ClassConfigMap>,
    }

    /// A ConfigMap.
    pub struct ClassConfigMap {
        /// The name by which the components refer to it.
        pub name: String,
        /// Its files.
        pub data: BTreeMap<String, String>,
    }

    /// The container of a data operation.
    pub struct DataOperationSpec {
        /// The kind of operation.
        pub name: OperationName,
        /// The image; the workers' if empty.
        pub image: String,
        /// The container's command.
        pub command: Vec<String>,
        /// The command's arguments.
        pub args: Vec<String>,
        /// What joins the targets in $FLUID_DATALOAD_DATA_PATH; a colon if empty. No path can hold a line break.
        pub path_separator: String,
    }
}

/// A kind of data operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OperationName {
    #[default]
    DataLoad,
    DataBackup,
    DataMigrate,
    DataProcess,
}

impl CacheRuntimeClass {
    /// The CRD, ready to install.
    pub fn definition() -> CustomResourceDefinition {
        let mut crd = forebay_api::installable(ClassKind::crd(), SharedRules::None);
        for version in &mut crd.spec.versions {
            let Some(schema) = &mut version.schema else { continue };
            schema.open_api_v3_schema =
                schema.open_api_v3_schema.take().and_then(|root| root.properties?.remove("spec"));
        }
        crd
    }

    pub(crate) fn config_maps(&self) -> &[ClassConfigMap] {
        self.extra_resources.as_ref().map_or(&[], |extra| &extra.config_maps)
    }
}

impl ComponentDefinition {
    pub(crate) fn config_map_mounts(&self) -> &[ConfigMapMount] {
        let extra = self.dependencies.as_ref().and_then(|dependencies| dependencies.extra_resources.as_ref());
        extra.map_or(&[], |extra| &extra.config_maps)
    }

    pub(crate) fn mount_entry(&self) -> Option<&ExecutionEntry> {
        self.execution_entries.as_ref()?.mount_ufs.as_ref()
    }

    pub(crate) fn summary_entry(&self) -> Option<&ExecutionEntry> {
        self.execution_entries.as_ref()?.report_summary.as_ref()
    }
}
