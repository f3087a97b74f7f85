//! An Alluxio with a master and a worker, under a pod that reads and writes.

use anyhow::{Result, ensure};
use forebay_testkit::Cluster;
use forebay_testkit::cluster::layout::ALLUXIO_IMAGE;
use serde_json::json;

use super::rclone::read_only_dataset;
use crate::upgrade::fixture::{Fixture, OLD_NODE, OTHER_NODE, await_eq, ensure_eq};
use crate::upgrade::steps::{self, CommonSteps};
use crate::upgrade::{Upgrade, reader};

const TRY_TO_WRITE: &str = "touch /data/in/refused 2>&1 || true";
const REFUSAL: &str = "touch: /data/in/refused: Read-only file system\n";

pub fn run(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let fixture = &Fixture::new(cluster, "alluxio")?;
    let mut dataset = read_only_dataset(fixture);
    dataset["accessModes"] = json!(["ReadWriteMany"]);
    dataset["mounts"][0]["options"]["alluxio.underfs.s3.inherit.acl"] = "false".into();
    // The last release ignored this field, so the masters must keep running without the backup.
    dataset["dataRestoreLocation"] = json!({"path": "pvc://gone"});
    let runtime = json!({"alluxioVersion": {"image": ALLUXIO_IMAGE}, "replicas": 1, "jvmOptions": ["-Xmx512m"]});
    fixture.serve(dataset, "AlluxioRuntime", runtime)?;
    let steps = CommonSteps::begin(fixture)?;
    let servers = || {
        fixture.kubectl.run(&[
            "get",
            "pods",
            "data-master-0",
            "data-worker-0",
            "--output=jsonpath={.items[*].metadata.uid}",
        ])
    };
    let before = servers()?;
    upgrade.wait()?;

    // The running pod still writes. A new mount is read-only, and the Dataset says why.
    await_eq("the condition WritesDisabled", "\"True\"", || {
        Ok(fixture.condition("WritesDisabled")?["status"].to_string())
    })?;
    steps.serve_new_pods()?;
    ensure_eq("a write on the other node", &fixture.run(OTHER_NODE, TRY_TO_WRITE)?, REFUSAL)?;
    fixture.exec(reader::POD, "echo -n kept >/data/in/written")?;
    await_eq("the upload", "kept", || fixture.object("in/written"))?;
    ensure!(servers()? == before, "a server restarted under the old FUSE pod");

    steps.idle()?;
    ensure_eq("a write through the new FUSE pod", &fixture.run(OLD_NODE, TRY_TO_WRITE)?, REFUSAL)?;
    steps::delete(fixture)
}
