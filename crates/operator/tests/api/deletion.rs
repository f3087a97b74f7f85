//! Deletion removes all that was created, and waits for what must come first.

use anyhow::Result;
use forebay_testkit::eventually_eq;
use forebay_testkit::world::{Lab, in_lab, object, rclone};
use serde_json::json;

fn reader(lab: &Lab, name: &str) -> Result<()> {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "pics"}}]);
    let spec = json!({"nodeName": "a", "containers": [{"name": "main", "image": "reader"}], "volumes": volumes});
    lab.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))
}

pub fn all_gone(lab: &Lab) -> Result<()> {
    eventually_eq("all to go", [""; 0], || lab.names("dataset,thinruntime,daemonset,configmap,pvc"))?;
    assert!(!lab.exists(&format!("pv/{}-pics", lab.name))?);
    Ok(())
}

#[test]
fn deleting_the_dataset_alone_waits_for_its_pods_and_removes_everything() -> Result<()> {
    in_lab("inuse", |lab| {
        lab.bound("pics")?;
        lab.node("inuse-a", json!({"fluid.io/f-inuse-pics": "true", "other": "kept"}))?;
        reader(lab, "eval")?;
        reader(lab, "train")?;
        lab.run(&["delete", "dataset/pics", "--wait=false"])?;
        assert_eq!(lab.unready("dataset/pics", "use PVC pics to end: eval, train")?["status"]["phase"], "Bound");
        assert!(
            lab.get(&["pvc/pics"])?["metadata"]["deletionTimestamp"].is_null() && lab.exists("daemonset/pics-fuse")?
        );
        eventually_eq("a warning", true, || {
            Ok(lab.run(&["events", "--for=dataset/pics"])?.contains("ErrorDeleteDataset"))
        })?;

        lab.remove_pod("eval")?;
        lab.unready("dataset/pics", "to end: train")?;
        lab.set_status("pod/train", json!({"phase": "Succeeded"}))?;
        all_gone(lab)?;
        assert_eq!(lab.get(&["node/inuse-a"])?["metadata"]["labels"], json!({"other": "kept"}));
        assert!(lab.exists("pod/train")?);
        Ok(())
    })
}

#[test]
fn a_foreground_deletion_and_a_namespaces_deletion_finish() -> Result<()> {
    in_lab("cascade", |lab| {
        lab.bound("pics")?;
        lab.run(&["delete", "dataset/pics", "--cascade=foreground", "--wait=false"])?;
        all_gone(lab)?;
        lab.bound("pics")?;
        lab.delete("namespace/cascade")?;
        assert!(!lab.exists("pv/cascade-pics")?);
        Ok(())
    })
}

#[test]
fn a_runtime_that_was_forced_away_frees_its_dataset_and_its_successor_takes_over() -> Result<()> {
    in_lab("forced", |lab| {
        lab.bound("pics")?;
        reader(lab, "train")?;
        let pvc = lab.get(&["pvc/pics"])?["metadata"]["uid"].clone();
        lab.run(&["delete", "thinruntime/pics", "--wait=false"])?;
        lab.patch("thinruntime/pics", json!({"metadata": {"finalizers": null}}))?;
        let dataset = lab.unready("dataset/pics", "No runtime serves")?;
        assert!(dataset["metadata"]["finalizers"].is_null() && dataset["status"]["runtimes"].is_null());

        lab.apply(object("ThinRuntime", "pics", rclone()))?;
        lab.ready("dataset/pics")?;
        assert_eq!(lab.get(&["pvc/pics"])?["metadata"]["uid"], pvc);
        Ok(())
    })
}
