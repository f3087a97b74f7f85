//! An Alluxio with a master and a worker.

use anyhow::Result;
use forebay_testkit::Cluster;
use forebay_testkit::cluster::layout::ALLUXIO_IMAGE;
use serde_json::json;

use super::rclone::read_only_dataset;
use crate::upgrade::Upgrade;
use crate::upgrade::scene::Scene;
use crate::upgrade::story::Story;

pub fn run(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let scene = &Scene::new(cluster, "alluxio")?;
    let mut dataset = read_only_dataset(scene);
    dataset["mounts"][0]["options"]["alluxio.underfs.s3.inherit.acl"] = "false".into();
    let runtime = json!({"alluxioVersion": {"image": ALLUXIO_IMAGE}, "replicas": 1, "jvmOptions": ["-Xmx512m"]});
    scene.serve(dataset, "AlluxioRuntime", runtime)?;
    Story::tell(scene, upgrade)
}
