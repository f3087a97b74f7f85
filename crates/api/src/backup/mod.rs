//! The DataBackup resource: a copy of the metadata that a Dataset's master holds.

mod location;

pub use self::location::{Location, archive_name, summary_name};
use crate::operation::{DatasetRef, OperationStatus, Policy, RunAfter, operation_resource};
use crate::spec::User;

/// The finalizer that keeps a DataBackup until its Dataset no longer lists it.
pub const FINALIZER: &str = "fluid-databackup-controller-finalizer";

crate::api_structs! {
    /// Whose metadata to save, where, and when.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "DataBackup", namespaced,
        status = "OperationStatus", shortname = "backup", category = "fluid",
        derive = "Default", derive = "PartialEq",
        doc = "Saves a Dataset's metadata, so that a new Dataset need not list its sources again.",
        printcolumn = r#"{"name": "Dataset", "type": "string", "jsonPath": ".spec.dataset"}"#,
        printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
        printcolumn = r#"{"name": "Path", "type": "string", "jsonPath": ".status.infos.BackupLocationPath"}"#,
        printcolumn = r#"{"name": "NodeName", "type": "string", "jsonPath": ".status.infos.BackupLocationNodeName"}"#,
        printcolumn = r#"{"name": "Duration", "type": "string", "jsonPath": ".status.duration"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
        printcolumn = r#"{"name": "Message", "type": "string", "priority": 10, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#,
    )]
    pub struct DataBackupSpec {
        /// The name of a Dataset in this namespace.
        pub dataset: String,
        /// The directory to write to: pvc://NAME/PATH, or local:///PATH on a node.
        pub backup_path: String,
        /// The owner of the backup's files; the runtime's runAs if unset, or else root.
        pub run_as: Option<User>,
        /// Once, or Cron to run on a schedule. OnEvent is not supported.
        #[serde(default)]
        pub policy: Policy,
        /// When a Cron backup runs, written as for a CronJob.
        pub schedule: String,
        /// Another data operation that must complete first. If that one fails, so does this.
        pub run_after: Option<RunAfter>,
        /// Deletes a Once backup this many seconds after it has completed or failed.
        pub ttl_seconds_after_finished: Option<i32>,
    }
}

crate::managed_resource!(DataBackup, OperationStatus, Some(FINALIZER));
operation_resource!(DataBackup);

impl DataBackup {
    fn target_dataset(&self) -> DatasetRef<'_> {
        DatasetRef { field: "spec.dataset", namespace: "", name: &self.spec.dataset }
    }
}
