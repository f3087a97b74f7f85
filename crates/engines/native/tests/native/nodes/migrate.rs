//! DataMigrate between a Dataset and a PVC, a bucket or a reference.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use forebay_testkit::nodes::loads::apply;
use forebay_testkit::nodes::migrations::{ended, in_dataset, migrate};
use forebay_testkit::nodes::scene::{Scene, from_secret};
use forebay_testkit::world::forebay;
use forebay_testkit::{bytes, eventually, eventually_eq};
use serde_json::{Value, json};

use super::{MIB, scene};

fn in_bucket(scene: &Scene, prefix: &str) -> Value {
    let server = scene.relay.endpoint().replace("http://", "minio://");
    let secrets = [from_secret("access-key", "s3", "id"), from_secret("secret-key", "s3", "key")];
    json!({"externalStorage": {"uri": format!("{server}/{}/{prefix}", scene.bucket.name()), "encryptOptions": secrets}})
}

fn bind(scene: &Scene) -> Result<()> {
    scene.dataset("ReadWriteMany", &[scene.mount("work", "work")])?;
    scene.runtime("64Mi", json!({"options": {"metadata-ttl": "1h"}}))
}

/// The PVC `disk`, on the first node.
fn create_pvc(scene: &Scene, path: &str) -> Result<()> {
    let name = format!("{}-disk", scene.bucket.name());
    let namespace = scene.kubectl.get(&["namespace", scene.bucket.name()])?["metadata"].take();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace["name"], "uid": namespace["uid"]});
    let on_node =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node1"]}]});
    let size = json!({"storage": "1Gi"});
    scene.kubectl.create(json!({"apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": size, "hostPath": {"path": path},
            "claimRef": {"namespace": namespace["name"], "name": "disk"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}}}}))?;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}, "volumeName": name});
    let pvc = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "disk"}, "spec": spec});
    scene.kubectl.create(pvc).map(drop)
}

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_files_go_from_a_pvc_through_a_reference_and_back() -> Result<()> {
    let Some(scene) = scene("migrating")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let namespace = scene.bucket.name();
    let path = format!("/var/lib/{namespace}");
    let disk = scene.node.path(&path);
    let large = bytes::random(9 * MIB)?;
    fs::create_dir_all(disk.join("in/deep"))?;
    fs::write(disk.join("in/deep/large"), &large)?;
    fs::write(disk.join("in/small"), "new")?;
    create_pvc(&scene, &path)?;
    scene.bucket.put("work/a/small", "old")?;
    scene.bucket.put("work/a/extra", "extra")?;
    bind(&scene)?;
    let mount = json!({"name": "b", "mountPoint": format!("dataset://{namespace}/data/work")});
    apply(kubectl, "Dataset", "alias", json!({"accessModes": ["ReadWriteMany"], "mounts": [mount]}))?;
    scene.pod("reader", "sleep inf").start(kubectl)?;
    assert_eq!(scene.exec("reader", "cd /data/work/a; ls; cat small")?, "extra\nsmall\nold");

    let copy = |words: &[&str]| -> Result<String> {
        let output = forebay().arg("copy").args(words).args(["--timeout=4m", "--namespace", namespace]).output()?;
        Ok(format!("{:?} {}", output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
    };
    let printed = copy(&["pvc://disk/in", "data:/work/a", "--delete"])?;
    assert!(printed.starts_with("Some(0) Copied 2 files (9.00MiB); 0 unchanged, 1 deleted."), "{printed}");
    // No second try, and the reader has cached the old listing and content for an hour.
    let seen = scene.exec("reader", "cd /data/work/a; cat small; ls; sha256sum <deep/large")?;
    assert_eq!(seen, format!("newdeep\nsmall\n{}  -\n", bytes::sha256(&large)));

    let through_fuse = migrate(kubectl, "across", in_dataset("data", "/work/a"), in_dataset("alias", "/b"), json!({}))?;
    assert_eq!(through_fuse, "Migrated: Copied 2 files (9.00MiB); 0 unchanged, 0 deleted.");
    let printed = copy(&["alias:/b", "pvc://disk/out"])?;
    assert!(printed.starts_with("Some(1)") && printed.contains("set the option runAsUser"), "{printed}");
    fs::set_permissions(&disk, fs::Permissions::from_mode(0o777))?;
    let printed = copy(&["alias:/b", "pvc://disk/out"])?;
    assert!(printed.starts_with("Some(0) Copied 2 files"), "{printed}");
    assert!(fs::read(disk.join("out/deep/large"))? == large && fs::read(disk.join("out/small"))? == b"new");
    assert_eq!(scene.bucket.list()?, ["work/a/deep/large", "work/a/small", "work/b/deep/large", "work/b/small"]);
    Ok(fs::remove_dir_all(disk)?)
}

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_parallel_pods_resume_after_a_kill() -> Result<()> {
    const FILES: usize = 24;
    let Some(scene) = scene("resuming")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let seed = scene.node.path(format!("/tmp/{}", scene.bucket.name()));
    fs::create_dir_all(seed.join("in"))?;
    for number in 0..FILES {
        fs::write(seed.join(format!("in/{number}")), bytes::random(MIB / 4)?)?;
    }
    scene.bucket.put_folder(&seed)?;
    bind(&scene)?;
    scene.await_status(|status| status["phase"] == "Bound")?;
    scene.relay.throttle(Some(128 << 10));
    let spec = json!({"from": in_bucket(&scene, "in"), "to": in_dataset("data", "/work"), "parallelism": 2,
        "options": {"threads": "1"}});
    apply(kubectl, "DataMigrate", "in", spec)?;
    scene.await_status(|status| status["phase"] == "DataMigrating")?;

    // Its first report with a whole file in it.
    let pod = eventually("a pod to have copied a file", || {
        let pod = kubectl.get(&["pods", "--selector=batch.kubernetes.io/job-completion-index=0"])?["items"][0].take();
        let log = kubectl.run(&["logs", "--tail=1", pod["metadata"]["name"].as_str().context("no pod")?])?;
        ensure!(serde_json::from_str::<Value>(&log)?["copied"]["files"].as_u64() > Some(0), "{log}");
        Ok(pod)
    })?;
    scene.cluster.kill_in_pod(&pod, "copy")?;
    eventually_eq("progress in the status", FILES, || {
        Ok(kubectl.get(&["datamigrate/in"])?["status"]["progress"]["filesTotal"].take())
    })?;
    scene.relay.throttle(None);

    assert!(ended(kubectl, "datamigrate/in")?.starts_with("Migrated"));
    let status = kubectl.get(&["datamigrate/in"])?["status"].take();
    assert!(status["infos"]["UnchangedFiles"] != "0" && status["progress"]["filesDone"] == FILES, "{status}");
    let keys: Vec<String> = (0..FILES).map(|number| format!("work/{number}")).collect();
    scene.bucket.get_files(&keys, &seed)?;
    for number in 0..FILES {
        assert!(fs::read(seed.join(format!("work/{number}")))? == fs::read(seed.join(format!("in/{number}")))?);
    }
    scene.await_status(|status| status["phase"] == "Bound")?;

    let slow = json!({"options": {"timeout": "3s", "bandwidthLimit": "64Ki"}});
    let outcome = migrate(kubectl, "late", in_dataset("data", "/work"), in_bucket(&scene, "out"), slow)?;
    assert!(outcome.starts_with("DeadlineExceeded: The migration ran out of time"), "{outcome}");
    Ok(fs::remove_dir_all(seed)?)
}
