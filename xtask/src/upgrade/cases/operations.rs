//! DataLoads of the last release, which must not run again, and a new kind of operation that runs after one.

use anyhow::Result;
use forebay_testkit::Cluster;
use forebay_testkit::cluster::layout::BUSYBOX_IMAGE;
use serde_json::{Value, json};

use super::rclone;
use crate::upgrade::Upgrade;
use crate::upgrade::fixture::{Fixture, await_eq, ensure_eq};
use crate::upgrade::sample::HOT;

pub fn run(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let fixture = &Fixture::new(cluster, "operations")?;
    fixture.serve(rclone::read_only_dataset(fixture), "ThinRuntime", rclone::runtime())?;
    let create = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({"name": name});
        fixture
            .kubectl
            .create(json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}))
    };
    let await_phase = |object: &str, phase: &str| await_eq(object, phase, || fixture.field(object, "{.status.phase}"));
    let identities = || {
        let objects = ["job/warm-loader-job", "cronjob/yearly-loader-job"];
        objects.iter().map(|object| fixture.field(object, "{.metadata.uid}")).collect::<Result<String>>()
    };
    create("DataLoad", "yearly", json!({"dataset": {"name": "data"}, "policy": "Cron", "schedule": "@yearly"}))?;
    create("DataLoad", "warm", json!({"dataset": {"name": "data"}, "target": [{"path": "/in/hot"}]}))?;
    await_phase("dataload/warm", "Complete")?;
    let before = identities()?;
    upgrade.wait()?;

    let source = format!(
        "sha256sum {} | grep {}",
        fixture.sample_path(HOT),
        HOT.checksum().split(' ').next().unwrap_or_default()
    );
    let spec = json!({
        "dataset": {"name": "data", "mountPath": "/data"},
        "processor": {"script": {"image": BUSYBOX_IMAGE, "source": source}},
        "runAfter": {"kind": "DataLoad", "name": "warm", "affinityStrategy": {"policy": "Require"}},
    });
    create("DataProcess", "check", spec)?;
    await_phase("dataprocess/check", "Complete")?;
    ensure_eq("the loads' Job and CronJob", &identities()?, &before)?;
    fixture.kubectl.run(&["delete", "dataset/data", "--timeout=180s"]).map(drop)
}
