//! Recovery and replacement with the other engines' FUSE pods.

use anyhow::Result;
use forebay_testkit::{
    Wait,
    cluster::layout::{ALLUXIO_IMAGE, JUICEFS_IMAGE, S3_ENDPOINT},
    eventually, eventually_eq, valkey,
};
use serde_json::json;

use super::scene::Scene;

const LONG_WAIT: Wait = Wait::seconds(400);
const ROUNDS: usize = 20;

/// `script` prints `expected` if the Dataset can be read. It sees a dead mount, whatever the kernel has cached.
fn recovers_and_is_replaced(scene: Scene, kind: &str, script: &str, expected: &str) -> Result<()> {
    LONG_WAIT.until("the PVC", || scene.kubectl.run(&["get", "pvc", "data"]))?;
    scene.reader("reader").start(&scene.kubectl)?;
    let read = || scene.exec("reader", &["sh", "-ec", &format!("stat -f /data > /dev/null; {script}")]);
    assert_eq!(read()?, expected);
    let on_node = scene.mounts()?.len();

    // In turns, since the kubelet restarts a container later each time that it is killed.
    for round in 1..=ROUNDS {
        if round % 2 == 1 {
            scene.delete_pod(&scene.fuse_pods(".metadata.name")?)?;
        } else {
            for process in scene.node.pod_processes(&scene.fuse_pods(".metadata.uid")?)? {
                let is_fuse = process.args[0] == "sh"
                    || process.args[0].ends_with("java")
                    || process.args.iter().any(|arg| arg.contains("juicefs"));
                // It may have exited with its parent.
                let _ = is_fuse.then(|| scene.node.kill(process.id, "KILL"));
            }
        }
        eventually_eq("the repair", round, || scene.count_events("reader", "FuseRecoverSucceed"))?;
        assert_eq!(read()?, expected);
        assert_eq!(scene.mounts()?.len(), on_node, "round {round}");
    }

    let old = scene.fuse_pods(".metadata.name")?;
    let edit = json!({"spec": {"fuse": {"resources": {"requests": {"cpu": "7m"}}}}});
    scene.kubectl.run(&["patch", kind, "data", "--type=merge", "--patch", &edit.to_string()])?;
    scene.await_in_dataset_status(&format!(": {old}"))?;
    eventually("the mark", || scene.kubectl.run(&["wait", "pod", "--selector=forebay.io/outdated", "--for=create"]))?;
    assert_eq!(read()?, expected);
    scene.delete_pod("reader")?;
    eventually_eq("the successor", "7m", || scene.fuse_pods(".spec.containers[0].resources.requests.cpu"))?;

    scene.reader("last").start(&scene.kubectl)?;
    scene.stop_fuse()?;
    assert!(scene.exec("last", &["stat", "-f", "/data"]).is_err());
    scene.delete_pod("last")?;
    scene.finish()
}

/// A real FUSE program, whose mount dies with it. Its files are in the container.
const PROFILE: &str = r#"trap 'umount $MOUNT_POINT; exit 0' TERM; umount $MOUNT_POINT || true; mkdir -p $MOUNT_POINT /new
    juicefs format --bucket=/store sqlite3:///meta.db notes
    juicefs mount --background --no-usage-report --cache-size=0 --log=/log sqlite3:///meta.db /new
    printf hello > /new/a; mount -o bind /new $MOUNT_POINT"#;

#[test]
#[ignore = "slow"]
fn slow_a_users_profile() -> Result<()> {
    let Some(scene) = Scene::new("thin")? else { return Ok(()) };
    scene.serve_from(JUICEFS_IMAGE, "juicefs", PROFILE, json!({}))?;
    recovers_and_is_replaced(scene, "thinruntime", "cat /data/a", "hello")
}

#[test]
#[ignore = "slow"]
fn slow_a_real_juicefs() -> Result<()> {
    let Some(scene) = Scene::new("juicefs")? else { return Ok(()) };
    let s3 = scene.cluster.s3();
    s3.bucket(&scene.namespace)?;
    let mut secret = s3.secret("keys");
    secret["stringData"]["metaurl"] = valkey::start(&scene.kubectl, "of-no-worth")?.into();
    scene.kubectl.apply(secret)?;
    let key = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": name}}});
    let mount = json!({
        "name": "vol",
        "mountPoint": "juicefs:///",
        "options": {"storage": "minio", "bucket": format!("{S3_ENDPOINT}/{}", scene.namespace)},
        "encryptOptions": (["metaurl", "access-key", "secret-key"].map(key)),
    });
    let dataset = json!({"placement": "Shared", "accessModes": ["ReadWriteMany"], "mounts": [mount]});
    scene.apply("Dataset", "data", dataset)?;
    scene.apply("JuiceFSRuntime", "data", json!({"juicefsVersion": {"image": JUICEFS_IMAGE}}))?;
    let script = "[ -e /data/a ] || printf hello > /data/a; cat /data/a";
    recovers_and_is_replaced(scene, "juicefsruntime", script, "hello")
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn a_real_alluxio() -> Result<()> {
    let Some(scene) = Scene::new("alluxio")? else { return Ok(()) };
    let s3 = scene.cluster.s3();
    s3.bucket(&scene.namespace)?.put("a", "hello")?;
    scene.kubectl.apply(s3.secret("keys"))?;
    let key = |name, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}});
    let mount = json!({
        "name": "in",
        "mountPoint": format!("s3://{}", scene.namespace),
        "options": {
            "alluxio.underfs.s3.endpoint": S3_ENDPOINT,
            "alluxio.underfs.s3.disable.dns.buckets": "true",
            "alluxio.underfs.s3.inherit.acl": "false",
        },
        "encryptOptions": [key("aws.accessKeyId", "access-key"), key("aws.secretKey", "secret-key")],
    });
    scene.apply("Dataset", "data", json!({"placement": "Shared", "mounts": [mount]}))?;
    let runtime = json!({"alluxioVersion": {"image": ALLUXIO_IMAGE}, "replicas": 1, "jvmOptions": ["-Xmx512m"]});
    scene.apply("AlluxioRuntime", "data", runtime)?;
    recovers_and_is_replaced(scene, "alluxioruntime", "cat /data/in/a", "hello")
}
