//! One cache for two namespaces, and the installed webhook.

use anyhow::Result;
use forebay_testkit::{Pod, eventually, eventually_eq};
use serde_json::json;

use super::scene;

#[test]
fn another_namespace_is_sent_to_the_cache_and_sees_only_its_sub_path() -> Result<()> {
    let Some(scene) = scene("sharing")? else { return Ok(()) };
    let content = "x".repeat(1 << 20);
    scene.bucket.put("open/big", &content)?;
    scene.bucket.put("closed", "private")?;
    scene.dataset("ReadOnlyMany", &[scene.mount("all", "")])?;
    scene.runtime("1Gi", json!({"cleanPolicy": "OnDemand"}))?;
    scene.pod("owner", "sleep 3600").start(&scene.kubectl)?;
    let checksum = scene.exec("owner", "md5sum < /data/all/open/big")?;
    let fuse = scene.fuse_pod()?["metadata"].take();
    let downloaded = scene.relay.traffic().downloaded;

    let (namespace, guest) = scene.cluster.namespace("guest")?;
    scene.kubectl.run(&["annotate", "dataset/data", &format!("forebay.io/shared-with={namespace}")])?;
    let address = format!("dataset://{}/data/all/open", fuse["namespace"].as_str().unwrap());
    guest.apply(json!({
        "apiVersion": "data.fluid.io/v1alpha1", "kind": "Dataset", "metadata": {"name": "view"},
        "spec": {"mounts": [{"name": "view", "mountPoint": address}]},
    }))?;
    guest.run(&["wait", "--for=condition=Ready", "dataset/view", "--timeout=300s"])?;
    let pod = |name: &str| Pod::new(name, &["sleep", "3600"]).with_claim("view", "/data").manifest().clone();
    let mut reader = pod("reader");
    reader["spec"]["containers"][0]["volumeMounts"][0]["mountPropagation"].take();
    reader["metadata"]["labels"] =
        json!({"fuse.serverful.fluid.io/inject": "true", "fluid.io/dataset.view.sched": "required"});
    eventually("the webhook", || guest.create(&reader))?;
    guest.run(&["wait", "--for=condition=Ready", "pod/reader", "--timeout=240s"])?;
    let spec = guest.get(&["pod/reader"])?["spec"].take();
    assert!(spec["affinity"].to_string().contains("forebay.io/f-"), "{spec}");
    assert_eq!(spec["nodeName"], "node1");
    assert_eq!(spec["containers"][0]["volumeMounts"][0]["mountPropagation"], "HostToContainer");

    let read = |script: &str| guest.run(&["exec", "reader", "--", "sh", "-ec", script]);
    assert_eq!(read("ls /data; ls /data/../closed /data/../open 2>/dev/null || true")?, "big\n");
    assert_eq!(read("md5sum < /data/big")?, checksum);
    assert!(scene.relay.traffic().downloaded - downloaded < content.len() as u64 / 100);
    assert_eq!(scene.exec("owner", "cat /data/all/closed")?, "private");

    // The FUSE pod stays for as long as either namespace reads.
    scene.kubectl.run(&["delete", "pod", "owner", "--timeout=300s"])?;
    assert_eq!(read("md5sum < /data/big")?, checksum);
    let still = scene.fuse_pod()?["metadata"].take();
    assert_eq!((&still["uid"], still["deletionTimestamp"].is_null()), (&fuse["uid"], true));

    guest.run(&["delete", "pods", "--all", "--timeout=300s"])?;
    eventually_eq("the FUSE pod to stop", "", || scene.kubectl.run(&["get", "pods", "-o=name"]))?;
    guest.run(&["delete", "namespace", &namespace, "--wait=false"]).map(drop)
}
