//! The other engines as sidecars.

use anyhow::Result;
use forebay_api::names::annotation::ALLOW_UNCONFIRMED_WRITES;
use forebay_testkit::cluster::layout::{ALLUXIO_IMAGE, JUICEFS_IMAGE, S3_ENDPOINT};
use forebay_testkit::nodes::scene::from_secret;
use forebay_testkit::valkey;
use serde_json::json;

use super::{SIDECAR, apply, await_ready, delete, labelled, outlives_kills, output, run_job, scene, start};

/// A real FUSE program, whose mount dies with it. It does not clear its mount point, and its files are in the container.
const PROFILE: &str = "set -e; trap 'exit 0' TERM; mkdir /new
    juicefs format --bucket=/store sqlite3:///meta.db notes
    juicefs mount --background --no-usage-report --cache-size=0 --log=/log sqlite3:///meta.db /new
    printf hello > /new/a; mount -o bind /new $MOUNT_POINT; sleep inf & wait";

#[test]
#[ignore = "slow"]
fn slow_a_users_profile() -> Result<()> {
    let Some(scene) = scene("sidecar-profile")? else { return Ok(()) };
    let name = scene.bucket.name();
    let (image, tag) = JUICEFS_IMAGE.split_once(':').unwrap();
    let fuse = json!({"image": image, "imageTag": tag, "command": ["sh", "-c", PROFILE]});
    apply(&scene, "ThinRuntimeProfile", name, json!({"fileSystemType": "juicefs", "fuse": fuse}))?;
    apply(&scene, "Dataset", "data", json!({"mounts": [{"name": "notes", "mountPoint": "memo://shelf"}]}))?;
    apply(&scene, "ThinRuntime", "data", json!({"profileName": name}))?;
    await_ready(&scene, "data")?;
    let reader = start(&scene, &labelled(&scene.pod("reader", "sleep inf"), SIDECAR))?;
    outlives_kills(&scene, &reader, &["juicefs"], "cat /data/a", "hello")?;

    // A hook that ends the mount must not run before the pod's own containers have ended.
    let hook = json!({"preStop": {"exec": {"command": ["sh", "-c", "umount -f /new; echo stopped > /proc/1/fd/1"]}}});
    apply(&scene, "ThinRuntime", "data", json!({"profileName": name, "fuse": {"lifecycle": hook}}))?;
    super::LONG_WAIT.until_eq("the hook", true, || {
        Ok(scene.kubectl.get(&["daemonset/data-fuse"])?.to_string().contains("stopped"))
    })?;
    let script = "trap 'sleep 3; stat -f /data > /dev/null; cat /data/a; exit 0' TERM; sleep inf & wait";
    let mut pod = labelled(&scene.pod("stopping", script), SIDECAR);
    pod["metadata"]["finalizers"] = json!(["forebay.io/test"]);
    start(&scene, &pod)?;
    scene.kubectl.run(&["delete", "pod", "stopping", "--wait=false"])?;
    let logs = ["main", "fluid-fuse-0"].map(|name| {
        let mut command = scene.kubectl.command();
        command.args(["logs", "stopping", "--follow", "--container", name]).stdout(std::process::Stdio::piped()).spawn()
    });
    let [main, fuse] = logs.map(|child| String::from_utf8(child.unwrap().wait_with_output().unwrap().stdout).unwrap());
    scene.kubectl.run(&["patch", "pod", "stopping", "--type=merge", r#"--patch={"metadata":{"finalizers":null}}"#])?;
    assert!(main == "hello" && fuse.contains("stopped"), "{main}\n{fuse}");

    scene.kubectl.run(&["delete", "dataset", "data", "--timeout=300s"])?;
    scene.kubectl.run(&["delete", "thinruntimeprofile", name]).map(drop)
}

#[test]
#[ignore = "slow"]
fn slow_a_real_juicefs() -> Result<()> {
    let Some(scene) = scene("sidecar-juicefs")? else { return Ok(()) };
    let mut secret = scene.cluster.s3().secret("keys");
    secret["stringData"]["metaurl"] = valkey::start(&scene.kubectl, "of-no-worth")?.into();
    scene.kubectl.apply(secret)?;
    let mount = json!({
        "name": "vol",
        "mountPoint": "juicefs:///",
        "options": {"storage": "minio", "bucket": format!("{S3_ENDPOINT}/{}", scene.bucket.name())},
        "encryptOptions": (["metaurl", "access-key", "secret-key"].map(|key| from_secret(key, "keys", key))),
    });
    apply(
        &scene,
        "Dataset",
        "data",
        json!({"placement": "Shared", "accessModes": ["ReadWriteMany"], "mounts": [mount]}),
    )?;
    let level = json!({"mediumtype": "SSD", "path": "/var/cache/forebay-sidecars", "quota": "1Gi", "low": "0.01"});
    let runtime = json!({"juicefsVersion": {"image": JUICEFS_IMAGE}, "tieredstore": {"levels": [level]}});
    apply(&scene, "JuiceFSRuntime", "data", runtime)?;
    await_ready(&scene, "data")?;

    let job = run_job(&scene, labelled(&scene.pod("job", "printf hello > /data/a"), SIDECAR))?;
    output(&scene, &job)?;
    let log = scene.kubectl.run(&["logs", "job/job", "--container=fluid-fuse-0"])?;
    assert!(!log.contains("force exit"), "{log}");
    delete(&scene, &job, &[])?;

    let mut reader = labelled(&scene.pod("reader", "sleep inf"), SIDECAR);
    reader["metadata"]["annotations"] = json!({"file-prefetcher.fluid.io/inject": "true"});
    let reader = start(&scene, &reader)?;
    let cached =
        ["exec", "reader", "--container=fluid-fuse-0", "--", "find", "/var/cache/forebay-sidecars", "-name", "*_0_5"];
    super::LONG_WAIT.until_eq("the prefetched block", 1, || Ok(scene.kubectl.run(&cached)?.lines().count()))?;
    outlives_kills(&scene, &reader, &["juicefs"], "cat /data/a", "hello")?;
    scene.kubectl.run(&["delete", "dataset", "data", "--timeout=300s"]).map(drop)
}

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn a_real_alluxio() -> Result<()> {
    let Some(scene) = scene("sidecar-alluxio")? else { return Ok(()) };
    scene.bucket.put("a", "hello")?;
    scene.kubectl.apply(scene.cluster.s3().secret("keys"))?;
    let mut mount = scene.mount("s3", "");
    mount["options"]["alluxio.underfs.s3.disable.dns.buckets"] = "true".into();
    mount["options"]["alluxio.underfs.s3.inherit.acl"] = "false".into();
    mount["encryptOptions"] = json!([
        from_secret("aws.accessKeyId", "keys", "access-key"),
        from_secret("aws.secretKey", "keys", "secret-key")
    ]);
    let mut dataset = forebay_testkit::world::object(
        "Dataset",
        "data",
        json!({"placement": "Shared", "accessModes": ["ReadWriteMany"], "mounts": [mount]}),
    );
    dataset["metadata"]["annotations"] = json!({ALLOW_UNCONFIRMED_WRITES: "true"});
    scene.kubectl.apply(dataset)?;
    // The worker is on the readers' node, where a client would look for its files.
    let runtime = json!({
        "alluxioVersion": {"image": ALLUXIO_IMAGE}, "replicas": 1, "jvmOptions": ["-Xmx512m"],
        "worker": {"nodeSelector": {"kubernetes.io/hostname": scene.node.name()}},
        "tieredstore": {"levels": [{"mediumtype": "SSD", "path": "/var/cache/forebay-sidecars", "quota": "256Mi"}]},
    });
    apply(&scene, "AlluxioRuntime", "data", runtime)?;
    await_ready(&scene, "data")?;
    assert!(scene.kubectl.get(&["pod/data-master-0"])?.to_string().contains("peer-proxy"));

    // The upload begins when the file is closed, and outlasts the Job's own container.
    const SIZE: usize = 4 << 20;
    scene.relay.throttle(Some(SIZE / 10));
    let script = format!("cat /data/s3/a; head -c {SIZE} /dev/zero > /data/s3/out");
    let job = run_job(&scene, labelled(&scene.pod("job", &script), SIDECAR))?;
    scene.relay.throttle(None);
    assert_eq!((output(&scene, &job)?, scene.bucket.get("out")?.len()), ("hello".into(), SIZE));
    delete(&scene, &job, &[])?;

    let reader = start(&scene, &labelled(&scene.pod("reader", "sleep inf"), SIDECAR))?;
    outlives_kills(&scene, &reader, &["AlluxioFuse"], "cat /data/s3/a", "hello")?;
    scene.kubectl.run(&["delete", "dataset", "data", "--timeout=5m"]).map(drop)
}
