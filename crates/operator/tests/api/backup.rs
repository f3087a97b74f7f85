//! Who may create a DataBackup or restore one, and what an engine that cannot do either says.

use anyhow::Result;
use forebay_testkit::eventually;
use forebay_testkit::world::{Lab, bucket, condition, in_lab, object, with};
use serde_json::{Value, json};

use crate::host_access::refused;

fn grant(lab: &Lab, name: &str, rule: &[&str]) -> Result<()> {
    lab.run(&[&["create", "role", name], rule].concat())?;
    lab.run(&["create", "rolebinding", name, "--role", name, "--user=ann"]).map(drop)
}

fn backup(path: &str) -> Value {
    object("DataBackup", "save", json!({"dataset": "pics", "backupPath": path}))
}

fn restoring(path: &str) -> Value {
    with(bucket(), json!({"dataRestoreLocation": {"path": path, "nodeName": "node"}}))
}

#[test]
fn a_backup_takes_the_right_to_secrets_and_a_local_one_host_access() -> Result<()> {
    in_lab("backup-access", |lab| {
        let create =
            |object: Value| lab.run_with_input(&["create", "--as=ann", "--dry-run=server", "-f-"], &object.to_string());
        grant(lab, "backup", &["--resource=databackups,datasets", "--verb=get,create,patch"])?;
        eventually("the refusal", || refused(create(backup("pvc://saved")), &["the namespace's Secrets"]))?;
        grant(lab, "secrets", &["--resource=secrets", "--verb=get"])?;
        eventually("the right", || create(backup("pvc://saved")))?;
        refused(create(backup("local:///srv")), &["spec.backupPath", "forebay-host-access"])?;
        let dataset = object("Dataset", "pics", restoring("local:///srv"));
        refused(create(dataset), &["spec.dataRestoreLocation", "forebay-host-access"])?;

        lab.create(backup("local:///srv"))?;
        let patch =
            |patch: Value| lab.run(&["patch", "--as=ann", "backup/save", "--type=merge", "-p", &patch.to_string()]);
        patch(json!({"metadata": {"labels": {"team": "a"}}}))?;
        refused(patch(json!({"spec": {"dataset": "other"}})), &["forebay-host-access"])?;
        lab.run(&["create", "rolebinding", "host", "--clusterrole=forebay-host-access", "--user=ann"])?;
        eventually("host access", || patch(json!({"spec": {"dataset": "other"}}))).map(drop)
    })
}

#[test]
fn an_engine_with_no_master_fails_a_backup_at_once_and_reports_a_restore() -> Result<()> {
    in_lab("backup-native", |lab| {
        lab.pair("pics", restoring("pvc://saved"), json!({"profileName": "native"}))?;
        let dataset = lab.ready("dataset/pics")?;
        assert!(condition(&dataset, "FieldsIgnored")["message"].to_string().contains("spec.dataRestoreLocation"));
        lab.create(backup("pvc://saved"))?;
        let failed = lab.unready("backup/save", "cannot back up its metadata; only Alluxio can")?;
        assert_eq!(failed["status"]["phase"], "Failed");
        assert_eq!(condition(&failed, "Failed")["reason"], "DataOperationNotSupport");
        assert_eq!(lab.names("jobs")?, [""; 0]);
        Ok(())
    })
}
