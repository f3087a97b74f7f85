use std::fs;

use anyhow::Result;
use forebay_api::names::annotation::RUNTIME_KIND;
use forebay_testkit::{ControlPlane, eventually_eq};
use regex::Regex;
use serde_json::{Value, json};

use super::Replica;
use crate::world::{DEPLOY, Lab, bucket, object};

pub fn all_that_is_named_is_served(plane: &ControlPlane, operator: &Replica) -> Result<()> {
    let lab = Lab::new(plane, "figures")?;
    lab.pair("wrong", bucket(), json!({"profileName": "lost"}))?;
    lab.unready("dataset/wrong", "does not exist")?;
    // A kind of runtime that this operator does not serve, so that the status stays as it is written here.
    let mut dataset = object("Dataset", "pics", bucket());
    dataset["metadata"]["annotations"] = json!({RUNTIME_KIND: "AlluxioRuntime"});
    lab.create(dataset)?;
    let figures = json!({"cached": "512.00MiB", "cacheCapacity": "1.00GiB", "cacheHitRatio": "50.0%"});
    let status =
        json!({"phase": "Bound", "conditions": [], "ufsTotal": "2.00GiB", "fileNum": "9", "cacheStates": figures});
    lab.set_status("dataset/pics", status)?;
    let metrics = operator.serves(&[
        r#"forebay_dataset_phase{namespace="figures",dataset="pics",phase="Bound"} 1"#,
        r#"forebay_dataset_phase{namespace="figures",dataset="wrong",phase="Bound"} 0"#,
        r#"forebay_dataset_cached_bytes{namespace="figures",dataset="pics"} 536870912.0"#,
        r#"forebay_health{state="Available"} 1"#,
    ])?;

    let (selector, matcher) = (Regex::new(r"\b(forebay_\w+)(\{[^}]*\})?")?, Regex::new(r#"(\w+=)[~]?("[^"]*")"#)?);
    for file in ["monitoring/alerts.yaml", "monitoring/grafana/forebay.json", "../docs/operations.md"] {
        let text = fs::read_to_string(format!("{DEPLOY}/{file}"))?;
        if !file.ends_with(".md") {
            serde_saphyr::from_str::<Value>(&text)?;
        }
        let text = text.replace("\\\"", "\"");
        assert!(selector.is_match(&text), "{file}");
        for found in selector.captures_iter(&text) {
            // A plain value must occur. Of a pattern or a variable, only the label is known.
            let labels = matcher.captures_iter(found.get(2).map_or("", |it| it.as_str()));
            let labels: Vec<String> = labels.map(|it| it[usize::from(it[0].contains(['~', '$']))].into()).collect();
            let is_named = |line: &&str| line.split(['{', ' ']).take(3).any(|it| it == &found[1]);
            let mut samples =
                metrics.lines().filter(is_named).filter(|it| file.ends_with(".md") || !it.starts_with('#'));
            assert!(samples.any(|line| labels.iter().all(|it| line.contains(it))), "{file}: {}\n{metrics}", &found[0]);
        }
    }

    lab.delete("dataset/pics")?;
    eventually_eq("its series to go", false, || Ok(operator.get("/metrics")?.1.contains("\"pics\"")))
}
