//! Backs up a real Alluxio, and restores it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use forebay_testkit::Relay;
use forebay_testkit::cluster::layout::GATEWAY;
use forebay_testkit::world::{condition, object, with};
use serde_json::{Value, json};

use super::{LONG_WAIT, Scene};

const DIRECTORIES: u64 = 100;

/// A scene whose bucket has many directories, behind a relay that counts the requests.
struct Counted {
    scene: Scene,
    relay: Relay,
    /// On each node. On node1 it is also the PVC `saved`.
    directory: String,
}

impl Counted {
    fn new(name: &str) -> Result<Option<Self>> {
        let Some(scene) = Scene::new(name, "")? else { return Ok(None) };
        let files = tempfile::tempdir()?;
        for index in 0..DIRECTORIES {
            fs::create_dir(files.path().join(index.to_string()))?;
            fs::write(files.path().join(format!("{index}/file")), "12345")?;
        }
        scene.bucket.put_folder(files.path())?;
        let port = scene.server.endpoint().rsplit(':').next().context("no port")?.parse()?;
        let relay = Relay::start((GATEWAY, 0).into(), (GATEWAY, port).into())?;
        let directory = format!("/var/srv/{}", scene.bucket.name());
        Ok(Some(Self { scene, relay, directory }))
    }

    fn create_pvc(&self) -> Result<()> {
        let name = self.scene.bucket.name();
        let size = json!({"storage": "1Gi"});
        let common = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ""});
        let node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node1"]});
        let pv = json!({
            "capacity": size,
            "hostPath": {"path": self.directory, "type": "DirectoryOrCreate"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
        });
        let pvc = json!({"volumeName": name, "resources": {"requests": size}});
        for (kind, name, spec) in [("PersistentVolume", name, pv), ("PersistentVolumeClaim", "saved", pvc)] {
            let spec = with(common.clone(), spec);
            self.scene
                .kubectl
                .create(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}))?;
        }
        Ok(())
    }

    fn on_node(&self, node: &str, path: &str) -> Result<PathBuf> {
        Ok(self.scene.cluster.node(node)?.path(format!("{}/{path}", self.directory)))
    }

    fn archive(&self) -> String {
        format!("metadata-backup-data-{}.gz", self.scene.bucket.name())
    }

    fn apply_dataset(&self, paths: &[&str], restore: Value) -> Result<()> {
        let mount = |path: &&str| {
            let mut mount = self.scene.mount(path, "secret-key");
            mount["options"]["alluxio.underfs.s3.endpoint"] = self.relay.endpoint().into();
            // Alluxio mounts no address twice.
            if *path == "/other" {
                mount["mountPoint"] = format!("s3://{}-other", self.scene.bucket.name()).into();
            }
            mount
        };
        let mounts: Value = paths.iter().map(mount).collect();
        self.scene.apply("Dataset", json!({"mounts": mounts, "dataRestoreLocation": restore}))
    }

    /// Readers never check the source, so they list what the master knows.
    fn apply_runtime(&self, spec: Value) -> Result<()> {
        let fuse = json!({"fuse": {"properties": {"alluxio.user.file.metadata.sync.interval": "-1"}}});
        self.scene.apply("AlluxioRuntime", with(spec, fuse))
    }

    /// Returns the DataBackup once it has ended.
    fn back_up(&self, name: &str, spec: Value) -> Result<Value> {
        self.scene.kubectl.create(object("DataBackup", name, with(json!({"dataset": "data"}), spec)))?;
        LONG_WAIT.until("the backup's end", || {
            let backup = self.scene.kubectl.get(&["databackup", name])?;
            ensure!(backup["status"]["phase"] == "Complete" || backup["status"]["phase"] == "Failed", "{backup}");
            Ok(backup)
        })
    }

    /// Deletes the Dataset, adds an object that only a scan would find, and changes the store's credentials.
    fn delete_and_change_the_store(&mut self) -> Result<()> {
        self.scene.finish()?;
        LONG_WAIT.until("the pods to go", || {
            let pods = self.scene.kubectl.run(&["get", "pods", "--selector=app=alluxio", "-o=name"])?;
            ensure!(pods.trim().is_empty(), "{pods}");
            Ok(())
        })?;
        let s3 = self.scene.server.accept_only("CANARY-second", "CANARY-second-91c4")?;
        s3.bucket(self.scene.bucket.name())?.put("7/added", "")?;
        self.scene.kubectl.apply(s3.secret("keys")).map(drop)
    }

    /// A scan takes at least one request for each directory.
    fn assert_restored(&self, requests_before: u64) -> Result<()> {
        self.scene.until(r#""fileNum":"102""#)?;
        let listed = self.scene.run("ls /data; find /data -type f | wc -l; cat /data/s3/7/*")?;
        assert_eq!(listed.split_whitespace().collect::<Vec<_>>(), ["s3", "102", "12345"]);
        let requests = self.relay.requests() - requests_before;
        eprintln!("requests to the store: {requests_before} before the restore, and {requests} since");
        assert!(requests_before > DIRECTORIES && requests < DIRECTORIES / 3);
        Ok(())
    }
}

fn user(id: u32) -> Value {
    json!({"uid": id, "gid": id, "user": "a", "group": "a"})
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn a_dataset_restored_from_a_pvc_lists_with_no_scan() -> Result<()> {
    let Some(mut counted) = Counted::new("alluxio-backup")? else { return Ok(()) };
    counted.create_pvc()?;
    counted.apply_dataset(&["/s3"], Value::Null)?;
    counted.apply_runtime(json!({"runAs": user(1000)}))?;
    counted.scene.until(r#""fileNum":"102""#)?;

    let saved = counted.back_up("save", json!({"backupPath": "pvc://saved/a $(b)"}))?;
    let infos = json!({"BackupLocationPath": "pvc://saved/a $(b)", "BackupLocationNodeName": "NA"});
    assert_eq!(saved["status"]["infos"], infos, "{saved}");
    let archive = counted.on_node("node1", &format!("a $(b)/{}", counted.archive()))?;
    let metadata = fs::metadata(&archive)?;
    assert_eq!((metadata.uid(), metadata.mode() & 0o777), (1000, 0o600));
    let summary = fs::read_to_string(archive.with_file_name(format!("data-{}.yaml", counted.scene.bucket.name())))?;
    assert!(summary.ends_with("ufstotal: 513\nfilenum: 102\n"), "{summary}");

    let good = fs::read(&archive)?;
    let refused = counted.back_up("refused", json!({"backupPath": "pvc://saved/a $(b)", "runAs": user(2000)}))?;
    assert!(condition(&refused, "Failed")["message"].to_string().contains("set spec.runAs"), "{refused}");
    assert!(fs::read(&archive)? == good);

    counted.delete_and_change_the_store()?;
    let requests = counted.relay.requests();
    fs::write(counted.on_node("node1", &counted.archive())?, &good[..good.len() / 2])?;
    counted.apply_dataset(&["/s3"], json!({"path": "pvc://saved/none"}))?;
    counted.apply_runtime(json!({}))?;
    counted.scene.until("on PVC saved does not exist")?;
    counted.apply_dataset(&["/s3"], json!({"path": "pvc://saved"}))?;
    counted.scene.until("on PVC saved is damaged")?;
    counted.apply_dataset(&["/s3"], json!({"path": "pvc://saved/a $(b)"}))?;
    counted.assert_restored(requests)?;

    counted.scene.finish()?;
    counted.scene.kubectl.run(&[
        "delete",
        "pvc/saved",
        &format!("pv/{}", counted.scene.bucket.name()),
        "--wait=false",
    ])?;
    Ok(())
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn three_masters_are_restored_from_a_nodes_directory() -> Result<()> {
    let Some(mut counted) = Counted::new("alluxio-backup-three")? else { return Ok(()) };
    let s3 = counted.scene.server.accept_only("CANARY-first", "CANARY-first-91c4")?;
    s3.bucket(&format!("{}-other", counted.scene.bucket.name()))?.put("file", "")?;
    let three = json!({"master": {"replicas": 3}});
    counted.apply_dataset(&["/s3", "/other"], Value::Null)?;
    counted.apply_runtime(three.clone())?;
    counted.scene.until(r#""fileNum":"103""#)?;

    let path = format!("local://{}", counted.directory);
    let saved = counted.back_up("save", json!({"backupPath": path, "runAs": user(2000)}))?;
    let node = saved["status"]["infos"]["BackupLocationNodeName"].as_str().with_context(|| saved.to_string())?;
    assert_eq!(fs::metadata(counted.on_node(node, &counted.archive())?)?.uid(), 2000);

    counted.delete_and_change_the_store()?;
    let requests = counted.relay.requests();
    counted.apply_dataset(&["/s3"], json!({"path": path, "nodeName": node}))?;
    counted.apply_runtime(three)?;
    counted.assert_restored(requests)?;
    counted.scene.finish()
}
