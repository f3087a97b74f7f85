use anyhow::Result;
use forebay_api::definition;
use forebay_core::Operator;
use forebay_core::cache::{Cached, Settings};
use forebay_testkit::conformance::Conformance;
use forebay_testkit::{Cluster, Pod, block_on, eventually_eq, or_skip};
use serde_json::json;

use super::{IMAGE, Mirror, MirrorRuntime};

#[test]
fn it_conforms() -> Result<()> {
    let dataset = json!({"mounts": [{"mountPoint": "https://files.example/pics", "path": "/"}]});
    Conformance::new(|| Cached::new(Mirror, Settings::default()), dataset, json!({"replicas": 2}))
        .edit(json!({"cacheSize": "5Mi"}), "5242880B")
        .mistake(json!({"cacheSize": "big"}), "spec.cacheSize")
        .run()
}

#[test]
fn a_pod_on_a_real_node_reads_through_the_mirror() -> Result<()> {
    let Some(cluster) = or_skip(Cluster::attach())? else { return Ok(()) };
    let (_, kubectl) = cluster.namespace("mirror")?;
    kubectl.create(json!(definition::<MirrorRuntime>()))?;
    // The installed operator has the built-in engines.
    let mut operator = Operator::new(cluster.client()?);
    operator.add(Cached::new(Mirror, Settings::default()));
    std::thread::spawn(move || block_on(operator.run(|| (), std::future::pending())));

    let origin = Pod::new("origin", &["rclone", "serve", "http", "/etc", "--addr=:80"]);
    origin.with_spec(|spec| spec["containers"][0]["image"] = IMAGE.into()).start(&kubectl)?;
    let address = kubectl.run(&["get", "pod/origin", "-o=jsonpath=http://{.status.podIP}"])?;
    let dataset = json!({"placement": "Shared", "mounts": [{"mountPoint": address, "path": "/"}]});
    for (version, kind, spec) in
        [("data.fluid.io/v1alpha1", "Dataset", dataset), ("mirror.example/v1", "MirrorRuntime", json!({}))]
    {
        kubectl.create(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec}))?;
    }
    eventually_eq("the Dataset", "Bound", || kubectl.run(&["get", "dataset/web", "-o=jsonpath={.status.phase}"]))?;
    assert_eq!(Pod::new("reader", &["cat", "/mnt/group"]).with_claim("web", "/mnt").run(&kubectl)?, "root:x:0:\n");
    kubectl.run(&["delete", "dataset/web", "crd/mirrorruntimes.mirror.example", "--timeout=300s"]).map(drop)
}
