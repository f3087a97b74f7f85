//! Who gets a volume, from a mock of the API server.

use std::{fs, os::unix::fs::MetadataExt};

use forebay_api::inline::{AwaitedDisk, CACHE_ROOTS, DISKS_OF_NODE, InlineVolume, Purpose};
use serde_json::{Value, from_value, json};
use tempfile::TempDir;
use tonic::{Code, Status};

use super::*;
use crate::{Options, caches::NativeCache, cluster::MockCluster, events::PodRef, host::Host};

fn cache(root: &str, disks: Vec<AwaitedDisk>) -> Value {
    json!(InlineVolume { dataset: "pics".into(), purpose: Purpose::Cache { root: root.into(), disks } }.volume("cache"))
}

/// A FUSE pod with its DaemonSet and its volume.
fn objects() -> Value {
    let socket = InlineVolume { dataset: "pics".into(), purpose: Purpose::Socket }.volume("socket");
    let spec = json!({
        "nodeName": "node1", "nodeSelector": {"fluid.io/f-lab-pics": "true"},
        "containers": [
            {"name": "proxy", "securityContext": {"runAsUser": 1337}},
            {"name": "fuse", "securityContext": {"runAsUser": 1000680000}, "volumeMounts": [{"name": "cache", "mountPath": "/c"}]},
        ],
        "volumes": [socket, cache("/ssd", Vec::new())],
    });
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "pics-fuse", "uid": "set", "controller": true});
    let attributes = json!({"runtime_namespace": "lab", "runtime_name": "pics", "mount_type": "fuse.forebay"});
    json!({
        "pod": {"metadata": {"namespace": "lab", "uid": "pod", "labels": {}, "ownerReferences": [owner]}, "spec": spec},
        "set": {"metadata": {"name": "pics-fuse", "uid": "set"}, "spec": {"selector": {}, "template": {"spec": spec}}},
        "pv": {"metadata": {"annotations": {CACHE_ROOTS: r#"["/ssd"]"#}}, "spec": {
            "claimRef": {"namespace": "lab", "name": "pics"},
            "csi": {"driver": "fuse.csi.fluid.io", "volumeHandle": "lab-pics", "volumeAttributes": attributes},
        }},
    })
}

fn options(node: &TempDir) -> Options {
    let mut options = Options::new("node1");
    options.kubelet_root = node.path().join("kubelet");
    options.host_root = Some(node.path().into());
    options
}

async fn ask(node: &TempDir, volume: &str, edits: &[(&str, Value)]) -> Result<Verified, Status> {
    let mut objects = objects();
    for (pointer, value) in edits {
        *objects.pointer_mut(pointer).unwrap() = value.clone();
    }
    let [pod, set, pv] = ["pod", "set", "pv"].map(|kind| objects[kind].clone());
    let mut cluster = MockCluster::new();
    cluster.expect_pod().returning(move |_| Ok(from_value(pod.clone()).unwrap()));
    cluster.expect_named_daemon_set().returning(move |namespace, name| {
        Ok(from_value::<Option<_>>(set.clone()).unwrap().filter(|_| (namespace, name) == ("lab", "pics-fuse")))
    });
    cluster.expect_persistent_volume().returning(move |_| Ok(from_value(pv.clone()).unwrap()));
    let pod_ref = PodRef { namespace: "lab".into(), name: "pics-fuse-1".into(), uid: "pod".into() };
    verify(&cluster, &options(node), &pod_ref, volume).await
}

#[tokio::test]
async fn only_the_datasets_own_fuse_pod_gets_its_volumes() {
    let node = TempDir::new().unwrap();
    assert_eq!(ask(&node, "cache", &[]).await.unwrap().user("cache"), 1000680000);
    let dataset = "/pod/spec/volumes/0/csi/volumeAttributes/dataset";
    let root = "/pod/spec/volumes/1/csi/volumeAttributes/root";
    for (pointer, value, code) in [
        ("/pod", Value::Null, Code::NotFound),
        ("/pod/metadata/uid", json!("namesake"), Code::NotFound),
        ("/pod/spec/nodeName", json!("node2"), Code::NotFound),
        ("/pod/metadata/ownerReferences", json!([]), Code::PermissionDenied),
        ("/pod/metadata/ownerReferences/0/uid", json!("another"), Code::PermissionDenied),
        ("/pod/metadata/labels", json!({"app.kubernetes.io/component": "sweep"}), Code::PermissionDenied),
        (dataset, json!("another"), Code::PermissionDenied),
        (dataset, json!("../other/pics"), Code::InvalidArgument),
        (root, json!("/etc"), Code::PermissionDenied),
        ("/set", Value::Null, Code::PermissionDenied),
        ("/pv", Value::Null, Code::FailedPrecondition),
        ("/pv/metadata/annotations", json!({}), Code::PermissionDenied),
        ("/pv/spec/claimRef/namespace", json!("other"), Code::FailedPrecondition),
        ("/pv/spec/csi/volumeAttributes/runtime_namespace", json!("other"), Code::FailedPrecondition),
        ("/pv/spec/csi/volumeAttributes/mount_type", json!("fuse.juicefs"), Code::FailedPrecondition),
    ] {
        let refusal = ask(&node, "socket", &[(pointer, value)]).await.err();
        assert_eq!(refusal.map(|status| status.code()), Some(code), "{pointer}");
    }
}

#[tokio::test]
async fn a_root_that_is_in_use_on_the_node_stays_allowed() {
    let node = TempDir::new().unwrap();
    let moved = [("/pv/metadata/annotations", json!({CACHE_ROOTS: r#"["/hdd"]"#}))];
    let refusal = ask(&node, "cache", &moved).await.err().unwrap();
    assert!(refusal.message().starts_with("cache path /ssd is not allowed"), "{refusal}");
    let cache = NativeCache::new(&options(&node), "/ssd", "lab", "pics").unwrap();
    cache.provide(rustix::process::geteuid().as_raw(), Some(("pod".into(), "pics-fuse".into()))).await.unwrap();
    assert!(ask(&node, "cache", &moved).await.is_ok());
}

#[tokio::test]
async fn a_sweep_gets_only_the_cache_of_a_dataset_that_is_gone() {
    let node = TempDir::new().unwrap();
    let sweep = ("/pod/metadata/labels", json!({"app.kubernetes.io/component": "sweep"}));
    assert!(ask(&node, "cache", std::slice::from_ref(&sweep)).await.is_err());
    let gone = [sweep, ("/pv", Value::Null)];
    assert!(matches!(ask(&node, "cache", &gone).await.unwrap().role, Role::Sweep));
    assert!(ask(&node, "socket", &gone).await.is_err());
}

#[tokio::test]
async fn a_cache_waits_until_its_disks_marker_matches() {
    let node = TempDir::new().unwrap();
    let disk = AwaitedDisk { node_config: "fast".into(), mount_point: "/ssd".into(), marker: "disk-1".into() };
    let mut verified = ask(&node, "cache", &[("/pod/spec/volumes/1", cache("/ssd", vec![disk]))]).await.unwrap();
    let mut wait = |of_node: Option<&str>| {
        verified.pod.metadata.annotations = of_node.map(|list| [(DISKS_OF_NODE.into(), list.into())].into());
        require_mounted(&Host::new(node.path().into()), &verified).err().map(|status| status.message().to_owned())
    };
    assert!(wait(None).unwrap().contains("the operator"));
    assert_eq!(wait(Some("[]")), None);

    let listed = Some(r#"[{"nodeConfig":"fast","mountPoint":"/ssd"}]"#);
    let markers = node.path().join("run/forebay/mounted");
    [&markers, &node.path().join("ssd")].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    let device = fs::metadata(node.path()).unwrap().dev();
    fs::write(markers.join("disk-1"), (device + 1).to_string()).unwrap();
    assert!(wait(listed).unwrap().contains("waits for NodeConfig fast to mount /ssd"));
    fs::write(markers.join("disk-1"), device.to_string()).unwrap();
    assert_eq!(wait(listed), None);
}
