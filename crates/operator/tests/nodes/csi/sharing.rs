//! What another namespace's running pods can do, as a Dataset's owner grants and withdraws.

use anyhow::{Result, ensure};
use forebay_testkit::{Kubectl, Pod, cluster::layout::BUSYBOX_IMAGE, eventually, eventually_eq};
use serde_json::{Value, json};

use super::scene::{NODE, Scene};

/// Each `sleep` is known by its argument: 1001 writes a file, 1002 reads one, 1003 works in the Dataset.
const HOLDERS: &str = "sleep 1001 3>/data/out/open & sleep 1002 3</sub/a & (cd /data/out; exec sleep 1003) &
    sleep 1004 & exec sleep 1000";

impl Scene {
    /// Makes the Dataset `data` a reference to all of `source`'s.
    pub fn refer_to(&self, source: &Scene, access_mode: &str) -> Result<()> {
        let mount = json!({"name": "all", "mountPoint": format!("dataset://{}/data", source.namespace)});
        let dataset = json!({"accessModes": [access_mode], "mounts": [mount]});
        // The runtime goes first, or the operator might create one at the same moment.
        self.apply("ThinRuntime", "data", json!({}))?;
        self.apply("Dataset", "data", dataset)
    }

    pub fn grant(&self, annotation: &str, list: &str) -> Result<()> {
        let annotation = format!("forebay.io/{annotation}={list}");
        self.kubectl.run(&["annotate", "--overwrite", "dataset/data", &annotation]).map(drop)
    }

    pub fn await_pvc(&self) -> Result<()> {
        eventually_eq("the PVC", "Bound", || self.field("pvc/data", ".status.phase"))
    }

    pub fn shell(&self, pod: &str, script: &str) -> Result<String> {
        self.exec(pod, &["sh", "-ec", script])
    }

    /// Requires that each script fails with this text.
    pub fn require_refusals(&self, pod: &str, scripts: &[&str], text: &str) -> Result<()> {
        for script in scripts {
            let output = self.shell(pod, &format!("({script}) 2>&1 && echo worked || true"))?;
            ensure!(output.contains(text) && !output.contains("worked"), "{script} in {pod}: {output}");
        }
        Ok(())
    }

    pub fn kill_container(&self, pod: &str, last_argument: &str) -> Result<u32> {
        let uid = self.field(&format!("pod/{pod}"), ".metadata.uid")?;
        let process = eventually("the container", || self.process_of(&uid, last_argument))?;
        self.node.kill(process, "KILL").map(|()| process)
    }
}

pub fn with_sub_path(pod: Pod, path: &str, sub_path: &str) -> Pod {
    let mount = json!({"name": "data", "mountPath": path, "subPath": sub_path, "mountPropagation": "HostToContainer"});
    pod.with_spec(|spec| spec["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount))
}

pub fn read_only(pod: Pod) -> Pod {
    pod.with_spec(|spec| spec["volumes"][0]["persistentVolumeClaim"]["readOnly"] = true.into())
}

fn sleepers(kubectl: &Kubectl) -> Result<String> {
    let list = "ps -o args | sed -n 's/^sleep //p' | sort | xargs";
    Ok(kubectl.run(&["exec", "writer", "-c", "main", "--", "sh", "-c", list])?.trim().into())
}

fn writer() -> Pod {
    let pod = Pod::new("writer", &["sh", "-c", HOLDERS]).on_node(NODE).with_claim("data", "/data");
    with_sub_path(with_sub_path(pod, "/sub", "out"), "/file", "out/a").with_spec(|spec| {
        // A withdrawal must not depend on what the pod asks for.
        spec["containers"][0]["volumeMounts"][0]["mountPropagation"] = Value::Null;
        let script = "test ! -e /state/ran || touch /sub/restarted; touch /state/ran; exec sleep 2000";
        let mounts =
            json!([{"name": "data", "mountPath": "/sub", "subPath": "out"}, {"name": "state", "mountPath": "/state"}]);
        let spare =
            json!({"name": "spare", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", script], "volumeMounts": mounts});
        spec["containers"].as_array_mut().unwrap().push(spare);
        spec["volumes"].as_array_mut().unwrap().push(json!({"name": "state", "emptyDir": {}}));
        spec["restartPolicy"] = "Always".into();
    })
}

#[test]
fn a_withdrawal_ends_running_pods_writing_and_then_their_reading() -> Result<()> {
    let (Some(source), Some(guest)) = (Scene::new("lender")?, Scene::new("borrower")?) else { return Ok(()) };
    let bucket = source.serve_bucket(json!({}))?;
    source.grant("shared-with", &guest.namespace)?;
    source.grant("writable-by", &guest.namespace)?;
    guest.refer_to(&source, "ReadWriteMany")?;
    let owner = Pod::new("owner", &["sh", "-c", "cd /data/out; exec sleep inf 3<a"]);
    owner.on_node(NODE).with_claim("data", "/data").start(&source.kubectl)?;
    guest.await_pvc()?;
    writer().start(&guest.kubectl)?;
    guest.shell("writer", "printf granted > /sub/b")?;
    assert_eq!(bucket.get("out/b")?, b"granted");
    eventually_eq("the holders", "1000 1001 1002 1003 1004", || sleepers(&guest.kubectl))?;

    source.grant("writable-by", "")?;
    guest.await_event("writer", "AccessWithdrawn", "Withdrew writing")?;
    assert_eq!(sleepers(&guest.kubectl)?, "1000 1002 1003 1004");
    let writes = ["touch /data/out/c", "rm /sub/a", "echo >> /file"];
    guest.require_refusals("writer", &writes, "Read-only file system")?;
    assert_eq!(guest.shell("writer", "cat /data/in/a /sub/b /file")?, "inputgrantedoutput");
    guest.kill_container("writer", "2000")?;
    // In this order, since the kubelet's backoff after a refusal holds for all pods of the volume.
    read_only(guest.reader("reader")).start(&guest.kubectl)?;
    guest.kubectl.create(guest.reader("late").manifest())?;
    guest.await_event("late", "SharingDenied", "forebay.io/writable-by")?;
    guest.await_event("writer", "Failed", "subPath")?;
    assert_eq!(guest.shell("reader", "cat /data/out/b")?, "granted");

    source.grant("shared-with", "")?;
    guest.await_event("writer", "AccessWithdrawn", "refuse every call")?;
    guest.await_event("reader", "AccessWithdrawn", "refuse every call")?;
    source.await_event("data", "AccessWithdrawn", &format!("{}/reader", guest.namespace))?;
    assert_eq!(sleepers(&guest.kubectl)?, "1000 1004");
    let calls = ["ls /data", "cat /sub/a", "cat /file", "touch /data/new"];
    guest.require_refusals("writer", &calls, "Permission denied")?;
    assert_eq!(source.shell("owner", "printf own > /data/out/own; cat /proc/1/fd/3 /proc/1/cwd/own")?, "outputown");

    // Recovery repairs the owner's mount, and no other.
    source.node.abort_fuse_mount(&source.namespace, "data")?;
    source.await_event("owner", "FuseRecoverSucceed", "Moved volume")?;
    guest.require_refusals("reader", &["ls /data"], "Permission denied")?;
    assert_eq!(bucket.list()?, ["in/a", "out/a", "out/b", "out/open", "out/own"]);

    // The guest's pods still run.
    source.delete_pod("owner")?;
    source.finish()?;
    guest.kubectl.run(&["delete", "pods", "--all", "--timeout=300s"])?;
    guest.finish()
}
