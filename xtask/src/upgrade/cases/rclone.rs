//! Datasets with `profileName: rclone`, which the native engine takes over.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use forebay_testkit::Cluster;
use forebay_testkit::cluster::layout::S3_ENDPOINT;
use serde_json::{Value, json};

use crate::progress;
use crate::upgrade::fixture::{Fixture, OLD_NODE, OTHER_NODE, await_eq, ensure_eq, secret_option};
use crate::upgrade::sample::HOT;
use crate::upgrade::steps::{self, CommonSteps};
use crate::upgrade::{Upgrade, reader};

pub const DEFAULT_CACHE: &str = "/var/lib/forebay/cache";

/// A Dataset with `in` read-only and `out` writable, in rclone's own spelling.
pub fn writable_dataset(fixture: &Fixture, endpoint: &str) -> Value {
    let mut input = fixture.mount("in");
    input["readOnly"] = true.into();
    json!({
        "accessModes": ["ReadWriteMany"],
        "mounts": [input, fixture.mount("out")],
        "sharedOptions": {"endpoint": endpoint, "provider": "Minio", "force_path_style": "true", "chunk_size": "8M"},
        "sharedEncryptOptions": [
            secret_option("access_key_id", "access-key"),
            secret_option("secret_access_key", "secret-key"),
        ],
    })
}

/// A read-only Dataset in Alluxio's spelling.
pub fn read_only_dataset(fixture: &Fixture) -> Value {
    let mut mount = fixture.mount("in");
    mount["options"] =
        json!({"alluxio.underfs.s3.endpoint": S3_ENDPOINT, "alluxio.underfs.s3.disable.dns.buckets": "true"});
    mount["encryptOptions"] =
        json!([secret_option("aws.accessKeyId", "access-key"), secret_option("aws.secretKey", "secret-key")]);
    json!({"placement": "Shared", "mounts": [mount]})
}

/// It uploads a file only when its FUSE pod stops.
pub fn runtime() -> Value {
    let options = json!({"vfs-write-back": "1h", "vfs-cache-min-free-space": "16M"});
    json!({"profileName": "rclone", "fuse": {"options": options}})
}

/// rclone's folder under a `tieredstore` level's path.
pub fn old_cache(fixture: &Fixture, node: &str, level: &str) -> Result<PathBuf> {
    Ok(fixture.cluster.node(node)?.path(format!("{level}/{}/data/forebay-rclone", fixture.namespace)))
}

pub fn ensure_old_cache(fixture: &Fixture, node: &str, level: &str) -> Result<()> {
    ensure!(old_cache(fixture, node, level)?.exists(), "{node} has no cache of rclone under {level}");
    Ok(())
}

pub fn await_no_old_cache(fixture: &Fixture, node: &str, level: &str) -> Result<()> {
    progress::wait_for(&format!("rclone's cache on {node} to go"), || {
        ensure!(!old_cache(fixture, node, level)?.try_exists()?, "it is there");
        Ok(())
    })
}

/// Kills the container of the node's old FUSE pod.
pub fn kill(fixture: &Fixture, node: &str) -> Result<()> {
    let uid = fixture.fuse_pods(node, "{.items[0].metadata.uid}")?;
    let node = fixture.cluster.node(node)?;
    let processes = node.pod_processes(&uid)?;
    let launcher = processes.iter().find(|process| process.args.iter().take(3).eq(["forebay", "rclone", "mount"]));
    node.kill(launcher.context("the old FUSE pod runs no launcher")?.id, "KILL")
}

/// Options for ownership keep their effect, and those for speed are named as ignored.
pub fn read_only(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let fixture = &Fixture::new(cluster, "read-only")?;
    let level = "/var/cache/tiles";
    let options = json!({
        "uid": "1234", "gid": "77", "file-perms": "0664", "dir-perms": "0775", "umask": "027",
        "dir-cache-time": "10s", "bwlimit": "100M", "vfs-cache-min-free-space": "16M", "log-level": "NOTICE",
        "vfs-read-chunk-size": "8M", "vfs-read-chunk-streams": "4", "buffer-size": "0", "use-server-modtime": "true",
    });
    let levels = json!([{"mediumtype": "SSD", "path": level, "quota": "1Gi"}]);
    let runtime = json!({"profileName": "rclone", "fuse": {"options": options}, "tieredstore": {"levels": levels}});
    fixture.serve(read_only_dataset(fixture), "ThinRuntime", runtime)?;
    let steps = CommonSteps::begin(fixture)?;
    let look = format!("stat -c '%a %u %g' /data/in {}; touch /data/in/new 2>&1 || true", fixture.sample_path(HOT));
    let before = fixture.exec(reader::POD, &look)?;

    upgrade.wait()?;
    steps.serve_new_pods()?;
    ensure_eq("modes, owners and a refused write", &fixture.run(OTHER_NODE, &look)?, &before)?;
    progress::wait_for("the status to name what is ignored and outdated", || {
        let ignored = r#"{.items[*].status.conditions[?(@.type=="FieldsIgnored")].message}"#;
        let ignored = fixture.field("datasets,thinruntimes", ignored)?;
        ensure!(ignored.contains("buffer-size") && !ignored.contains("umask"), "it ignores {ignored:?}");
        ensure!(fixture.condition("FusesOutdated")?["status"] == "True", "no FUSE pod is outdated");
        Ok(())
    })?;
    ensure_old_cache(fixture, OLD_NODE, level)?;
    steps.idle()?;
    await_no_old_cache(fixture, OLD_NODE, level)?;
    roll_under_a_reader(fixture)?;
    steps::delete(fixture)
}

/// The last release's pod had to wait for an idle node. Its successor does not, on the same PV and mount root.
fn roll_under_a_reader(fixture: &Fixture) -> Result<()> {
    reader::start(fixture)?;
    let edit = json!({"spec": {"fuse": {"env": [{"name": "EDITED", "value": "1"}]}}});
    fixture.kubectl.run(&["patch", "thinruntime/data", "--type=merge", "--patch", &edit.to_string()])?;
    await_eq("the edit to reach the busy node", "1", || {
        fixture.fuse_pods(OLD_NODE, "{..env[?(@.name=='EDITED')].value}")
    })?;
    steps::await_renewal(fixture)?;
    reader::ensure_undisturbed(fixture)?;
    fixture.kubectl.run(&["delete", "pod", reader::POD, "--timeout=120s"]).map(drop)
}

/// What a live old FUSE pod has not uploaded, from before the upgrade or after it, arrives when its node is idle.
pub fn writable(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let fixture = &Fixture::new(cluster, "writable")?;
    fixture.serve(writable_dataset(fixture, S3_ENDPOINT), "ThinRuntime", runtime())?;
    let steps = CommonSteps::begin(fixture)?;
    fixture.exec(reader::POD, "printf before > /data/out/before")?;
    ensure!(fixture.object("out/before").is_err(), "the file is uploaded already");

    upgrade.wait()?;
    steps.serve_new_pods()?;
    let beside = fixture.run(OLD_NODE, "printf beside > /data/out/beside; cat /data/out/before")?;
    ensure_eq("the unsent file", &beside, "before")?;
    fixture.run(OTHER_NODE, "printf other > /data/out/other; ! touch /data/in/new")?;
    ensure_eq("a write on the other node", &fixture.object("out/other")?, "other")?;
    ensure_old_cache(fixture, OLD_NODE, DEFAULT_CACHE)?;

    steps.idle()?;
    await_no_old_cache(fixture, OLD_NODE, DEFAULT_CACHE)?;
    for name in ["before", "beside"] {
        ensure_eq("an unsent file's object", &fixture.object(&format!("out/{name}"))?, name)?;
    }
    steps::delete(fixture)?;
    ensure_eq("the bucket", &fixture.bucket.list()?.join(" "), "in/cold in/hot out/before out/beside out/other")
}

/// An old FUSE pod crashes after the upgrade. It starts again or is replaced, whichever is quicker, and loses nothing.
pub fn crash(cluster: &Cluster, upgrade: Upgrade) -> Result<()> {
    let fixture = &Fixture::new(cluster, "crash")?;
    fixture.serve(writable_dataset(fixture, S3_ENDPOINT), "ThinRuntime", runtime())?;
    fixture.pod("writer", OLD_NODE, &["sleep", "inf"]).start(&fixture.kubectl)?;
    fixture.exec("writer", "printf kept > /data/out/kept")?;

    upgrade.wait()?;
    progress::wait_for("the FUSE pod to be outdated", || {
        ensure!(fixture.condition("FusesOutdated")?["status"] == "True", "it is not");
        Ok(())
    })?;
    kill(fixture, OLD_NODE)?;
    await_eq("the mount to return", "kept", || fixture.exec("writer", "cat /data/out/kept"))?;
    fixture.kubectl.run(&["delete", "pod", "writer", "--timeout=120s"])?;
    steps::await_renewal(fixture)?;
    await_no_old_cache(fixture, OLD_NODE, DEFAULT_CACHE)?;
    ensure_eq("the unsent file's object", &fixture.object("out/kept")?, "kept")?;
    steps::delete(fixture)
}
