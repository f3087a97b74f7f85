//! DataBackup and restore. The relay between two pods needs kubelets, so `nodes/backup.rs` tests that.

use anyhow::Result;
use forebay_testkit::distributed::{Scene, in_scene};
use forebay_testkit::world::{bucket, condition, object, with};
use serde_json::{Value, json};

use super::ALLUXIO;

fn create_pvc(scene: &Scene) -> Result<()> {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    scene.create(
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "saved"}, "spec": spec}),
    )
}

fn backup(name: &str, spec: Value) -> Value {
    object("DataBackup", name, with(json!({"dataset": "pics"}), spec))
}

/// Plays the Job's controller and the kubelet, and returns the pod's spec.
fn finish_job(scene: &Scene, backup: &str, exit_code: i32, report: Value) -> Result<Value> {
    let name = format!("job/{backup}-backup-job");
    let job = scene.until(&name, |_| true)?;
    let metadata = &job["metadata"];
    let mut pod = with(job["spec"]["template"].clone(), json!({"apiVersion": "v1", "kind": "Pod"}));
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"]});
    pod["metadata"]["name"] = backup.into();
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod["spec"]["nodeName"] = "alluxio-0".into();
    scene.create(&pod)?;

    let (phase, ends) = match exit_code {
        0 => ("Succeeded", ["SuccessCriteriaMet", "Complete"]),
        _ => ("Failed", ["FailureTarget", "Failed"]),
    };
    let state = json!({"terminated": {"exitCode": exit_code, "message": report.to_string()}});
    let status = json!({"phase": phase, "containerStatuses": [{"name": "tool", "state": state}]});
    scene.set_status(&format!("pod/{backup}"), status)?;
    let time = &metadata["creationTimestamp"];
    let conditions = ends.map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": time}));
    let completed = (exit_code == 0).then_some(time);
    scene.set_status(&name, json!({"startTime": time, "completionTime": completed, "conditions": conditions}))?;
    Ok(pod["spec"].take())
}

#[test]
fn a_backup_reports_where_it_is_or_why_it_failed() -> Result<()> {
    in_scene(&ALLUXIO, "backup", |scene| {
        let user = |id: u32| json!({"uid": id, "gid": id, "user": "a", "group": "a"});
        scene.apply_pair(bucket(), json!({"runAs": user(1000)}))?;
        scene.bind()?;
        scene.create(backup("wrong", json!({"backupPath": "s3://saved"})))?;
        assert_eq!(condition(&scene.unready("backup/wrong", "write pvc://")?, "Failed")["reason"], "PathNotSupported");

        scene.create(backup("local", json!({"backupPath": "local:///srv/saved/"})))?;
        let pod = finish_job(scene, "local", 0, json!({}))?;
        assert_eq!(
            pod["volumes"],
            json!([{"name": "backup", "hostPath": {"path": "/srv/saved", "type": "DirectoryOrCreate"}}])
        );
        assert_eq!(pod["containers"][0]["args"][3], "--uid=1000");
        let beside = &pod["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0];
        assert_eq!(beside["labelSelector"]["matchLabels"]["name"], "pics-master");
        let complete = scene.ready("backup/local")?;
        assert_eq!(condition(&complete, "Complete")["reason"], "BackupSuccessful");
        let infos = json!({"BackupLocationPath": "local:///srv/saved/", "BackupLocationNodeName": "alluxio-0"});
        assert_eq!(complete["status"]["infos"], infos);

        scene.create(backup("pvc", json!({"backupPath": "pvc://saved/a $(b)", "runAs": user(2000)})))?;
        assert_eq!(scene.unready("backup/pvc", "PVC saved does not exist")?["status"]["phase"], "Pending");
        create_pvc(scene)?;
        let pod = finish_job(scene, "pvc", 3, json!({"failure": {"reason": "BackupFailed", "message": "no room"}}))?;
        let container = &pod["containers"][0];
        assert_eq!(container["args"][0], "--directory=/pvc/a $$(b)");
        assert_eq!(container["securityContext"]["runAsUser"], 2000);
        let failed = scene.until("backup/pvc", |backup| backup["status"]["phase"] == "Failed")?;
        assert_eq!(condition(&failed, "Failed")["message"], "The backup failed: no room.");
        assert!(failed["status"]["infos"].is_null());
        Ok(())
    })
}

#[test]
fn restored_mounts_become_the_datasets_before_it_is_bound() -> Result<()> {
    in_scene(&ALLUXIO, "restore", |scene| {
        let restore = |state: &mut forebay_testkit::distributed::State| {
            let mounts = [("/kept", "s3://kept/"), ("/moved", "s3://before/"), ("/removed", "s3://removed/")];
            state.mounts = mounts.map(|(path, address)| (path.into(), address.into())).into();
            state.is_restoring = true;
            state.calls.clear();
        };
        let assert_taken_over = || {
            scene.engine(|state| {
                assert_eq!(json!(state.mounts), json!({"/kept": "s3://kept/", "/moved": "s3://after"}));
                let is_renewal =
                    |call: &&Vec<String>| call.contains(&"updateMount".into()) && call.contains(&"/kept".into());
                assert_eq!(state.calls.iter().filter(is_renewal).count(), 1);
                assert!(!state.is_restoring);
            })
        };
        scene.engine(restore);
        let mounts =
            json!([{"name": "kept", "mountPoint": "s3://kept"}, {"name": "moved", "mountPoint": "s3://after"}]);
        scene.apply_pair(json!({"mounts": mounts, "dataRestoreLocation": {"path": "pvc://saved"}}), json!({}))?;
        let missing = scene.unready("dataset/pics", "spec.dataRestoreLocation.path: PVC saved does not exist")?;
        assert_eq!(condition(&missing, "Ready")["involvedKind"], "Dataset");
        create_pvc(scene)?;
        assert!(condition(&scene.bind()?, "FieldsIgnored").is_null());
        assert_taken_over();

        // The next master starts from the backup again, while the status says that all is mounted.
        scene.remove_pod(&scene.pod("master", 0))?;
        scene.unready("dataset/pics", "")?;
        scene.engine(restore);
        scene.start("master", 0)?;
        scene.ready("dataset/pics")?;
        assert_taken_over();
        Ok(())
    })
}
