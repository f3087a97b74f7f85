//! An edit that needs a new mount reaches a FUSE pod once no pod on its node uses it.

use anyhow::Result;
use forebay_testkit::eventually_eq;
use serde_json::json;

use super::scene::{NODE, Scene};

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_an_outdated_fuse_pod_is_replaced_once_no_volume_uses_it() -> Result<()> {
    let Some(scene) = Scene::new("idle")? else { return Ok(()) };
    let settings = |edition: &str| {
        let options = json!({"default-permissions": (edition == "2").to_string()});
        json!({"env": [{"name": "EDITION", "value": edition}], "options": options})
    };
    let edit = |edition| scene.set_native_fuse(settings(edition));
    let edition = || scene.fuse_pods(".spec.containers[0].env[?(@.name=='EDITION')].value");
    let bucket = scene.serve_bucket(settings("1"))?;
    scene.share("shared", "out")?;
    scene.reader("owner").start(&scene.kubectl)?;
    let guest = scene.reader("guest");
    guest
        .with_spec(|spec| spec["volumes"][0]["persistentVolumeClaim"]["claimName"] = "shared".into())
        .start(&scene.kubectl)?;
    let fuse_pod = scene.fuse_pods(".metadata.name")?;

    let mark = || scene.fuse_pods(r".metadata.labels.forebay\.io/outdated");
    for (edition, expected) in [("2", "true"), ("1", ""), ("2", "true")] {
        edit(edition)?;
        eventually_eq("the mark", expected, mark)?;
    }
    scene.await_in_dataset_status("1 FUSE pod runs older settings")?;
    scene.await_in_dataset_status(&format!("on node {NODE}: {fuse_pod}"))?;
    scene.delete_pod("owner")?;
    scene.exec("guest", &["sh", "-c", "printf kept > /data/result"])?;
    assert_eq!(scene.fuse_pods(".metadata.name")?, fuse_pod);
    assert_eq!(scene.fuse_pods(".metadata.deletionTimestamp")?, "");

    scene.delete_pod("guest")?;
    eventually_eq("the successor", "2", edition)?;
    assert_eq!(bucket.get("out/result")?, b"kept");

    // The node is idle now.
    eventually_eq("the successor to run", "Running", || scene.fuse_pods(".status.phase"))?;
    edit("3")?;
    eventually_eq("another successor", "3", edition)?;
    let outdated = || scene.field("dataset/data", ".status.conditions[?(@.type=='FusesOutdated')]");
    eventually_eq("the condition to go", "", outdated)?;
    scene.unshare("shared")?;
    scene.finish()
}
