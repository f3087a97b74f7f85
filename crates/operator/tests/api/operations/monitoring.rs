use anyhow::Result;
use forebay_api::names::annotation::RUNTIME_KIND;
use forebay_testkit::world::{Lab, bucket, object};
use forebay_testkit::{ControlPlane, eventually_eq, series};
use serde_json::json;

use super::Replica;

pub fn all_that_is_named_is_served(plane: &ControlPlane, operator: &Replica) -> Result<()> {
    let lab = Lab::new(plane, "statistics")?;
    lab.pair("wrong", bucket(), json!({"profileName": "lost"}))?;
    lab.unready("dataset/wrong", "does not exist")?;
    // A kind of runtime that this operator does not serve, so that the status stays as it is written here.
    let mut dataset = object("Dataset", "pics", bucket());
    dataset["metadata"]["annotations"] = json!({RUNTIME_KIND: "AlluxioRuntime"});
    lab.create(dataset)?;
    let statistics = json!({"cached": "512.00MiB", "cacheCapacity": "1.00GiB", "cacheHitRatio": "50.0%"});
    let status =
        json!({"phase": "Bound", "conditions": [], "ufsTotal": "2.00GiB", "fileNum": "9", "cacheStates": statistics});
    lab.set_status("dataset/pics", status)?;
    let metrics = operator.serves(&[
        r#"forebay_dataset_phase{namespace="statistics",dataset="pics",phase="Bound"} 1"#,
        r#"forebay_dataset_phase{namespace="statistics",dataset="wrong",phase="Bound"} 0"#,
        r#"forebay_dataset_cached_bytes{namespace="statistics",dataset="pics"} 536870912.0"#,
        r#"forebay_health{state="Available"} 1"#,
    ])?;

    series::ensure_served(&metrics, |name| !name.starts_with(series::OF_FUSE_PODS), &[])?;

    lab.delete("dataset/pics")?;
    eventually_eq("its series to go", false, || Ok(operator.get("/metrics")?.1.contains("\"pics\"")))
}
