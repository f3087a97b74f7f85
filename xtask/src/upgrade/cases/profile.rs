//! A ThinRuntimeProfile of the user's own.

use anyhow::{Context, Result};
use forebay_testkit::Cluster;
use forebay_testkit::cluster::layout::BUSYBOX_IMAGE;
use serde_json::json;

use crate::upgrade::Upgrade;
use crate::upgrade::reader::{COLD, HOT};
use crate::upgrade::scene::Scene;
use crate::upgrade::story::Story;

pub fn run(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let scene = &Scene::new(cluster, "profile")?;
    let fill = [HOT, COLD].map(|sample| format!("seq {} > /new/in/{}", sample.lines, sample.name)).join("; ");
    let script = format!(
        "trap 'umount $MOUNT_POINT; exit 0' TERM
        mkdir -p /new $MOUNT_POINT; mount -t tmpfs shelf /new; mkdir /new/in; {fill}
        mount -o bind /new $MOUNT_POINT; sleep inf & wait"
    );
    let (image, tag) = BUSYBOX_IMAGE.split_once(':').context("the image has no tag")?;
    let fuse = json!({"image": image, "imageTag": tag, "command": ["sh", "-ec", script]});
    scene.kubectl.create(json!({
        "apiVersion": "data.fluid.io/v1alpha1", "kind": "ThinRuntimeProfile", "metadata": {"name": scene.namespace},
        "spec": {"fileSystemType": "tmpfs", "fuse": fuse},
    }))?;
    let dataset = json!({"mounts": [{"name": "in", "mountPoint": "memo://shelf"}]});
    scene.serve(dataset, "ThinRuntime", json!({"profileName": scene.namespace}))?;
    Story::tell(scene, upgrade)?;
    scene.kubectl.run(&["delete", "thinruntimeprofile", &scene.namespace, "--timeout=120s"]).map(drop)
}
