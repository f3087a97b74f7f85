//! Alluxio on a real API server, against a stand-in for the engine.

mod backup;
mod conformance;

use anyhow::Result;
use forebay_alluxio::AlluxioEngine;
use forebay_testkit::distributed::credentials::bind_and_revoke_credentials;
use forebay_testkit::distributed::network::{POLICY, await_network, fuse};
use forebay_testkit::distributed::{Kind, World, answers, in_scene};
use forebay_testkit::world::credentials::{await_volume_refresh, set_secret, template};
use forebay_testkit::world::{DEPLOY, bucket, condition, in_lab, object};
use forebay_testkit::{Shared, distributed_engine_tests, eventually_eq};
use serde_json::{Value, json};

static ALLUXIO: Kind = Kind {
    kind: "AlluxioRuntime",
    short: "alluxio",
    infix: "",
    label: "alluxio",
    keys: ["s3a.accessKeyId", "s3a.secretKey"],
    text_option: "alluxio.underfs.s3.region",
    answer: answers::alluxio,
    world: Shared::new(World::start::<AlluxioEngine>),
};

distributed_engine_tests!(ALLUXIO);

#[test]
fn the_program_serves_the_example() -> Result<()> {
    in_lab("alluxio-example", |lab| {
        let keys = ["--from-literal=access-key=a", "--from-literal=secret-key=b"];
        lab.run(&[&["create", "secret", "generic", "s3-keys"], &keys[..]].concat())?;
        lab.run(&["apply", "-f", &format!("{DEPLOY}/examples/alluxio.yaml")])?;
        let dataset = lab.unready("dataset/demo", "StatefulSet alluxio-example/demo-master is not ready")?;
        assert!(condition(&dataset, "FieldsIgnored").is_null());
        let found = lab.run(&["get", "services", "--selector=monitor=alluxio_runtime_metrics", "-o=name"])?;
        assert_eq!(found.trim(), "service/demo-master-0");

        // What an autoscaler reads.
        lab.unready("alluxio/demo", "is not ready")?;
        let scale = lab.get(&["alluxio/demo", "--subresource=scale"])?;
        assert_eq!(scale["status"]["selector"], "app=alluxio,release=demo,role=alluxio-worker");
        Ok(())
    })
}

#[test]
fn a_dataset_is_read_only_until_it_accepts_unconfirmed_writes() -> Result<()> {
    in_lab("alluxio-consent", |lab| {
        let mounts = json!([{"path": "/", "mountPoint": "s3://bucket"}]);
        lab.apply(object("Dataset", "out", json!({"accessModes": ["ReadWriteMany"], "mounts": mounts})))?;
        lab.apply(object("AlluxioRuntime", "out", json!({"replicas": 1})))?;
        let root_is_read_only = |value: bool| {
            let option = format!("-Dalluxio.master.mount.table.root.readonly={value}");
            lab.until("configmap/out-config", |config| config["data"].to_string().contains(&option))
        };
        let dataset = lab.until("dataset/out", |dataset| condition(dataset, "WritesDisabled")["status"] == "True")?;
        let message = condition(&dataset, "WritesDisabled")["message"].to_string();
        assert!(message.contains("alluxio-consent/out with forebay.io/allow-unconfirmed-writes=true"), "{message}");
        root_is_read_only(true)?;

        lab.run(&["annotate", "dataset/out", "forebay.io/allow-unconfirmed-writes=true"])?;
        lab.until("dataset/out", |dataset| condition(dataset, "WritesDisabled").is_null())?;
        root_is_read_only(false).map(drop)
    })
}

#[test]
fn it_updates_its_mounts_once_the_master_has_the_new_key() -> Result<()> {
    in_scene(&ALLUXIO, "rotate", |scene| {
        let sets = bind_and_revoke_credentials(scene)?;
        let templates = || sets.iter().map(|set| template(scene, set)).collect::<Result<Vec<_>>>();
        let calls =
            |word: &str| scene.engine(|state| state.calls.iter().filter(|call| call.contains(&word.into())).count());
        let before = templates()?;
        let looks = calls("sha256sum");
        scene.run(&["label", "secret/keys", "team=a"])?;
        scene.await_polls()?;
        assert_eq!(calls("sha256sum"), looks);

        set_secret(scene, "CANARY-new")?;
        await_volume_refresh(scene, &scene.pod("master", 0))?;
        eventually_eq("a second look at the old file", true, || Ok(calls("sha256sum") > looks + 1))?;
        assert_eq!(calls("updateMount"), 0);
        scene.engine(|state| state.secret.insert("secret", "CANARY-new"));
        eventually_eq("the update", 1, || Ok(calls("updateMount")))?;
        scene.await_polls()?;
        assert_eq!((calls("updateMount"), calls("unmount"), templates()?), (1, 0, before));
        Ok(())
    })
}

#[test]
fn the_proxy_keeps_its_image_until_the_servers_restart_anyway() -> Result<()> {
    in_scene(&ALLUXIO, "proxy", |scene| {
        scene.apply_pair(bucket(), json!({}))?;
        scene.bind()?;
        let workers = scene.set("worker");
        let image = |set: &Value| set["spec"]["template"]["spec"]["containers"][2]["image"].clone();
        // A reconcile that is already running has read the present image, and undoes the edit.
        eventually_eq("the earlier image to stay", json!("forebay:earlier"), || {
            scene.run(&["set", "image", &workers, "peer-proxy=forebay:earlier"])?;
            scene.await_polls()?;
            Ok(image(&scene.get(&[&workers])?))
        })?;
        scene.patch(&scene.runtime(), json!({"spec": {"worker": {"properties": {"some.setting": "7"}}}}))?;
        scene.until(&workers, |set| image(set) == "forebay:1").map(drop)
    })
}

#[test]
fn a_running_fuse_pod_on_the_host_network_is_not_locked_out() -> Result<()> {
    in_scene(&ALLUXIO, "host-fuse", |scene| {
        scene.apply_pair(bucket(), json!({"fuse": {"networkMode": "HostNetwork"}}))?;
        scene.bind()?;
        scene.pod_of(&fuse(scene), "on-host", "node", json!({"podIP": "192.0.2.1", "hostIP": "192.0.2.1"}))?;
        scene.await_polls()?;
        scene.apply_pair(bucket(), json!({}))?;
        scene.until(&fuse(scene), |set| set["spec"]["template"]["spec"]["hostNetwork"] != true)?;
        let binds_to_loopback = || anyhow::Ok(scene.get(&["configmap/pics-config"])?.to_string().contains("bind.host"));
        assert!(!scene.exists(POLICY)? && !binds_to_loopback()?);
        scene.remove_pod("on-host")?;
        await_network(scene, false)?;
        eventually_eq("the servers to listen on the loopback address", true, binds_to_loopback)
    })
}
