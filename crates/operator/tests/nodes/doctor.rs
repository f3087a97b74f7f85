//! `forebay up`, `status` and `doctor`, on failures of real kubelets and a real store.

use anyhow::Result;
use serde_json::json;

use crate::commands::scene::Scene;

const CANARY: &str = "CANARY-91c4";

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_it_names_a_wrong_key_an_unreachable_store_and_a_missing_image() -> Result<()> {
    let Some(scene) = Scene::new("doctor")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let relay = scene.cluster.s3_relay()?;
    let wrong = json!({"access-key": "CANARY-id", "secret-key": CANARY});
    kubectl.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "wrong"}, "stringData": wrong}))?;
    scene.up("image", "keys", &relay.endpoint(), 0)?;
    scene.until("doctor", 0, &["✓ Operator       Available", "✓ RBAC", "ready on 2 of 2 nodes", "1 of 1 ready"])?;
    let image = json!({"spec": {"fuse": {"image": "localhost/absent", "imageTag": "1", "imagePullPolicy": "Never"}}});
    kubectl.run(&["patch", "thinruntime/image", "--type=merge", "-p", &image.to_string()])?;
    scene.await_text("daemonset/image-fuse", "localhost/absent:1")?;
    kubectl.create(scene.reader("image", "node1").manifest())?;
    scene.up("key", "wrong", &relay.endpoint(), 1)?;
    // The test's own server, on a port where it does not listen.
    scene.up("endpoint", "keys", "http://relay.storage.svc:9", 1)?;

    scene.await_text("dataset/image", "FuseNotReady")?;
    let key =
        ["InvalidAccessKeyId", "Fix:   The store refuses the key. Put one that may read the source in Secret wrong"];
    let endpoint = ["refused", "its Secret or by kubectl edit dataset endpoint"];
    let image = ["cannot pull image localhost/absent:1", "or name another: kubectl edit thinruntime image"];
    scene.until("doctor", 1, &[&key[..], &endpoint, &image, &["0 of 3 ready"]].concat())?;
    scene.until("status image", 0, &[image[0], "✗ FUSE", "1 waiting"])?;

    let folder = tempfile::tempdir()?;
    let file = folder.path().join("bundle.tar");
    scene.forebay(&format!("doctor --bundle {}", file.display()))?;
    let bundle = std::fs::read_to_string(file)?;
    assert!(
        ["logs/forebay-operator-", "logs/forebay-csi-", "name: image-fuse-"].iter().all(|text| bundle.contains(text))
    );
    assert!(!bundle.contains("CANARY") && !bundle.contains(&scene.cluster.s3().secret_key));

    // Applies the fix that `doctor` printed.
    kubectl.apply(scene.cluster.s3().secret("wrong"))?;
    kubectl.create(scene.reader("key", "node1").manifest())?;
    scene.await_text("pod/key-reader", "phase: Succeeded")?;
    assert_eq!(kubectl.run(&["logs", "key-reader"])?, "world");
    Ok(())
}

/// It takes the plugin from a node, so it is among the tests that run one at a time.
#[test]
#[ignore = "slow"]
fn slow_it_names_a_node_with_no_csi_pod() -> Result<()> {
    let Some(scene) = Scene::new("doctor-csi")? else { return Ok(()) };
    let relay = scene.cluster.s3_relay()?;
    scene.up("data", "keys", &relay.endpoint(), 0)?;
    let system = scene.cluster.kubectl().in_namespace("forebay-system");
    // With OnDelete, the other node's pod is left running.
    let pin = |strategy: &str, node: Option<&str>| {
        let pod = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}});
        let patch = json!({"spec": {"updateStrategy": {"type": strategy}, "template": pod}});
        system.run(&["patch", "daemonset/forebay-csi", "--type=merge", "-p", &patch.to_string()])
    };
    pin("OnDelete", Some("node1"))?;
    let reported = (|| {
        scene.until("doctor", 1, &["ready on 1 of 2 nodes", "node node2 has no CSI pod"])?;
        scene.kubectl.create(scene.reader("data", "node2").manifest())?;
        scene.until("doctor", 1, &["pod data-reader waits: node node2 has no CSI pod", "csi.nodeSelector"])?;
        scene.until("status", 0, &["PodsWaiting"])
    })();
    pin("RollingUpdate", None)?;
    reported?;
    scene.await_text("pod/data-reader", "phase: Succeeded")?;
    scene.until("doctor", 0, &["ready on 2 of 2 nodes"])
}
