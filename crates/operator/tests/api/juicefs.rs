//! JuiceFS on a real API server. With no workers it binds without any pod.

use anyhow::Result;
use serde_json::{Value, json};

use crate::sharing::reference;
use crate::world::{Lab, in_lab, object};

pub fn volume() -> Value {
    json!({"mounts": [{"name": "vol", "mountPoint": "juicefs:///", "options": {"metaurl": "redis://db/1"}}]})
}

pub fn bound(lab: &Lab, name: &str) -> Result<Value> {
    lab.apply(object("Dataset", name, volume()))?;
    lab.apply(object("JuiceFSRuntime", name, json!({})))?;
    lab.ready(&format!("dataset/{name}"))
}

#[test]
fn in_a_long_namespace_it_binds_is_shared_and_takes_a_cron_load() -> Result<()> {
    in_lab(&"j".repeat(62), |lab| {
        bound(lab, "pics")?;
        lab.apply(object("Dataset", "view", reference(&format!("{}/pics", lab.name))))?;
        lab.ready("dataset/view")?;
        let plan = crate::load::a_cron_job_carries_every_field(lab, "juicefs")?;
        assert!(
            plan["targets"][0]["steps"]["load"][0]["words"][2].as_str().unwrap().ends_with("/day=2024-01-01 00:00")
        );
        Ok(())
    })
}

#[test]
fn an_edit_of_how_to_format_says_that_it_cannot_apply() -> Result<()> {
    in_lab("juicefs-format", |lab| {
        bound(lab, "pics")?;
        lab.patch("juicefs/pics", json!({"spec": {"configs": ["trash-days=7"]}}))?;
        lab.unready("dataset/pics", "spec.configs and the mount's options for formatting").map(drop)
    })
}
