//! What several unit tests share.

use forebay_api::status::RuntimeStatus;
use forebay_api::{Dataset, Naming};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::RuntimeInterface;
use crate::cache::{Binding, Settings};

#[derive(kube::CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(group = "test.example", version = "v1", kind = "TestRuntime", namespaced)]
#[kube(status = "RuntimeStatus", derive = "Default", schema = "disabled")]
pub struct TestSpec {}

impl RuntimeInterface for TestRuntime {
    type Status = RuntimeStatus;

    const FINALIZER: Option<&'static str> = None;

    fn status(&self) -> Option<&RuntimeStatus> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut RuntimeStatus {
        self.status.get_or_insert_default()
    }
}

/// Binds Dataset `lab/pics` with this spec.
pub fn binding(spec: Value) -> crate::Result<Binding> {
    let dataset = json!({"metadata": {"namespace": "lab", "name": "pics", "uid": "u-1"}, "spec": spec});
    let dataset: Dataset = serde_json::from_value(dataset).unwrap();
    Binding::new(dataset, Naming::Name, &Settings::default())
}
