//! The native engine, against the cluster's S3 server.

mod clients;
mod credentials;
mod edits;
mod handover;
mod holders;
mod load;
mod migrate;
mod pipeline;
mod reading;
mod servers;
mod sharing;
mod sources;
mod status;
mod unprivileged;
mod writing;

use anyhow::Result;
use forebay_testkit::nodes::scene::Scene;
use serde_json::Value;

const MIB: usize = 1 << 20;

fn scene(name: &str) -> Result<Option<Scene>> {
    Scene::for_profile("native", name)
}

fn condition<'a>(status: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}
