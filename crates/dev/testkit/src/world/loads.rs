//! DataLoads of the Dataset `pics`.

use anyhow::Result;
use serde_json::{Value, json};

use super::lab::Lab;
use super::manifests::{object, with};
use super::webhook::REQUIRED;

pub fn load(name: &str, spec: Value) -> Value {
    object("DataLoad", name, with(json!({"dataset": {"name": "pics"}}), spec))
}

/// Case 10, for a bound Dataset `pics` of any engine. Returns the plan, or null if the engine needs none.
pub fn a_cron_job_carries_every_field(lab: &Lab, app: &str) -> Result<Value> {
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]});
    let placing = json!({
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}, {"key": "spot", "value": "yes", "effect": "NoSchedule"}],
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}},
        "schedulerName": "other",
    });
    let rest = json!({
        "policy": "Cron", "schedule": "0 3 * * *", "target": [{"path": "/day=2024-01-01 00:00"}],
        "resources": {"limits": {"memory": "1Gi"}},
        "podMetadata": {"labels": {"team": "a", "role": "mine"}, "annotations": {"note": "b"}},
    });
    lab.apply(load("nightly", with(placing.clone(), rest)))?;
    let cron = lab.until("cronjob/nightly-loader-job", |_| true)?;
    let labels = &cron["metadata"]["labels"];
    let template = &cron["spec"]["jobTemplate"]["spec"]["template"];
    let keys = ["role", "dataload", "fluid.io/jobPolicy", "app"];
    assert_eq!(keys.map(|key| &labels[key]), ["dataload-cronjob", "nightly", "cron", app]);
    for (field, value) in placing.as_object().unwrap() {
        assert_eq!(&template["spec"][field], value, "{field}");
    }
    let metadata = &template["metadata"];
    let container = &template["spec"]["containers"][0];
    assert_eq!(
        [&metadata["labels"]["team"], &metadata["labels"]["role"], &metadata["annotations"]["note"]],
        ["a", "dataload-pod", "b"]
    );
    assert_eq!([&container["name"], &container["resources"]["limits"]["memory"]], ["dataloader", "1Gi"]);
    assert_eq!(cron["spec"]["schedule"], "0 3 * * *");
    assert_eq!(template.to_string().contains("hostPath"), app == "juicefs");

    lab.patch("dataload/nightly", json!({"spec": {"schedule": "0 4 * * *"}}))?;
    lab.until("cronjob/nightly-loader-job", |cron_job| cron_job["spec"]["schedule"] == "0 4 * * *")?;
    if !template.to_string().contains("forebay-plan") {
        return Ok(Value::Null);
    }
    let plan = lab.get(&["configmap/nightly-loader-data-load-script"])?["data"]["plan.json"].take();
    Ok(serde_json::from_str(plan.as_str().unwrap())?)
}
