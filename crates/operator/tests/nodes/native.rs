//! The native engine, against the cluster's S3 server.

mod credentials;
mod edits;
mod load;
mod reading;
mod servers;
mod sharing;
mod sources;
mod status;
mod writing;

use anyhow::{Result, ensure};
use forebay_testkit::eventually;
use serde_json::Value;

use crate::scene::Scene;

const MIB: usize = 1 << 20;

fn scene(name: &str) -> Result<Option<Scene>> {
    Scene::for_profile("native", name)
}

fn condition<'a>(status: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

impl Scene {
    /// Waits until the Dataset's status is of its current spec and passes `check`, and returns it.
    fn await_status(&self, check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually("the Dataset's status", || {
            let mut dataset = self.kubectl.get(&["dataset/data"])?;
            let status = dataset["status"].take();
            ensure!(
                status["observedGeneration"] == dataset["metadata"]["generation"] && check(&status),
                "it is {status}"
            );
            Ok(status)
        })
    }

    /// What the FUSE pod says of itself.
    fn report(&self) -> Result<Value> {
        let report = self.kubectl.run(&["exec", "daemonset/data-fuse", "--", "forebay-fs", "report"])?;
        Ok(serde_json::from_str(&report)?)
    }
}
