//! The scripts of backup and restore run here for real, on files of the test's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

use super::*;
use crate::build::block_ids::WRITE_BACKUP;
use crate::build::restore::PREPARE_BACKUP;

fn restoring(path: &str, node: &str) -> Value {
    let mut dataset = bucket(json!({}));
    dataset["dataRestoreLocation"] = json!({"path": path, "nodeName": node});
    dataset
}

#[tokio::test]
async fn a_restoring_master_has_the_backup_read_only_and_its_path_as_one_word() {
    let rendered = render(restoring("pvc://saved/a $(b) 'c", ""), json!({})).await.unwrap();
    let master = rendered.container("master");
    let backup = json!("/pvc/a $$(b) 'c/metadata-backup-pics-lab.gz");
    assert!(master["command"].as_array().unwrap().contains(&backup), "{}", master["command"]);
    let mount = json!({"name": "alluxio-restore", "mountPath": "/pvc", "readOnly": true});
    assert!(master["volumeMounts"].as_array().unwrap().contains(&mount));
    let no_rescan = "-Dalluxio.master.journal.sync.root.after.init.from.backup=false";
    assert!(rendered.has_option("ALLUXIO_MASTER_JAVA_OPTS", no_rescan));
    assert_eq!(rendered.layout.ignored, [""; 0]);

    let local = render(restoring("local:///srv/saved", "n1"), json!({})).await.unwrap();
    assert_eq!(local.template("master")["spec"]["nodeSelector"], json!({"kubernetes.io/hostname": "n1"}));
}

#[tokio::test]
async fn a_restore_that_cannot_happen_is_refused() {
    let elsewhere = json!({"master": {"nodeSelector": {"kubernetes.io/hostname": "n2"}}});
    let three_on_host = json!({"master": {"replicas": 3, "networkMode": "HostNetwork"}});
    for (path, node, runtime, expected) in [
        ("s3://saved", "", json!({}), "path: write pvc://"),
        ("local:///srv", "", json!({}), "nodeName: a local:// backup is on one node"),
        ("local:///srv", "n1", elsewhere, "nodeName: the runtime's spec.master.nodeSelector"),
        ("local:///srv", "n1", three_on_host, "nodeName: several masters"),
    ] {
        let error = render(restoring(path, node), runtime).await.err().unwrap();
        assert!(error.starts_with(&format!("Dataset lab/pics: spec.dataRestoreLocation.{expected}")), "{error}");
    }
}

#[tokio::test]
async fn masters_that_run_without_a_restore_are_not_restarted_for_one() {
    let plain = render(bucket(json!({})), json!({})).await.unwrap();
    let sets = json!({"pics-master": plain.object("master")});
    let edited = render_beside(sets, restoring("local:///srv", ""), json!({})).await.unwrap();
    assert_eq!(edited.objects, plain.objects);
    assert!(edited.layout.ignored[0].starts_with("Dataset spec.dataRestoreLocation (the masters"));
}

/// A master's files.
struct Master(TempDir);

impl Master {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn shell(&self, script: &str) {
        assert!(Command::new("bash").args(["-ec", script]).current_dir(&self.0).status().unwrap().success());
    }

    /// In Alluxio's place, prints the entries that it would restore.
    fn start(&self) -> Output {
        let first = ["-c", WRITE_BACKUP, "first-block-id", "initial.gz", "bash"];
        let second = ["-c", PREPARE_BACKUP, "restore", "initial.gz", "my backup.gz", "journal/marker", "log", "it"];
        let alluxio = ["bash", "-c", "[ ! -e initial.gz ] || gzip -dc initial.gz"];
        Command::new("bash").args(first).args(second).args(alluxio).current_dir(&self.0).output().unwrap()
    }
}

const SAVE: &str = "printf entries | gzip >'my backup.gz'";
const LOG: &str = "journal/BlockMaster/v1/logs/0x0-0x9";
const WRITE_LOG: &str = "mkdir -p journal/BlockMaster/v1/logs; echo entry >journal/BlockMaster/v1/logs/0x0-0x9";

#[test]
fn a_restore_ends_with_a_new_first_block_id() {
    let master = Master::new();
    master.shell(SAVE);
    let restored = master.start().stdout;
    assert!(restored.starts_with(b"entries\x09\x1a\x07\x08") && restored.len() == 17, "{restored:?}");
    assert!(master.path("journal/marker").exists());
    assert_eq!(fs::metadata(master.path("initial.gz")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_missing_or_damaged_backup_stops_an_empty_master() {
    let truncated = format!("{SAVE}; truncate -s -4 'my backup.gz'");
    for (prepare, problem) in
        [("true", "does not exist"), ("echo text >'my backup.gz'", "is damaged"), (&truncated, "is damaged")]
    {
        let master = Master::new();
        master.shell(prepare);
        assert!(!master.start().status.success());
        let message = fs::read_to_string(master.path("log")).unwrap();
        assert!(message.starts_with(&format!("it {problem}; correct")), "{message}");
    }
}

#[test]
fn a_journal_is_discarded_only_after_an_unfinished_restore() {
    let master = Master::new();
    master.shell(WRITE_LOG);
    for prepare in ["true", SAVE] {
        master.shell(prepare);
        assert!(master.start().status.success());
        assert!(master.path(LOG).exists() && !master.path("journal/marker").exists());
    }
    master.shell("touch journal/marker");
    assert!(master.start().stdout.starts_with(b"entries"));
    assert!(!master.path(LOG).exists());
}

#[tokio::test]
async fn the_backup_command_prints_only_the_backup_and_leaves_no_copy() {
    let command = render(json!({}), json!({})).await.unwrap().layout.metadata_backup.unwrap().command;
    let master = Master::new();
    let run = |alluxio: &str| {
        let script =
            format!("alluxio() {{ echo \"$3\" >directory; printf 'progress\\r'; {alluxio}; }}\n{}", command[2]);
        let output = Command::new("bash").args(["-c", &script]).current_dir(&master.0).output().unwrap();
        assert!(!fs::exists(fs::read_to_string(master.path("directory")).unwrap().trim()).unwrap());
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        (output.status.success(), stdout, stderr)
    };
    assert_eq!(run(r#"printf saved >"$3/a.gz"; touch "$3/a.gz.complete""#), (true, "saved".into(), String::new()));
    assert_eq!(run("echo Backup in progress; false"), (false, String::new(), "Backup in progress\n".into()));
}
