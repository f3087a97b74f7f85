//! Warming nodes before any reader arrives.

use anyhow::Result;
use forebay_testkit::nodes::loads::{ODD_PATH, ended, start};
use forebay_testkit::nodes::scene::disk_usage;
use forebay_testkit::world::forebay;
use forebay_testkit::{bytes, eventually_eq};
use serde_json::json;

use super::{MIB, scene};

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_a_load_warms_the_chosen_nodes_and_reports_what_does_not_fit() -> Result<()> {
    let Some(scene) = scene("warming")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let content = bytes::random(3 * MIB)?;
    for key in [&format!("{}/a", &ODD_PATH[1..]), &format!("{}/deep/b", &ODD_PATH[1..]), "more/c", "more/d", "more/e"] {
        scene.bucket.put(key, &content)?;
    }
    let mut mount = scene.mount("all", "");
    mount["path"] = "/".into();
    scene.dataset("ReadOnlyMany", &[mount])?;
    scene.runtime("10Mi", json!({}))?;

    let namespace = scene.bucket.name();
    let args = ["load", "data", ODD_PATH, "--node=node1,node2", "--timeout=4m", "--namespace", namespace];
    // A load needs the CSI plugin on both nodes.
    let reserved = scene.cluster.reserve_csi_plugin()?;
    let output = forebay().args(args).output()?;
    drop(reserved);
    let printed = String::from_utf8([output.stderr, output.stdout].concat())?;
    assert!(
        output.status.success() && printed.contains("Loaded 12.00MiB of 12.00MiB (4 of 4 files) on node1, node2."),
        "{printed}"
    );
    let loaded = scene.relay.traffic().downloaded;
    assert!(loaded >= 12 * MIB as u64);
    for node in ["node1", "node2"] {
        let reader = scene.pod(node, "cat /data/day*/a /data/day*/deep/b | sha256sum").on_node(node);
        assert_eq!(reader.run(kubectl)?, format!("{}  -\n", bytes::sha256(&content.repeat(2))));
    }
    let read = scene.relay.traffic().downloaded - loaded;
    println!("the load took {loaded} bytes from the bucket, and the first readers {read}\n{printed}");
    assert!(read < 6 * MIB as u64 / 100, "the first readers took {read} bytes");

    let on_node = json!({"kubernetes.io/hostname": "node1"});
    start(kubectl, "all", "data", json!({"nodeSelector": on_node}))?;
    let full = ended(kubectl, "all")?;
    assert!(full.starts_with("CacheFull: Not all was loaded on node1") && full.contains("of 15.00MiB"), "{full}");
    assert!(disk_usage(&scene.cache()) < 11 * MIB as u64);

    // It would take long, and must not keep its Dataset for that long.
    scene.bucket.put("slow/f", &content)?;
    scene.relay.throttle(Some(32 << 10));
    start(
        kubectl,
        "slow",
        "data",
        json!({"nodeSelector": on_node, "target": [{"path": "/slow"}], "loadMetadata": true}),
    )?;
    eventually_eq("the load to run", "Executing", || Ok(kubectl.get(&["dataload/slow"])?["status"]["phase"].take()))?;
    kubectl.run(&["delete", "dataset/data", "--timeout=300s"])?;
    eventually_eq("the loads to go", "", || kubectl.run(&["get", "dataloads,jobs", "-o=name"]))
}
