//! Read-only holds inside containers, whose runtime clears a mount's own flag.

use anyhow::{Result, ensure};
use forebay_testkit::{Pod, eventually, eventually_eq};
use serde_json::json;

use super::scene::{NODE, Scene};
use super::sharing::{read_only, with_sub_path};

const READ_ONLY: &str = "Read-only file system";
const WRITES: [&str; 2] = ["touch /data/out/new", "touch /sub/new"];

/// Ignores the `ro` in `MOUNT_OPTIONS`. It mounts `late` once its folder on the node has a file of that name.
const WRITABLE: &str = r#"mkdir -p "$MOUNT_POINT" /tmp/new
    mount -t tmpfs tmpfs /tmp/new
    mkdir /tmp/new/out /tmp/new/late
    mount -o bind /tmp/new "$MOUNT_POINT"
    (until rm "${MOUNT_POINT%/*}/late"; do sleep 0.2; done 2>/dev/null; mount -t tmpfs late "$MOUNT_POINT/late") & :"#;

fn reader(name: &str) -> Pod {
    let pod = Pod::new(name, &["sleep", "3000"]).on_node(NODE).with_claim("data", "/data");
    with_sub_path(pod, "/sub", "out").with_spec(|spec| spec["restartPolicy"] = "Always".into())
}

/// As it starts, after a repair, and in a container that starts after that.
fn stays_read_only(scene: &Scene, end_mount: impl FnOnce() -> Result<()>) -> Result<()> {
    scene.require_refusals("reader", &WRITES, READ_ONLY)?;
    end_mount()?;
    scene.await_event("reader", "FuseRecoverSucceed", "Moved volume")?;
    scene.require_refusals("reader", &WRITES, READ_ONLY)?;
    scene.kill_container("reader", "3000")?;
    eventually_eq("the restart", "1", || scene.field("pod/reader", ".status.containerStatuses[0].restartCount"))?;
    eventually("the container", || scene.shell("reader", "true"))?;
    scene.require_refusals("reader", &WRITES, READ_ONLY)
}

#[test]
fn a_read_only_reference_to_a_writable_source_is_never_writable() -> Result<()> {
    let (Some(source), Some(guest)) = (Scene::new("writable")?, Scene::new("viewer")?) else { return Ok(()) };
    let bucket = source.serve_bucket(json!({}))?;
    source.grant("shared-with", "*")?;
    source.grant("writable-by", "*")?;
    guest.refer_to(&source, "ReadOnlyMany")?;
    guest.await_pvc()?;
    read_only(reader("reader")).start(&guest.kubectl)?;
    guest.kubectl.create(reader("careless").manifest())?;
    guest.await_event("careless", "ReadOnlyRequired", "Set readOnly: true")?;
    assert_eq!(guest.field("pod/careless", ".status.phase")?, "Pending");

    stays_read_only(&guest, || source.node.abort_fuse_mount(&source.namespace, "data"))?;
    assert_eq!(bucket.list()?, ["in/a", "out/a"]);
    guest.kubectl.run(&["delete", "pods", "--all", "--timeout=300s"])?;
    guest.finish().and(source.finish())
}

#[test]
fn a_profile_that_ignores_ro_is_read_only_with_a_link_and_with_late_mounts() -> Result<()> {
    let Some(scene) = Scene::new("careless")? else { return Ok(()) };
    let link =
        json!([{"labels": {"fluid.io/node-publish-method": "symlink"}, "selector": {"kind": "PersistentVolume"}}]);
    let annotations =
        json!({"data.fluid.io/metadataList": link.to_string(), "fluid.io/skip-check-mount-ready-target": "All"});
    // Created and not applied, so that the next apply leaves the annotations.
    scene.kubectl.create(json!({
        "apiVersion": "data.fluid.io/v1alpha1", "kind": "ThinRuntime",
        "metadata": {"name": "data", "annotations": annotations}, "spec": {"profileName": scene.namespace},
    }))?;
    scene.serve(WRITABLE, json!({}))?;
    let attributes = scene.field(&format!("pv/{}-data", scene.namespace), ".spec.csi.volumeAttributes")?;
    ensure!(attributes.contains("symlink") && attributes.contains("skip-check"), "{attributes}");
    reader("reader").start(&scene.kubectl)?;
    stays_read_only(&scene, || scene.delete_pod(&scene.fuse_pods(".metadata.name")?))?;

    std::fs::write(scene.node.path(scene.folder().join("late")), "")?;
    eventually("the late mount", || scene.shell("reader", "grep -q ' /data/late ' /proc/mounts"))?;
    scene.require_refusals("reader", &["touch /data/late/new"], READ_ONLY)?;
    scene.delete_pod("reader")?;
    scene.finish()
}
