//! JuiceFS on a real API server. With no workers it binds without any pod.

mod conformance;

use anyhow::Result;
use forebay_testkit::world::juicefs::{bound, volume};
use forebay_testkit::world::pods::pending;
use forebay_testkit::world::sharing::reference;
use forebay_testkit::world::{bucket, in_lab, object, rclone, with};
use serde_json::{Value, json};

#[test]
fn in_a_long_namespace_it_binds_is_shared_and_takes_a_cron_load() -> Result<()> {
    in_lab(&"j".repeat(62), |lab| {
        bound(lab, "pics")?;
        lab.apply(object("Dataset", "view", reference(&format!("{}/pics", lab.name))))?;
        lab.ready("dataset/view")?;
        let plan = forebay_testkit::world::loads::a_cron_job_carries_every_field(lab, "juicefs")?;
        assert!(
            plan["targets"][0]["steps"]["load"][0]["words"][2].as_str().unwrap().ends_with("/day=2024-01-01 00:00")
        );
        Ok(())
    })
}

#[test]
fn a_quota_that_is_removed_while_no_pod_runs_is_remembered_for_the_next() -> Result<()> {
    in_lab("juicefs-quota", |lab| {
        lab.apply(object("JuiceFSRuntime", "pics", json!({})))?;
        for (options, expected) in [
            (json!({"quota": "1Gi"}), json!([1, null])),
            (json!({"quota": "2Gi"}), json!([2, [1]])),
            (json!({}), json!([null, [2, 1]])),
        ] {
            let options = with(options, json!({"metaurl": "redis://db/1"}));
            let mount = json!({"name": "vol", "mountPoint": "juicefs:///a", "options": options});
            lab.apply(object("Dataset", "pics", json!({"mounts": [mount]})))?;
            lab.until("configmap/pics-fuse-plan", |plan| {
                let volume: Value = serde_json::from_str(plan["data"]["volume.json"].as_str().unwrap()).unwrap();
                json!([volume["quotaGib"], volume["earlierQuotasGib"]]) == expected
            })?;
        }
        Ok(())
    })
}

/// Of the engines, these two sweep.
#[test]
fn a_node_port_is_freed_once_no_pod_needs_it() -> Result<()> {
    in_lab("juicefs-ports", |lab| {
        bound(lab, "pics")?;
        let has_port = |fuse: &Value| fuse["metadata"]["annotations"]["forebay.io/host-ports"].is_string();
        lab.until("daemonset/pics-fuse", has_port)?;
        lab.patch("juicefsruntime/pics", json!({"spec": {"disablePrometheus": true}}))?;
        lab.until("daemonset/pics-fuse", |fuse| !has_port(fuse)).map(drop)
    })
}

#[test]
fn a_sweep_pod_has_the_fuse_pods_metadata_and_not_their_selector() -> Result<()> {
    let metadata = json!({"labels": {"azure.workload.identity/use": "true"}, "annotations": {"note": "kept"}});
    let level = json!({"mediumtype": "SSD", "path": "/cache", "quota": "1Gi"});
    let runtime = json!({"fuse": {"podMetadata": metadata}, "tieredstore": {"levels": [level]}});
    for (name, dataset, kind, runtime) in [
        ("sweep-juicefs", volume(), "JuiceFSRuntime", runtime.clone()),
        ("sweep-native", bucket(), "ThinRuntime", with(rclone(), runtime)),
    ] {
        in_lab(name, |lab| {
            lab.apply(object("Dataset", "pics", dataset))?;
            lab.apply(object(kind, "pics", runtime))?;
            lab.ready("dataset/pics")?;
            lab.node(name, json!({format!("forebay.io/f-{name}-pics"): "true"}))?;
            lab.run(&["delete", "dataset/pics", "--wait=false"])?;
            let sweep = pending(lab, "sweep")?["metadata"].take();
            assert_eq!(
                [&sweep["labels"]["azure.workload.identity/use"], &sweep["annotations"]["note"]],
                ["true", "kept"]
            );
            assert!(sweep["labels"]["role"].is_null(), "{sweep}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn an_edit_of_how_to_format_says_that_it_cannot_apply() -> Result<()> {
    in_lab("juicefs-format", |lab| {
        bound(lab, "pics")?;
        lab.patch("juicefs/pics", json!({"spec": {"configs": ["trash-days=7"]}}))?;
        lab.unready("dataset/pics", "spec.configs and the mount's options for formatting").map(drop)
    })
}
