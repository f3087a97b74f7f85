//! What the Alluxio demo leaves out, on a real Alluxio. `cargo xtask test --alluxio` runs those that are ignored.

mod backup;
mod load;
mod network;
mod reads;
mod scale_out;
mod writes;

use std::fs;

use anyhow::{Context, Result, ensure};
use forebay_api::names::annotation::ALLOW_UNCONFIRMED_WRITES;
use forebay_testkit::cluster::layout::ALLUXIO_IMAGE;
use forebay_testkit::{Bucket, Cluster, KeyedS3, Kubectl, Pod, Wait, or_skip};
use serde_json::{Value, json};

const AWKWARD: &str = "a b&c'd$e";
const LONG_WAIT: Wait = Wait::seconds(240);

struct Scene {
    cluster: Cluster,
    kubectl: Kubectl,
    server: KeyedS3,
    bucket: Bucket,
    /// What follows the bucket in the mount's address.
    prefix: &'static str,
}

impl Scene {
    fn new(name: &str, prefix: &'static str) -> Result<Option<Self>> {
        let Some(cluster) = or_skip(Cluster::attach())? else { return Ok(None) };
        let (namespace, kubectl) = cluster.namespace(name)?;
        let mut server = KeyedS3::new()?;
        let s3 = server.accept_only("CANARY-first", "CANARY-first-91c4")?;
        let mut secret = s3.secret("keys");
        secret["stringData"]["wrong"] = "CANARY-'91c4".into();
        kubectl.apply(secret)?;
        let bucket = s3.bucket(&namespace)?;
        bucket.put(format!("{prefix}/hello").trim_start_matches('/'), "world")?;
        bucket.put(format!("{prefix}/later").trim_start_matches('/'), "uncached")?;
        Ok(Some(Self { cluster, kubectl, server, bucket, prefix }))
    }

    /// The store refuses the old credentials, which shows on the Dataset until the Secret has the new ones.
    fn rotate(&mut self) -> Result<()> {
        let s3 = self.server.accept_only("CANARY-second", "CANARY-second-91c4")?;
        self.bucket = s3.bucket(self.bucket.name())?;
        self.until("cannot be read: 403 Forbidden")?;
        self.kubectl.apply(s3.secret("keys"))?;
        self.until(r#""phase":"Bound""#)
    }

    fn uids(&self, role: &str) -> Result<String> {
        self.kubectl.run(&["get", "pods", &format!("--selector=role={role}"), "-o=jsonpath={.items[*].metadata.uid}"])
    }

    /// The credentials go by their older names, which Alluxio does not mask in its log.
    fn mount(&self, path: &str, key: &str) -> Value {
        let secret =
            |name: &str, key: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}});
        json!({
            "path": path,
            "mountPoint": format!("s3://{}{}", self.bucket.name(), self.prefix),
            "options": {
                "alluxio.underfs.s3.endpoint": self.server.endpoint(),
                "alluxio.underfs.s3.disable.dns.buckets": "true",
                "alluxio.underfs.s3.inherit.acl": "false",
                "note": AWKWARD,
            },
            "encryptOptions": [secret("aws.accessKeyId", "access-key"), secret("aws.secretKey", key)],
        })
    }

    fn apply(&self, kind: &str, mut spec: Value) -> Result<()> {
        if kind == "AlluxioRuntime" {
            spec["alluxioVersion"] = json!({"image": ALLUXIO_IMAGE});
            spec["replicas"] = spec["replicas"].as_u64().unwrap_or(1).into();
            spec["jvmOptions"] = json!(["-Xmx512m"]);
        }
        let metadata = json!({"name": "data"});
        let object = json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
        self.kubectl.apply(object).map(drop)
    }

    fn allow_writes(&self) -> Result<()> {
        self.kubectl.run(&["annotate", "dataset/data", &format!("{ALLOW_UNCONFIRMED_WRITES}=true")]).map(drop)
    }

    /// Starts a pod that stays, for [`Self::exec`].
    fn start_shell(&self) -> Result<()> {
        Pod::new("shell", &["sleep", "inf"]).with_claim("data", "/data").on_node("node1").start(&self.kubectl).map(drop)
    }

    fn exec(&self, script: &str) -> Result<String> {
        self.kubectl.run(&["exec", "shell", "--", "sh", "-ec", script])
    }

    fn stop_shell(&self) -> Result<()> {
        self.kubectl.run(&["delete", "pod", "shell", "--grace-period=1"]).map(drop)
    }

    fn replace_master(&self) -> Result<()> {
        self.kubectl.run(&["delete", "pod", "data-master-0", "--wait=false"])?;
        self.until(r#""phase":"Failed""#)?;
        self.until(r#""phase":"Bound""#)
    }

    /// Waits until the Dataset's status holds `text`.
    fn until(&self, text: &str) -> Result<()> {
        LONG_WAIT.until(text, || {
            let status = self.kubectl.get(&["dataset", "data"])?["status"].to_string();
            ensure!(status.contains(text), "it is {status}");
            Ok(())
        })
    }

    fn run(&self, script: &str) -> Result<String> {
        let pod = Pod::new("reader", &["sh", "-ec", script]).with_claim("data", "/data").on_node("node1");
        pod.with_spec(|spec| spec["securityContext"] = json!({"runAsUser": 1234})).run(&self.kubectl)
    }

    /// What the master in this pod says of itself. Only a leader answers.
    fn info(&self, pod: &str) -> Result<Value> {
        let url = "http://127.0.0.1:19999/api/v1/master/info";
        Ok(serde_json::from_str(&self.kubectl.run(&["exec", pod, "--", "wget", "-qO-", url])?)?)
    }

    fn leader(&self) -> Result<String> {
        let pods = || (0..3).map(|index| format!("data-master-{index}"));
        LONG_WAIT.until("a leader", || pods().find(|pod| self.info(pod).is_ok()).context("no master answers"))
    }

    /// Also frees the nodes for the next test's worker.
    fn finish(&self) -> Result<()> {
        let logs = self.kubectl.run(&["logs", "--selector=app=alluxio", "--all-containers", "--tail=-1"])?;
        let objects = self.kubectl.get(&["datasets,alluxioruntimes,configmaps,pods,events"])?;
        let operator = self.cluster.kubectl().in_namespace("forebay-system");
        let all = format!("{logs}{objects}{}", operator.run(&["logs", "--all-pods", "deployment/forebay-operator"])?);
        let leaks: Vec<&str> = all.lines().filter(|line| line.contains("CANARY")).collect();
        assert_eq!(leaks, [""; 0]);
        self.kubectl.run(&["delete", "dataset", "data", "--timeout=5m"]).map(drop)
    }
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn three_masters_outlive_their_leader() -> Result<()> {
    // Alluxio tries the credentials only if there is a prefix.
    let Some(mut scene) = Scene::new("alluxio-three", "/in")? else { return Ok(()) };
    for node in scene.cluster.nodes()? {
        fs::create_dir_all(node.path("/var/srv/alluxio-test"))?;
        fs::write(node.path("/var/srv/alluxio-test/note"), "-local")?;
    }
    let local = json!({"name": "disk", "mountPoint": "local:///var/srv/alluxio-test"});
    scene.apply("Dataset", json!({"mounts": [local, scene.mount("/a b/c", "wrong")]}))?;
    scene.apply("AlluxioRuntime", json!({"master": {"replicas": 3}}))?;
    scene.until("`alluxio fs mount` failed")?;

    scene.apply("Dataset", json!({"mounts": [local, scene.mount("/a b/c", "secret-key")]}))?;
    scene.until(r#""fileNum":"3""#)?;
    let leader = scene.leader()?;
    network::assert_no_open_port(&scene, &leader)?;
    let mount = scene.info(&leader)?["mountPoints"]["/a b/c"].take();
    assert_eq!(mount["properties"]["note"], AWKWARD);

    let logs = scene.kubectl.run(&["logs", &leader, "--container=alluxio-master", "--tail=-1"])?;
    assert!(logs.contains("INFO") && !logs.contains("CANARY"));
    scene.kubectl.run(&["delete", "pod", &leader, "--timeout=2m"])?;
    assert_eq!(scene.info(&scene.leader()?)?["mountPoints"]["/a b/c"]["mountId"], mount["mountId"]);
    scene.until(r#""phase":"Bound""#)?;
    let script = "cat '/data/a b/c/hello' /data/disk/note; touch /data/new 2>&1 || true";
    assert_eq!(scene.run(script)?.trim(), "world-localtouch: /data/new: Read-only file system");

    let before = [scene.uids("alluxio-master")?, scene.uids("alluxio-worker")?];
    scene.rotate()?;
    assert_eq!(scene.run("cat '/data/a b/c/later'")?, "uncached");
    assert_eq!([scene.uids("alluxio-master")?, scene.uids("alluxio-worker")?], before);
    scene.finish()
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn a_writable_root_mount_on_the_host_network() -> Result<()> {
    let Some(mut scene) = Scene::new("alluxio-root", "")? else { return Ok(()) };
    let part = json!({"networkMode": "HostNetwork"});
    let host = json!({"networkMode": "HostNetwork", "ports": {"web": 19999}});
    scene.apply("Dataset", json!({"accessModes": ["ReadWriteMany"], "mounts": [scene.mount("/", "secret-key")]}))?;
    scene.allow_writes()?;
    let runtime = json!({"master": host, "worker": part, "fuse": part, "apiGateway": {"enabled": true}});
    scene.apply("AlluxioRuntime", runtime)?;
    scene.until(r#""fileNum":"2""#)?;
    assert_eq!(scene.info("data-master-0")?["mountPoints"]["/"]["properties"]["note"], AWKWARD);
    assert_eq!(scene.run("cat /data/hello; echo -n written >/data/new")?, "world");
    assert_eq!(LONG_WAIT.until("the upload", || scene.bucket.get("new"))?, b"written");

    let gateway = scene.kubectl.get(&["alluxioruntime", "data"])?["status"]["apiGateway"]["endpoint"].take();
    let url = format!("http://{}/api/v1/paths//hello/exists", gateway.as_str().context("no gateway")?);
    let ask = ["wget", "-qO-", "--header=Content-Type: application/json", "--post-data={}", &url];
    assert_eq!(Pod::new("client", &ask).run(&scene.kubectl)?, "true");

    scene.replace_master()?;
    assert_eq!(scene.run("cat /data/new")?, "written");

    // A root mount takes new credentials only as its masters and workers restart.
    let worker = scene.uids("alluxio-worker")?;
    scene.rotate()?;
    LONG_WAIT.until("a new worker", || {
        let now = scene.uids("alluxio-worker")?;
        ensure!(!now.is_empty() && now != worker);
        Ok(())
    })?;
    scene.kubectl.run(&["wait", "--for=condition=Ready", "pod/data-worker-0", "--timeout=4m"])?;
    assert_eq!(scene.run("cat /data/later")?, "uncached");
    scene.finish()
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn a_lasting_journal_keeps_the_cache_through_new_credentials_and_a_new_master() -> Result<()> {
    let Some(mut scene) = Scene::new("alluxio-journal", "")? else { return Ok(()) };
    scene.apply("Dataset", json!({"accessModes": ["ReadWriteMany"], "mounts": [scene.mount("/s3", "secret-key")]}))?;
    scene.allow_writes()?;
    let folder = json!({"path": format!("/var/srv/{}", scene.bucket.name()), "type": "DirectoryOrCreate"});
    let master = json!({
        "nodeSelector": {"kubernetes.io/hostname": "node1"},
        "volumeMounts": [{"name": "journal", "mountPath": "/journal"}],
    });
    scene.apply("AlluxioRuntime", json!({"master": master, "volumes": [{"name": "journal", "hostPath": folder}]}))?;
    scene.until(r#""fileNum":"2""#)?;
    let script = "cat /data/s3/hello; if cp /data/s3/hello /data/outside 2>/dev/null; then echo ' is lost'; fi";
    assert_eq!(scene.run(script)?, "world");

    scene.rotate()?;
    scene.replace_master()?;
    LONG_WAIT.until("the worker and its cached file", || {
        let used = scene.info("data-master-0")?["capacity"]["used"].take();
        ensure!(used.as_u64() >= Some(5), "it holds {used} bytes");
        Ok(())
    })?;
    assert_eq!(scene.run("cat /data/s3/later")?, "uncached");
    scene.finish()
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn eks_pod_identity_is_refused_by_name() -> Result<()> {
    let Some(scene) = Scene::new("alluxio-identity", "/in")? else { return Ok(()) };
    let mut mount = scene.mount("/s3", "secret-key");
    mount["encryptOptions"] = json!([]);
    scene.apply("Dataset", json!({"mounts": [mount]}))?;
    // As on EKS, the credentials' address is not loopback. This one is the test's own server.
    let env = json!({"AWS_CONTAINER_CREDENTIALS_FULL_URI": format!("{}/v1/credentials", scene.server.endpoint())});
    scene.apply("AlluxioRuntime", json!({"master": {"env": env}}))?;
    scene.until("Alluxio cannot use EKS Pod Identity; annotate its service account")?;
    scene.finish()
}
