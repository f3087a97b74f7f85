//! Which cache pods wait for a NodeConfig, and on which nodes.

use anyhow::Result;
use forebay_testkit::world::{bucket, in_lab, rclone, with};
use serde_json::{Value, json};

use super::Config;

fn verdict(pod: &Value) -> &Value {
    &pod["metadata"]["annotations"]["forebay.io/disks-of-node"]
}

#[test]
fn only_pods_with_a_folder_on_the_mount_wait_and_only_on_selected_nodes() -> Result<()> {
    in_lab("gate", |lab| {
        let cache =
            |path: &str| json!({"tieredstore": {"levels": [{"mediumtype": "SSD", "path": path, "quota": "1Gi"}]}});
        let workers = with(lab.profile(json!({"worker": {"enabled": true, "image": "nfs:1"}}))?, cache("/mnt/gate/w"));
        lab.pair("near", bucket(), with(rclone(), cache("/mnt/gate/cache")))?;
        lab.pair("far", bucket(), with(rclone(), cache("/mnt/gateway")))?;
        lab.pair("busy", bucket(), workers)?;
        lab.ready("dataset/near")?;
        lab.ready("dataset/far")?;
        let far = lab.get(&["daemonset/far-fuse"])?;

        let config = Config::new(
            lab,
            json!({"localDiskSetup": {"mounts": [{"device": "/dev/none", "mountPoint": "/mnt/gate/"}]}}),
        )?;
        let pod_of = |workload: &Value| workload["spec"]["template"]["spec"].clone();
        let is_gated = |workload: &Value| pod_of(workload)["initContainers"][0]["name"] == "await-disks";
        lab.until("statefulset/busy-worker", is_gated)?;
        // The CSI plugin waits for the native engine's cache, so that its pod needs no host path.
        let near = lab.until("daemonset/near-fuse", |set| pod_of(set)["volumes"].to_string().contains("nodeConfig"))?;
        assert!(!is_gated(&near) && !near.to_string().contains("hostPath"));

        let running = json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}});
        let gate = json!({"name": "await-disks", "image": "a", "imageID": "", "ready": false, "restartCount": 0, "state": running});
        for (node, pool) in [("gate-in", "gate"), ("gate-out", "other")] {
            lab.node(node, json!({"pool": pool}))?;
            // It keeps the agent off the node, and no FUSE pod.
            lab.run(&["taint", "node", node, "gpu=yes:NoSchedule"])?;
            lab.pod_of("statefulset/busy-worker", node, node, json!({"initContainerStatuses": [gate]}))?;
            lab.pod_of("daemonset/near-fuse", &format!("{node}-inline"), node, json!({"phase": "Pending"}))?;
        }
        let disks = r#"[{"nodeConfig":"gate","mountPoint":"/mnt/gate"}]"#;
        lab.until("pod/gate-in", |pod| verdict(pod) == disks)?;
        lab.until("pod/gate-out", |pod| verdict(pod) == "[]")?;
        lab.until("pod/gate-in-inline", |pod| verdict(pod) == disks)?;
        lab.until("pod/gate-out-inline", |pod| verdict(pod) == "[]")?;
        let waits = "pod gate-in on node gate-in waits for NodeConfig gate to mount /mnt/gate";
        lab.until("thinruntime/busy", |runtime| runtime["status"]["conditions"].to_string().contains(waits))?;

        config.agent("gate-out", None)?;
        lab.until("pod/gate-out", |pod| verdict(pod) == disks)?;

        lab.delete(&config.object)?;
        lab.until("statefulset/busy-worker", |set| !is_gated(set))?;
        lab.until("pod/gate-in", |pod| verdict(pod) == "[]")?;
        assert_eq!(
            lab.get(&["daemonset/far-fuse"])?["metadata"]["resourceVersion"],
            far["metadata"]["resourceVersion"]
        );
        Ok(())
    })
}
