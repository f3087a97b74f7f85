//! A real JuiceFS on both nodes, with a Valkey and an S3 server of the test's own.

mod migrate;

use anyhow::{Result, ensure};
use forebay_testkit::cluster::layout::{JUICEFS_IMAGE, NODES};
use forebay_testkit::{Cluster, KeyedS3, Kubectl, Pod, Shared, eventually, eventually_eq, valkey};
use serde_json::{Value, json};

static CLUSTER: Shared<Cluster> = Shared::new(Cluster::attach);

const AWKWARD: &str = "a b&c'd$e";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn apply_pair(kubectl: &Kubectl, mode: &str, options: &Value, workers: i32) -> Result<()> {
    let secrets = ["metaurl", "access-key", "secret-key"]
        .map(|key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": "jfs", "key": key}}}));
    let mount =
        json!({"name": "vol", "mountPoint": "juicefs:///team a", "options": options, "encryptOptions": secrets});
    kubectl.apply(object("Dataset", "fs", json!({"placement": "Shared", "accessModes": [mode], "mounts": [mount]})))?;
    let level = json!({"mediumtype": "SSD", "path": "/var/cache", "quota": "1Gi", "low": "0.01"});
    // As EKS sets them. If they won over the Secret, the missing file would fail each request.
    let identity = [("AWS_WEB_IDENTITY_TOKEN_FILE", "/absent"), ("AWS_ROLE_ARN", "arn:aws:iam::1:role/a")];
    let env = identity.map(|(name, value)| json!({"name": name, "value": value}));
    let runtime = json!({
        "replicas": workers, "juicefsVersion": {"image": JUICEFS_IMAGE}, "tieredstore": {"levels": [level]},
        "fuse": {"options": {"io-retries": "1"}, "env": env},
        "worker": {"options": {"io-retries": "1", "custom-labels": format!("note:{AWKWARD}")}},
    });
    kubectl.apply(object("JuiceFSRuntime", "fs", runtime)).map(drop)
}

fn await_status(kubectl: &Kubectl, what: &str, text: &str) -> Result<Value> {
    eventually(&format!("{what} to say {text}"), || {
        let status = kubectl.get(&[what])?["status"].take();
        ensure!(status.to_string().contains(text), "it has {status}");
        Ok(status)
    })
}

fn on(node: &str, command: &[&str]) -> Pod {
    Pod::new(node, command).with_claim("fs", "/mnt").on_node(node).with_spec(|spec| {
        spec["containers"][0]["volumeMounts"][0]["mountPropagation"] = "HostToContainer".into();
        spec["securityContext"] = json!({"runAsUser": 1000});
    })
}

#[test]
fn two_nodes_share_a_volume_that_outlives_credentials_crashes_and_its_dataset() -> Result<()> {
    let Some(cluster) = CLUSTER.get()? else { return Ok(()) };
    let (namespace, kubectl) = cluster.namespace("juicefs")?;
    let meta_url = valkey::start(&kubectl, "CANARY@db")?;
    let set_credentials = |id: &str, key: &str| {
        let data = json!({"metaurl": format!("{meta_url}\n"), "access-key": id, "secret-key": key});
        kubectl.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "jfs"}, "stringData": data}))
    };
    let mut server = KeyedS3::new()?;
    server.accept_only("CANARY-first", "CANARY-first-91c4")?.bucket("blocks")?;
    set_credentials("CANARY-first", "CANARY-first-91c4")?;
    let mut options = json!({"storage": "minio", "bucket": format!("{}/blocks", server.endpoint()), "quota": "1Gi"});
    apply_pair(&kubectl, "ReadOnlyMany", &options, 1)?;
    await_status(&kubectl, "dataset/fs", "a read-only Dataset makes none")?;
    kubectl.run(&["delete", "dataset/fs", "juicefs/fs", "--timeout=300s"])?;
    apply_pair(&kubectl, "ReadWriteMany", &options, 1)?;
    await_status(&kubectl, "dataset/fs", "\"Bound\"")?;

    let port = kubectl.get(&["pod/fs-worker-0"])?["spec"]["containers"][0]["ports"][0]["containerPort"].take();
    let metrics = format!("/api/v1/namespaces/{namespace}/pods/fs-worker-0:{port}/proxy/metrics");
    assert!(kubectl.run(&["get", "--raw", &metrics])?.contains(&format!("note=\"{AWKWARD}\"")));
    assert!(!kubectl.run(&["get", "--raw", &metrics])?.contains("CANARY"));
    let profiler = kubectl.run(&["get", "--raw", &metrics.replace("proxy/metrics", "proxy/debug/pprof/cmdline")]);
    assert!(profiler.is_err_and(|error| error.to_string().contains("NotFound")), "the open port serves the profiler");

    let sh = |node: &str, script: &str| kubectl.run(&["exec", node, "--", "sh", "-c", script]);
    let write = |name: &str| {
        sh(NODES[0], &format!("head -c 5000000 /dev/urandom | dd of=/mnt/{name} conv=fsync && md5sum /mnt/{name}"))
    };
    NODES.iter().try_for_each(|node| on(node, &["sleep", "inf"]).start(&kubectl))?;
    let first = write("first")?;
    assert_eq!(sh(NODES[1], "md5sum /mnt/first")?, first);

    // Each node appends, and replaces a file, as soon as the other has.
    let turns = |mine: &str, theirs: &str| {
        format!(
            "cd /mnt; for turn in $(seq 10); do \
             for try in $(seq 3000); do ls | grep -qx {theirs}$turn && break; usleep 10000; done; \
             echo {mine}$turn >> log; cat last; echo {mine}$turn > new; mv new last; touch {mine}$((turn + NEXT)); done"
        )
    };
    sh(NODES[0], "cd /mnt; echo start > last; touch b1")?;
    let seen = std::thread::scope(|scope| {
        let other = scope.spawn(|| sh(NODES[1], &format!("NEXT=1; {}", turns("b", "a"))));
        sh(NODES[0], &format!("NEXT=0; {}", turns("a", "b"))).and(other.join().unwrap())
    })?;
    assert_eq!(seen, (1..=10).map(|turn| format!("a{turn}\n")).collect::<String>());
    assert_eq!(sh(NODES[0], "cat /mnt/log")?, (1..=10).map(|turn| format!("a{turn}\nb{turn}\n")).collect::<String>());

    options["quota"] = "2Gi".into();
    apply_pair(&kubectl, "ReadWriteMany", &options, 1)?;
    eventually_eq("the new quota", true, || Ok(sh(NODES[1], "df -k /mnt")?.contains(" 2097152 ")))?;
    options.as_object_mut().unwrap().remove("quota");
    apply_pair(&kubectl, "ReadWriteMany", &options, 1)?;
    eventually_eq("the quota to be lifted", false, || Ok(sh(NODES[1], "df -k /mnt")?.contains(" 2097152 ")))?;

    // A new id, and then a new secret under that id.
    for (round, key) in ["CANARY-second-91c4", "CANARY-third-91c4"].iter().enumerate() {
        server.accept_only("CANARY-second", key)?;
        if round == 0 {
            // Status shows the last failure, and the first may be that of a connection to the old server.
            eventually("the store's error", || {
                assert!(write("refused").is_err());
                let status = kubectl.get(&["dataset/fs"])?["status"].to_string();
                ensure!(status.contains("InvalidAccessKeyId"), "it has {status}");
                Ok(())
            })?;
        }
        set_credentials("CANARY-second", key)?;
        let written = eventually("a write with the new keys", || write(&format!("new{round}")))?;
        eventually_eq("a read with them", written, || sh(NODES[1], &format!("md5sum /mnt/new{round}")))?;
    }
    assert!(!await_status(&kubectl, "dataset/fs", "\"Bound\"")?.to_string().contains("Outdated"));

    let processes = kubectl.run(&["exec", "fs-worker-0", "--", "sh", "-c", "cat /proc/[0-9]*/cmdline"])?;
    assert!(processes.contains("redis://"), "{processes}");
    let logs = kubectl.run(&["logs", "--selector=app=juicefs", "--tail=-1"])?;
    let objects = kubectl.get(&["datasets,juicefs,pods,daemonsets,statefulsets,configmaps,events"])?.to_string();
    assert_eq!(
        [processes, logs, objects].iter().flat_map(|text| text.lines()).find(|line| line.contains("CANARY")),
        None
    );

    let node = cluster.node(NODES[1])?;
    let fuse = kubectl.get(&[
        "pods",
        "--selector=role=juicefs-fuse",
        &format!("--field-selector=spec.nodeName={}", NODES[1]),
    ])?;
    for process in node.pod_processes(fuse["items"][0]["metadata"]["uid"].as_str().unwrap())? {
        // It may have exited with its parent.
        let _ = process.args.iter().any(|arg| arg.contains("juicefs")).then(|| node.kill(process.id, "KILL"));
    }
    eventually("the FUSE pod's restart", || {
        let restarts = kubectl.run(&[
            "get",
            "pods",
            "--selector=role=juicefs-fuse",
            "-o=jsonpath={..containerStatuses[*].restartCount}",
        ])?;
        ensure!(restarts.contains('1'));
        Ok(())
    })?;
    eventually_eq("the reader's mount to return", first.as_str(), || sh(NODES[1], "md5sum /mnt/first"))?;

    kubectl.run(&["delete", "pods", NODES[0], NODES[1], "--timeout=300s"])?;
    kubectl.run(&["delete", "dataset/fs", "--timeout=300s"])?;
    assert_eq!(std::fs::read_dir(node.path(format!("/var/cache/{namespace}/fs/juicefs-fuse")))?.count(), 0);

    apply_pair(&kubectl, "ReadOnlyMany", &options, 0)?;
    kubectl.apply(object(
        "DataLoad",
        "warm",
        json!({"dataset": {"name": "fs"}, "target": [{"path": "/first", "replicas": 2}]}),
    ))?;
    await_status(&kubectl, "dataload/warm", "\"Complete\"")?;
    await_status(&kubectl, "dataset/fs", "\"cached\":\"4.7")?;
    server.stop();
    let reader = on(NODES[1], &["sh", "-c", "md5sum /mnt/first; ! touch /mnt/x 2>/dev/null"]);
    assert_eq!(reader.run(&kubectl)?, first);
    assert!(!kubectl.run(&["events"])?.contains("ReadOnlyNotGuaranteed"));

    // A worker finds the bucket down with no reader's help.
    kubectl.run(&["scale", "juicefs/fs", "--replicas=1"])?;
    await_status(&kubectl, "dataset/fs", "fail to read")?;
    kubectl.run(&["scale", "juicefs/fs", "--replicas=0"])?;
    kubectl.run(&["patch", "juicefs/fs", "--type=merge", r#"-p={"spec":{"fuse":{"options":{"cache-size":"6"}}}}"#])?;
    kubectl.apply(object("DataLoad", "all", json!({"dataset": {"name": "fs"}})))?;
    await_status(&kubectl, "dataload/all", "CacheFull")?;
    kubectl.run(&["delete", "dataload/all", "dataset/fs", "--timeout=300s"]).map(drop)
}
