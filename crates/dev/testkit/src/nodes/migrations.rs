//! Runs DataMigrates, and waits for operations of any kind.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::loads::apply;
use crate::{Kubectl, Wait};

const WAIT: Wait = Wait::seconds(300);

pub fn in_dataset(name: &str, path: &str) -> Value {
    json!({"dataset": {"name": name, "path": path}})
}

/// Returns the reason and message of its end. `rest` has the other fields of the spec.
pub fn migrate(kubectl: &Kubectl, name: &str, from: Value, to: Value, mut rest: Value) -> Result<String> {
    rest["from"] = from;
    rest["to"] = to;
    apply(kubectl, "DataMigrate", name, rest)?;
    ended(kubectl, &format!("datamigrate/{name}"))
}

/// Waits for the end of `KIND/NAME`, and returns its reason and message.
pub fn ended(kubectl: &Kubectl, operation: &str) -> Result<String> {
    WAIT.until(&format!("the end of {operation}"), || {
        let status = kubectl.get(&[operation])?["status"].take();
        ensure!(status["phase"] == "Complete" || status["phase"] == "Failed", "it is {status}");
        let text = |field: &str| status["conditions"][0][field].as_str().context("no condition");
        Ok(format!("{}: {}", text("reason")?, text("message")?))
    })
}
