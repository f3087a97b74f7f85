//! A writable reference from another namespace, which the last release allowed with no annotation.

use anyhow::{Result, ensure};
use forebay_testkit::Cluster;
use forebay_testkit::cluster::layout::S3_ENDPOINT;
use serde_json::json;

use super::rclone;
use crate::progress;
use crate::upgrade::fixture::{Fixture, OLD_NODE, OTHER_NODE, await_eq, ensure_eq};
use crate::upgrade::{Upgrade, reader, steps};

pub fn run(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let (source, guest) = (&Fixture::new(cluster, "lender")?, &Fixture::new(cluster, "borrower")?);
    source.serve(rclone::writable_dataset(source, S3_ENDPOINT), "ThinRuntime", rclone::runtime())?;
    let mount = json!({"name": "all", "mountPoint": format!("dataset://{}/data", source.namespace)});
    // The operator creates a reference's runtime.
    guest.create("Dataset", json!({"accessModes": ["ReadWriteMany"], "mounts": [mount]}))?;
    guest.await_ready()?;
    reader::start(guest)?;
    let grant = |annotation: &str, list: &str| {
        let annotation = format!("forebay.io/{annotation}={list}");
        source.kubectl.run(&["annotate", "--overwrite", "dataset/data", &annotation])
    };
    upgrade.wait()?;

    await_eq("the reference's reason", "\"SharingDenied\"", || Ok(guest.condition("Ready")?["reason"].to_string()))?;
    let ready = guest.condition("Ready")?;
    ensure!(ready["message"].to_string().contains("forebay.io/shared-with"), "{ready}");
    require_refusal(guest, "first", "forebay.io/shared-with")?;
    grant("shared-with", &guest.namespace)?;
    guest.await_ready()?;
    require_refusal(guest, "second", "forebay.io/writable-by")?;
    reader::ensure_undisturbed(guest)?;
    guest.exec(reader::POD, "echo kept > /data/out/kept")?;

    grant("writable-by", &guest.namespace)?;
    steps::read_samples(guest, OTHER_NODE)?;
    reader::ensure_undisturbed(guest)?;
    ensure_eq("the PVC's deletion", &guest.field("pvc/data", "{.metadata.deletionTimestamp}")?, "")?;

    // A withdrawal reaches a pod that the last release's plugin mounted. The reader holds a file, so it is killed.
    grant("shared-with", "")?;
    await_event(guest, reader::POD, "AccessWithdrawn", "refuse every call")?;
    await_eq("the reader's phase", "Failed", || guest.field(&format!("pod/{}", reader::POD), "{.status.phase}"))?;
    guest.kubectl.run(&["delete", "pods", "--all", "--timeout=120s"])?;
    steps::delete(guest).and_then(|()| steps::delete(source))
}

fn require_refusal(guest: &Fixture, pod: &str, annotation: &str) -> Result<()> {
    guest.kubectl.create(guest.pod(pod, OLD_NODE, &["true"]).manifest())?;
    await_event(guest, pod, "SharingDenied", annotation)?;
    ensure_eq("a refused pod's phase", &guest.field(&format!("pod/{pod}"), "{.status.phase}")?, "Pending")?;
    guest.kubectl.run(&["delete", "pod", pod, "--timeout=120s"]).map(drop)
}

fn await_event(fixture: &Fixture, pod: &str, reason: &str, text: &str) -> Result<()> {
    let selector = format!("--field-selector=involvedObject.name={pod},reason={reason}");
    progress::wait_for(&format!("the event {reason}"), || {
        let messages = fixture.kubectl.run(&["get", "events", &selector, "--output=jsonpath={.items[*].message}"])?;
        ensure!(messages.contains(text), "{pod} has {messages:?}");
        Ok(())
    })
}
