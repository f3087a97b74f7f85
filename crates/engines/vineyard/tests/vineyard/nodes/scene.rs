//! A namespace with a Vineyard named `steps`, and pods with its Python client.

use anyhow::{Context, Result, ensure};
use forebay_testkit::cluster::layout::{NODE_TOOLS, VINEYARD_IMAGE};
use forebay_testkit::world::object;
use forebay_testkit::{Cluster, Kubectl, Pod, eventually, or_skip};
use serde_json::{Value, json};

pub const SPILL_PATH: &str = "/var/cache/forebay-tests";

pub struct Scene {
    pub cluster: Cluster,
    pub namespace: String,
    pub kubectl: Kubectl,
}

impl Scene {
    /// Each worker has room for six of the client's arrays. `None` means that the test is skipped.
    pub fn start(mut runtime: Value) -> Result<Option<Self>> {
        let Some(cluster) = or_skip(Cluster::attach())? else { return Ok(None) };
        let (namespace, kubectl) = cluster.namespace("vineyard")?;
        let scene = Self { cluster, namespace, kubectl };
        for part in ["master", "worker"] {
            runtime[part]["image"] = VINEYARD_IMAGE.into();
        }
        let levels = json!([{"mediumtype": "MEM", "quota": "64Mi"}, {"mediumtype": "SSD", "path": SPILL_PATH}]);
        runtime["tieredstore"] = json!({"levels": levels});
        scene.kubectl.apply(object("Dataset", "steps", json!({"placement": "Shared"})))?;
        scene.kubectl.apply(object("VineyardRuntime", "steps", runtime))?;
        scene.await_ready()?;
        Ok(Some(scene))
    }

    pub fn await_status(&self, check: impl Fn(&Value) -> bool) -> Result<()> {
        eventually("the runtime's status", || {
            let status = self.kubectl.get(&["v6d/steps"])?["status"].take();
            ensure!(check(&status), "it is {status}");
            Ok(())
        })
    }

    pub fn await_ready(&self) -> Result<()> {
        self.await_status(|status| status["masterPhase"] == "Ready" && status["workerPhase"] == "Ready")?;
        self.kubectl.run(&["wait", "dataset/steps", "--for=condition=Ready", "--timeout=300s"]).map(drop)
    }

    /// A pod that is not root, and has the volume where the client looks for it.
    pub fn client(name: &str, node: &str) -> Pod {
        let pod = Pod::new(name, &["sleep", "inf"]).with_claim("steps", "/var/run/vineyard");
        pod.with_node_tools().on_node(node).with_spec(|spec| spec["securityContext"] = json!({"runAsUser": 1000}))
    }

    /// Runs `client.py` in a pod, and returns its results.
    pub fn run(&self, pod: &str, args: &str) -> Result<String> {
        let python = format!("{NODE_TOOLS}/share/vineyard/bin/python");
        let mut command = vec!["exec", "-i", "-c=main", pod, "--", "env", "HOME=/tmp"];
        // A put waits for as long as vineyardd does not reach etcd.
        command.extend(["timeout", "100", &python, "-Wignore", "-"]);
        command.extend(args.split(' '));
        let output = self.kubectl.run_with_input(&command, include_str!("client.py"))?;
        let results = output.lines().find_map(|line| line.strip_prefix("results:"));
        Ok(results.with_context(|| format!("the client printed {output}"))?.trim().into())
    }

    /// The restarts of each pod with this role, with spaces between them.
    pub fn restarts(&self, role: &str) -> Result<String> {
        let selector = format!("--selector=role=vineyard-{role}");
        self.kubectl.run(&["get", "pods", &selector, "-o=jsonpath={..containerStatuses[*].restartCount}"])
    }

    /// Returns once its successor is ready.
    pub fn replace(&self, pod: &str) -> Result<()> {
        self.kubectl.run(&["delete", "pod", pod, "--timeout=300s"])?;
        let wait = ["wait", "pod", pod, "--for=condition=Ready", "--timeout=300s"];
        eventually(pod, || self.kubectl.run(&wait)).map(drop)
    }
}

impl Drop for Scene {
    /// Its pods' probes would slow the other tests down.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let _ = self.kubectl.run(&["delete", "namespace", &self.namespace, "--wait=false"]);
        }
    }
}
