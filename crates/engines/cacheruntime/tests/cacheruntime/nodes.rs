//! The example class on both nodes, with a real rclone as master, workers and clients.

use anyhow::{Result, ensure};
use forebay_testkit::cluster::layout::NODES;
use forebay_testkit::nodes::loads::{LONG_WAIT, ODD_PATH, ended, start};
use forebay_testkit::world::DEPLOY;
use forebay_testkit::{Cluster, Kubectl, Pod, eventually, eventually_eq, or_skip};
use serde_json::{Value, json};

const FILE_BYTES: usize = 2 << 20;

fn patch(kubectl: &Kubectl, what: &str, spec: Value) -> Result<()> {
    kubectl.run(&["patch", what, "--type=merge", "-p", &json!({"spec": spec}).to_string()]).map(drop)
}

fn await_status(kubectl: &Kubectl, what: &str, check: impl Fn(&Value) -> bool) -> Result<()> {
    LONG_WAIT.until(what, || {
        let object = kubectl.get(&[what])?;
        let status = &object["status"];
        ensure!(status["observedGeneration"] == object["metadata"]["generation"] && check(status), "it has {status}");
        Ok(())
    })
}

#[test]
fn the_example_class_serves_loads_readers_sidecars_and_applications() -> Result<()> {
    let Some(cluster) = or_skip(Cluster::attach())? else { return Ok(()) };
    let (namespace, kubectl) = cluster.namespace("class")?;
    let bucket = cluster.s3().bucket(&namespace)?;
    let relay = cluster.s3_relay()?;
    let content: String = (0..FILE_BYTES / 8).map(|line| format!("{line:07}\n")).collect();
    bucket.put(&format!("{}/lines", &ODD_PATH[1..]), &content)?;
    bucket.put("huge/zeros", vec![0; 9 << 20])?;
    bucket.put("other/note", "hello")?;
    kubectl.apply(cluster.s3().secret("s3-keys"))?;
    let example = std::fs::read_to_string(format!("{DEPLOY}/examples/cacheruntime.yaml"))?;
    let example = example.replace("s3://demo", &format!("s3://{namespace}")).replace("rclone-mirror", &namespace);
    kubectl.apply(example.replace("http://minio.storage.svc:9000", &relay.endpoint()).replace("10Gi", "8Mi"))?;
    await_status(&kubectl, "cacheruntime/demo", |status| status["worker"]["readyReplicas"] == 2)?;

    let folder = format!("/data{ODD_PATH}");
    start(&kubectl, "warm", "demo", json!({"target": [{"path": folder}]}))?;
    start(&kubectl, "huge", "demo", json!({"target": [{"path": "/data/huge"}]}))?;
    assert_eq!(ended(&kubectl, "warm")?, "Loaded: Loaded.");
    let refused = ended(&kubectl, "huge")?;
    assert!(refused.starts_with("LoadFailed") && refused.contains("a worker holds 8388608"), "{refused}");
    let loaded = relay.traffic().downloaded;
    assert!(loaded >= 2 * FILE_BYTES as u64, "{loaded}");

    let file = format!("/mnt{folder}/lines");
    let reader = |name: &str, command: &[&str]| Pod::new(name, command).with_claim("demo", "/mnt");
    let read = |pod: &str| kubectl.run(&["exec", pod, "--container=main", "--", "cat", &file]);
    reader("reader", &["sleep", "inf"]).on_node(NODES[0]).start(&kubectl)?;
    let with_sidecar =
        reader("sidecar", &["sleep", "inf"]).with_label("serverless.fluid.io/inject", "true").on_node(NODES[1]);
    eventually("the webhook", || kubectl.create(with_sidecar.manifest()))?;
    assert!(read("reader")? == content);
    assert!(LONG_WAIT.until("the sidecar", || read("sidecar"))? == content);
    let downloaded = relay.traffic().downloaded - loaded;
    assert!(downloaded < FILE_BYTES as u64 / 10, "the readers took {downloaded} bytes from the bucket");
    assert_eq!(kubectl.get(&["daemonset/demo-client"])?["status"]["desiredNumberScheduled"], 1);
    await_status(&kubectl, "dataset/demo", |status| {
        status["cacheStates"]["cached"].as_str().is_some_and(|cached| cached.starts_with("2.0"))
    })?;

    // A running reader gets a new mount, with no pod restarted, and then outlives its client.
    let pods = || kubectl.run(&["get", "pods", "--selector=release=demo", "-o=jsonpath={.items[*].metadata.uid}"]);
    let before = pods()?;
    let mut mounts = kubectl.get(&["dataset/demo"])?["spec"]["mounts"].take();
    mounts = json!([mounts[0], mounts[0]]);
    mounts[1]["name"] = "more".into();
    mounts[1]["mountPoint"] = format!("s3://{namespace}/other").into();
    patch(&kubectl, "dataset/demo", json!({"mounts": mounts}))?;
    let note = || kubectl.run(&["exec", "reader", "--", "cat", "/mnt/more/note"]);
    eventually_eq("the new mount", "hello", note)?;
    assert_eq!(pods()?, before);
    kubectl.run(&["delete", "pods", "--selector=role=cache-client", "--timeout=300s"])?;
    eventually_eq("the reader's mount to return", "hello", note)?;

    kubectl.run(&["delete", "pods", "reader", "sidecar", "--timeout=300s"])?;
    patch(&kubectl, "cacheruntime/demo", json!({"client": {"disabled": true}}))?;
    await_status(&kubectl, "dataset/demo", |status| status["hcfs"].is_object())?;
    let application =
        Pod::new("application", &["sh", "-c", "wget -qO- $FLUID_WORKER_HOST:$FLUID_WORKER_PORT/more/note"])
            .with_spec(|spec| spec["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "demo-endpoints"}}]));
    assert_eq!(application.run(&kubectl)?, "hello");

    let nodes = cluster.nodes()?;
    let caches =
        || nodes.iter().filter(|node| node.path(format!("/var/cache/forebay/{namespace}/demo")).exists()).count();
    assert!(caches() > 0);
    kubectl.run(&["delete", "dataset/demo", &format!("cacheruntimeclass/{namespace}"), "--timeout=300s"])?;
    eventually_eq("the nodes' caches to go", 0, || Ok(caches()))
}
