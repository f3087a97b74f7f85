//! The limit for any operator: the writes that the API cannot do without, each as small as it may be, and no checks.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures::TryStreamExt;
use kube::api::{DynamicObject, Patch};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, from_value, json};
use tokio::sync::Semaphore;

use super::fixture::{FLUID, NAMESPACE, object};

const AT_ONCE: usize = 16;
const PAIR: [&str; 2] = ["Dataset", "ThinRuntime"];

pub async fn run() -> Result<()> {
    let client = Client::try_default().await?;
    let turns = Arc::new(Semaphore::new(AT_ONCE));
    let runtimes = watcher(api(&client, FLUID, "ThinRuntime"), Default::default()).default_backoff();
    let mut runtimes = std::pin::pin!(runtimes.applied_objects());
    let mut begun = HashSet::new();
    while let Some(runtime) = runtimes.try_next().await? {
        let is_leaving = runtime.metadata.deletion_timestamp.is_some();
        if (is_leaving || runtime.finalizers().is_empty()) && begun.insert((runtime.uid(), is_leaving)) {
            let client = client.clone();
            let turns = turns.clone();
            tokio::spawn(async move {
                let _turn = turns.acquire().await;
                let done = if is_leaving {
                    release(&client, &runtime.name_any()).await
                } else {
                    bind(&client, &runtime).await
                };
                done.unwrap_or_else(|error| eprintln!("{error:#}"));
            });
        }
    }
    Ok(())
}

fn api(client: &Client, version: &str, kind: &str) -> Api<DynamicObject> {
    let resource = forebay_testkit::resource(version, kind);
    match kind {
        "PersistentVolume" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), NAMESPACE, &resource),
    }
}

async fn set_finalizers(client: &Client, name: &str, finalizers: Value) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
    for kind in PAIR {
        api(client, FLUID, kind).patch(name, &Default::default(), &patch).await?;
    }
    Ok(())
}

async fn bind(client: &Client, runtime: &DynamicObject) -> Result<()> {
    let name = runtime.name_any();
    set_finalizers(client, &name, json!(["bench.example/baseline"])).await?;
    let owned =
        json!({"ownerReferences": [{"apiVersion": FLUID, "kind": PAIR[1], "name": name, "uid": runtime.uid()}]});
    let labels = json!({"for": name});
    let size = json!({"storage": "1Gi"});
    let modes = ["ReadOnlyMany"];
    let pod = json!({"metadata": {"labels": labels}, "spec": {"nodeSelector": labels, "containers": [{"name": "a", "image": "a"}]}});
    let volume = json!({
        "accessModes": modes, "capacity": size, "claimRef": {"namespace": NAMESPACE, "name": name},
        "csi": {"driver": "fuse.csi.fluid.io", "volumeHandle": name},
    });
    let pvc = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
    for (version, kind, body) in [
        ("v1", "ConfigMap", json!({"metadata": owned})),
        (
            "apps/v1",
            "DaemonSet",
            json!({"metadata": owned, "spec": {"selector": {"matchLabels": labels}, "template": pod}}),
        ),
        ("v1", "PersistentVolume", json!({"spec": volume})),
        ("v1", "PersistentVolumeClaim", json!({"spec": pvc})),
    ] {
        api(client, version, kind)
            .create(&Default::default(), &from_value(object(version, kind, &name, body))?)
            .await?;
    }
    let mut of_runtime = json!({"valueFile": "", "masterPhase": "", "workerPhase": "", "fusePhase": "Ready"});
    for part in ["Master", "Worker", "Fuse"] {
        let ready = format!("{}NumberReady", part.to_lowercase());
        for count in [format!("desired{part}NumberScheduled"), format!("current{part}NumberScheduled"), ready] {
            of_runtime[count] = 0.into();
        }
    }
    for (kind, status) in [(PAIR[1], of_runtime), (PAIR[0], json!({"phase": "Bound", "conditions": []}))] {
        api(client, FLUID, kind)
            .patch_status(&name, &Default::default(), &Patch::Merge(json!({"status": status})))
            .await?;
    }
    Ok(())
}

async fn release(client: &Client, name: &str) -> Result<()> {
    for kind in ["PersistentVolumeClaim", "PersistentVolume"] {
        api(client, "v1", kind).delete(name, &Default::default()).await?;
    }
    set_finalizers(client, name, Value::Null).await
}
