//! Volumes under another mount root than the plugin's.

use anyhow::Result;
use forebay_testkit::{cluster::layout::BUSYBOX_IMAGE, eventually_eq};
use serde_json::json;

use super::scene::{NODE, Scene};

const SCRIPT: &str = "trap exit TERM; mkdir -p /new $0; mount -t tmpfs tmpfs /new; hostname > /new/pod
    mount -o bind /new $0; sleep inf & wait";

/// The PVC `name` and its volume, as an operator with this root makes them.
fn volume(scene: &Scene, name: &str, root: &str) -> Result<()> {
    let namespace = &scene.namespace;
    let id = format!("{}-{name}", scene.namespace);
    let attributes = json!({
        "fluid_path": format!("{root}/thin/{namespace}/{name}/fuse"), "mount_type": "tmpfs",
        "runtime_namespace": namespace, "runtime_name": name, "mount_pod_node_selector_key": format!("fluid.io/f-{id}"),
    });
    let volume = json!({
        "accessModes": ["ReadOnlyMany"], "capacity": {"storage": "1Gi"}, "claimRef": {"namespace": namespace, "name": name},
        "csi": {"driver": "fuse.csi.fluid.io", "volumeHandle": id, "volumeAttributes": attributes},
    });
    let pvc = json!({"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": id});
    for (kind, name, spec) in [("PersistentVolume", id.as_str(), volume), ("PersistentVolumeClaim", name, pvc)] {
        scene.kubectl.create(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}))?;
    }
    Ok(())
}

fn fuse_daemon_set(scene: &Scene, name: &str, root: &str) -> Result<()> {
    let folder = format!("{root}/thin/{}/{name}", scene.namespace);
    let labels = json!({"app.kubernetes.io/component": "fuse", "release": name});
    let pod = json!({
        "nodeSelector": {format!("fluid.io/f-{}-{name}", scene.namespace): "true"},
        "volumes": [{"name": "mount", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}],
        "containers": [{
            "name": "fuse", "image": BUSYBOX_IMAGE, "command": ["sh", "-ec", SCRIPT, format!("{folder}/fuse")],
            "securityContext": {"privileged": true},
            "volumeMounts": [{"name": "mount", "mountPath": folder, "mountPropagation": "Bidirectional"}],
        }],
    });
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let metadata = json!({"name": name, "labels": labels});
    let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec});
    scene.kubectl.create(set).map(drop)
}

#[test]
fn a_volume_is_served_under_its_own_root_if_its_fuse_pods_mount_there() -> Result<()> {
    let Some(scene) = Scene::new("roots")? else { return Ok(()) };
    let root = format!("/var/{}", scene.namespace);
    // The node's root is read-only.
    let volumes = [("data", &*root, &*root), ("stray", "/etc", &*root), ("former", "/runtime-mnt", "/runtime-mnt")];
    for (name, of_volume, of_pods) in volumes {
        fuse_daemon_set(&scene, name, of_pods)?;
        volume(&scene, name, of_volume)?;
        let reader = scene.reader(name).with_spec(|spec| {
            spec["volumes"][0]["persistentVolumeClaim"]["claimName"] = name.into();
        });
        scene.kubectl.create(reader.manifest())?;
    }
    let read = || scene.exec("data", &["cat", "/data/pod"]).map(|text| text.trim().to_owned());
    eventually_eq("the FUSE pod's file", true, || Ok(read()? == scene.fuse_pods(".metadata.name")?))?;
    scene.await_event("stray", "FailedMount", "or where the FUSE pods of runtime")?;
    scene.await_event("former", "FailedMount", "mounts under /runtime-mnt, which this node cannot provide")?;
    assert!(!scene.node.path("/etc/thin").exists());

    // A new plugin finds the root again, and what it unmounts there goes from the node.
    let _plugin = scene.cluster.reserve_csi_plugin()?;
    let system = scene.cluster.kubectl().in_namespace("forebay-system");
    system.run(&["delete", "pod", &super::plugin_pod(&scene)?, "--timeout=300s"])?;
    scene.kubectl.run(&["delete", "pods", "data", "stray", "former", "--timeout=300s"])?;
    let unlabel: Vec<String> = scene.node_labels()?.iter().map(|label| format!("{label}-")).collect();
    scene.kubectl.run(&["label", "node", NODE, &unlabel[0], &unlabel[1]])?;
    eventually_eq("the mounts to go", 0, || Ok(scene.mounts()?.len()))?;
    eventually_eq("the folders to go", 0, || Ok(std::fs::read_dir(scene.node.path(&root))?.count()))?;
    volumes.iter().try_for_each(|(name, ..)| scene.unshare(name))?;
    scene.finish()
}
