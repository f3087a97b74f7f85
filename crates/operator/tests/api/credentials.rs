//! Secrets that change, sources that fail later, and service accounts.

use anyhow::Result;
use forebay_testkit::eventually_eq;
use serde_json::{Value, json};

use crate::alluxio::ALLUXIO;
use crate::distributed::stand_in::{Scene, in_scene};
use crate::jindocache::JINDO;
use crate::world::{Lab, bucket, condition, in_lab, rclone, with};

fn set_secret(lab: &Lab, value: &str) -> Result<()> {
    let data = json!({"id": "CANARY-id", "secret": value});
    lab.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": data}))
}

fn from_secret(option: &str, key: &str) -> Value {
    json!({"name": option, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}})
}

fn keyed([id, secret]: [&str; 2]) -> Value {
    with(bucket(), json!({"sharedEncryptOptions": [from_secret(id, "id"), from_secret(secret, "secret")]}))
}

fn template(lab: &Lab, workload: &str) -> Result<Value> {
    Ok(lab.get(&[workload])?["spec"]["template"].take())
}

fn await_prompt(lab: &Lab, pod: &str) -> Result<()> {
    lab.until(&format!("pod/{pod}"), |it| it["metadata"]["annotations"]["forebay.io/files"].is_string()).map(drop)
}

/// Binds with the key `CANARY-old` and a service account, then has the store refuse that key.
fn bind_and_lose_the_key(scene: &Scene) -> Result<[String; 3]> {
    set_secret(scene, "CANARY-old")?;
    scene.engine(|it| it.secret = [("id", "CANARY-id"), ("secret", "CANARY-old")].into());
    scene.run(&["create", "serviceaccount", "reader"])?;
    scene.apply_pair(keyed(scene.kind.keys), json!({"serviceAccountName": "reader"}))?;
    scene.bind()?;
    let sets = [scene.set("master"), scene.set("worker"), format!("daemonset/pics-{}fuse", scene.kind.infix)];
    for set in &sets {
        assert_eq!(template(scene, set)?["spec"]["serviceAccountName"], "reader");
    }
    scene.engine(|it| it.store_error = Some("InvalidAccessKeyId: CANARY-id".into()));
    scene.unready("dataset/pics", "the source at /train cannot be read: InvalidAccessKeyId: [hidden]")?;
    scene.engine(|it| it.store_error = None);
    scene.ready("dataset/pics")?;
    Ok(sets)
}

#[test]
fn alluxio_updates_its_mounts_once_the_master_has_the_new_key() -> Result<()> {
    in_scene(&ALLUXIO, "rotate", |scene| {
        let sets = bind_and_lose_the_key(scene)?;
        let templates = || sets.iter().map(|it| template(scene, it)).collect::<Result<Vec<_>>>();
        let calls = |word: &str| scene.engine(|it| it.calls.iter().filter(|it| it.contains(&word.into())).count());
        let (before, looks) = (templates()?, calls("sha256sum"));
        scene.run(&["label", "secret/keys", "team=a"])?;
        scene.await_polls()?;
        assert_eq!(calls("sha256sum"), looks);

        set_secret(scene, "CANARY-new")?;
        await_prompt(scene, &scene.pod("master", 0))?;
        eventually_eq("a second look at the old file", true, || Ok(calls("sha256sum") > looks + 1))?;
        assert_eq!(calls("updateMount"), 0);
        scene.engine(|it| it.secret.insert("secret", "CANARY-new"));
        eventually_eq("the update", 1, || Ok(calls("updateMount")))?;
        scene.await_polls()?;
        assert_eq!((calls("updateMount"), calls("unmount"), templates()?), (1, 0, before));
        Ok(())
    })
}

#[test]
fn jindocache_restarts_for_a_new_key() -> Result<()> {
    in_scene(&JINDO, "rotate", |scene| {
        let sets = bind_and_lose_the_key(scene)?;
        let before = sets.iter().map(|it| template(scene, it)).collect::<Result<Vec<_>>>()?;
        set_secret(scene, "CANARY-new")?;
        for (set, before) in sets.iter().zip(before) {
            assert!(!scene.until(set, |it| it["spec"]["template"] != before)?.to_string().contains("CANARY"));
        }
        Ok(())
    })
}

#[test]
fn a_new_key_outdates_only_the_fuse_pods_that_cannot_take_it() -> Result<()> {
    in_lab("rotate", |lab| {
        set_secret(lab, "old")?;
        let s3 = keyed(["access_key_id", "secret_access_key"]);
        let mut before = Vec::new();
        for (name, dataset, runtime) in [("s3", s3.clone(), rclone()), ("own", s3, lab.profile(json!({}))?)] {
            lab.pair(name, dataset, runtime)?;
            lab.ready(&format!("dataset/{name}"))?;
            let set = format!("daemonset/{name}-fuse");
            before.push((template(lab, &set)?, set));
        }
        let container = |state: Value| {
            let status = json!({"name": "thin-fuse", "image": "", "imageID": "", "ready": false, "restartCount": 1});
            json!({"containerStatuses": [with(status, json!({"state": state}))]})
        };
        lab.pod_of("daemonset/s3-fuse", "running", "a", container(json!({"running": {}})))?;
        lab.pod_of("daemonset/s3-fuse", "crashed", "b", container(json!({"waiting": {"reason": "CrashLoopBackOff"}})))?;
        lab.until("dataset/s3", |it| condition(it, "Degraded")["status"] == "True")?;

        set_secret(lab, "new")?;
        await_prompt(lab, "running")?;
        lab.until("pod/crashed", |it| it["metadata"]["deletionTimestamp"].is_string())?;
        lab.until(&before[1].1, |set| set["spec"]["template"] != before[1].0)?;
        assert_eq!(template(lab, &before[0].1)?, before[0].0);
        Ok(())
    })
}

#[test]
fn a_service_account_must_exist_and_can_be_taken_away() -> Result<()> {
    in_lab("service-account", |lab| {
        lab.pair("pics", bucket(), with(rclone(), json!({"serviceAccountName": "reader"})))?;
        lab.unready("dataset/pics", "spec.serviceAccountName: ServiceAccount \"reader\" does not exist")?;
        lab.run(&["create", "serviceaccount", "reader"])?;
        lab.ready("dataset/pics")?;
        assert_eq!(template(lab, "daemonset/pics-fuse")?["spec"]["serviceAccountName"], "reader");
        lab.pair("pics", bucket(), rclone())?;
        lab.until("daemonset/pics-fuse", |it| it["spec"]["template"]["spec"]["serviceAccountName"].is_null()).map(drop)
    })
}
