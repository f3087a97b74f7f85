//! DataLoads that run an engine's commands, and what all tests of loads share.

use anyhow::{Context, Result, ensure};
use forebay_testkit::cluster::layout::ALLUXIO_IMAGE;
use forebay_testkit::{Cluster, Kubectl, Pod, Wait, bytes, or_skip};
use serde_json::{Value, json};

/// A path that a shell, or a split at colons, would change.
pub const ODD: &str = "/day=2024-01-01 00:00 a&b'c$d";

const PATIENCE: Wait = Wait::seconds(600);

fn apply(kubectl: &Kubectl, kind: &str, name: &str, spec: Value) -> Result<()> {
    let metadata = json!({"name": name});
    kubectl
        .apply(json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}))
        .map(drop)
}

pub fn start(kubectl: &Kubectl, name: &str, dataset: &str, mut spec: Value) -> Result<()> {
    spec["dataset"] = json!({"name": dataset});
    apply(kubectl, "DataLoad", name, spec)
}

/// Waits for the load's end, and returns its reason and message.
pub fn ended(kubectl: &Kubectl, name: &str) -> Result<String> {
    PATIENCE.until(&format!("the end of load {name}"), || {
        let status = kubectl.get(&["dataload", name])?["status"].take();
        ensure!(status["phase"] == "Complete" || status["phase"] == "Failed", "it is {status}");
        let said = |field: &str| status["conditions"][0][field].as_str().context("no condition");
        Ok(format!("{}: {}", said("reason")?, said("message")?))
    })
}

/// For the Dataset `pics` of the stand-in, whose cache holds 1 GiB and has 1 KiB in it.
pub fn in_the_stand_in_for_jindocache(kubectl: &Kubectl) -> Result<()> {
    let options = json!({"atomicCache": "true", "threadNum": "4"});
    start(kubectl, "odd", "pics", json!({"target": [{"path": ODD}], "loadMetadata": true, "options": options}))?;
    start(kubectl, "huge", "pics", json!({"target": [{"path": "/huge"}]}))?;
    assert_eq!(ended(kubectl, "odd")?, "Loaded: Loaded 4.00KiB of 4.00KiB (2 of 2 files).");
    let log = kubectl.run(&["logs", "job/odd-loader-job", "--container=dataloader"])?;
    assert!(
        log.contains(&format!("<-load><-meta><-data><-atomic><-s><-R><-replica><1><-thread><4><jindo://{ODD}>")),
        "{log}"
    );
    let full = ended(kubectl, "huge")?;
    assert!(full.starts_with("CacheFull") && full.ends_with("Cached: 1.00KiB of 2.00GiB."), "{full}");
    Ok(())
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn a_real_alluxio_loads_copies_and_new_files_and_owns_up_to_a_full_cache() -> Result<()> {
    let Some(cluster) = or_skip(Cluster::attach())? else { return Ok(()) };
    let (namespace, kubectl) = cluster.namespace("alluxio-load")?;
    let (bucket, relay, content) = (cluster.s3().bucket(&namespace)?, cluster.s3_relay()?, bytes::random(4 << 20)?);
    let mut keys = (0..12).map(|it| format!("in/more/{it}")).chain([format!("in{ODD}/a")]);
    keys.try_for_each(|key| bucket.put(&key, &content))?;
    kubectl.create(cluster.s3().secret("keys"))?;
    let key =
        |name: &str, key: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}});
    let mount = json!({
        "name": "in",
        "mountPoint": format!("s3://{namespace}/in"),
        "options": {
            "alluxio.underfs.s3.endpoint": relay.endpoint(),
            "alluxio.underfs.s3.disable.dns.buckets": "true",
            "alluxio.underfs.s3.inherit.acl": "false",
        },
        "encryptOptions": [key("s3a.accessKeyId", "access-key"), key("s3a.secretKey", "secret-key")],
    });
    apply(&kubectl, "Dataset", "data", json!({"mounts": [mount], "placement": "Shared"}))?;
    let level = json!({"mediumtype": "SSD", "path": "/var/cache/alluxio-load", "quota": "16Mi"});
    let runtime = json!({
        "replicas": 2, "alluxioVersion": {"image": ALLUXIO_IMAGE}, "jvmOptions": ["-Xmx512m"],
        "tieredstore": {"levels": [level]}, "properties": {"alluxio.user.block.size.bytes.default": "1MB"},
    });
    apply(&kubectl, "AlluxioRuntime", "data", runtime)?;
    let figure = |pointer: &str, value: &str| {
        PATIENCE
            .until_eq(pointer, json!(value), || Ok(json!(kubectl.get(&["dataset/data"])?["status"].pointer(pointer))))
    };
    figure("/fileNum", "13")?;

    // Alluxio has listed the folder already, so only loadMetadata finds this one.
    bucket.put(&format!("in{ODD}/b"), &content)?;
    let target = json!([{"path": format!("/in{ODD}"), "replicas": 2}]);
    start(&kubectl, "odd", "data", json!({"target": target, "loadMetadata": true}))?;
    assert_eq!(ended(&kubectl, "odd")?, "Loaded: Loaded 8.00MiB of 8.00MiB (2 of 2 files).");
    figure("/cacheStates/cached", "16.00MiB")?;
    let loaded = relay.traffic().downloaded;
    let reader = Pod::new("reader", &["sh", "-ec", "cat /data/in/day*/* | sha256sum"]).with_claim("data", "/data");
    assert_eq!(reader.run(&kubectl)?, format!("{}  -\n", bytes::sha256(&content.repeat(2))));
    let read = relay.traffic().downloaded - loaded;
    assert!(read < (8 << 20) / 100, "the first reader took {read} bytes");

    start(&kubectl, "typo", "data", json!({"target": [{"path": "/in/mroe"}]}))?;
    assert!(ended(&kubectl, "typo")?.starts_with("PathNotFound"));
    start(&kubectl, "all", "data", json!({}))?;
    let full = ended(&kubectl, "all")?;
    println!("the load took {loaded} bytes from the bucket, and the first reader {read}\n{full}");
    let cached = kubectl.get(&["dataload/all"])?["status"]["progress"]["bytesDone"].as_u64().unwrap_or(0);
    assert!(
        full.starts_with("CacheFull") && full.contains(" of 56.00MiB") && (1..=32 << 20).contains(&cached),
        "{full}"
    );
    kubectl.run(&["delete", "dataset/data", "--timeout=5m"]).map(drop)
}
