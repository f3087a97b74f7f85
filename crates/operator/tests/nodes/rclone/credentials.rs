//! Keys that change, fail and return under a running reader, and no keys at all.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use forebay_testkit::{KeyedS3, eventually, eventually_eq};
use serde_json::{Value, json};

use super::{
    scene::{Scene, from_secret},
    servers,
};

fn await_ready(scene: &Scene) -> Result<Value> {
    eventually("the Dataset to be ready", || {
        let status = scene.kubectl.get(&["dataset/data"])?["status"].take();
        ensure!(status["phase"] == "Bound", "it has {status}");
        Ok(status)
    })
}

#[test]
fn a_running_mount_takes_new_keys_and_shows_what_its_store_says() -> Result<()> {
    let Some(scene) = Scene::new("rotation")? else { return Ok(()) };
    let set_keys = |name: &str| {
        let (id, key) = (format!("CANARY-{name}"), format!("CANARY-{name}-91c4"));
        scene.secret("s3", json!({"id": id, "key": key, "headers": format!("X-Token,{key}")}))
    };
    let mut server = KeyedS3::new()?;
    let bucket = server.accept_only("CANARY-first", "CANARY-first-91c4")?.bucket("keys")?;
    for name in ["held", "one", "two"] {
        bucket.put(&format!("in/{name}"), name)?;
    }
    set_keys("first")?;
    let mut mount = scene.mount("s3", "");
    (mount["mountPoint"], mount["options"]) = ("s3://keys/in".into(), json!({"endpoint": server.endpoint()}));
    let header = Arc::new(Mutex::new("X-Token: CANARY-first-91c4".to_owned()));
    let web = json!({
        "name": "web",
        "mountPoint": servers::web_folder(header.clone(), "web")?,
        "encryptOptions": [from_secret("headers", "s3", "headers")],
    });
    scene.dataset("ReadWriteMany", &[mount.clone(), web.clone()])?;
    scene.runtime("16Mi", json!({"options": {"log-level": "DEBUG", "vfs-write-back": "1s"}}))?;
    let holder =
        "exec 3</data/s3/held; cd /dev/shm; touch open; until [ -e go ]; do sleep 1; done; cat <&3 >out; sleep inf";
    scene.pod("reader", holder).start(&scene.kubectl)?;
    eventually("the open file", || scene.exec("reader", "test -e /dev/shm/open"))?;
    let rclone = scene.fuse_process("rclone")?.1;

    let bucket = server.accept_only("CANARY-second", "CANARY-second-91c4")?.bucket("keys")?;
    *header.lock().unwrap() = "X-Token: CANARY-second-91c4".into();
    scene.exec("reader", "echo -n unsent >/data/s3/new")?;
    scene.await_condition("not uploaded yet: s3/new")?;
    assert_eq!(scene.kubectl.get(&["dataset/data"])?["status"]["phase"], "Failed");

    set_keys("second")?;
    assert!(!await_ready(&scene)?.to_string().contains("FusesOutdated"));
    assert_eq!(scene.exec("reader", "touch /dev/shm/go; cat /data/s3/one /data/web/page.txt")?, "oneweb");
    eventually_eq("the file that was open", "held", || scene.exec("reader", "cat /dev/shm/out"))?;
    assert_eq!(bucket.get("in/new")?, b"unsent");

    set_keys("typo")?;
    scene.await_condition("InvalidAccessKeyId")?;
    scene.await_condition("the earlier keys stay in use")?;
    assert_eq!(scene.exec("reader", "cat /data/s3/two")?, "two");
    server.stop();
    set_keys("second")?;
    scene.await_condition("connection refused")?;
    server.accept_only("CANARY-second", "CANARY-second-91c4")?;
    await_ready(&scene)?;

    // rclone cannot add a folder to a file system that is mounted.
    scene.dataset("ReadWriteMany", &[mount, web, scene.mount("more", "")])?;
    eventually_eq("the notice", true, || Ok(await_ready(&scene)?.to_string().contains("FusesOutdated")))?;
    assert_eq!(scene.exec("reader", "ls /data")?, "s3\nweb\n");
    assert_eq!(scene.fuse_process("rclone")?.1, rclone);

    let objects = scene.kubectl.get(&["datasets,thinruntimes,pods,daemonsets,configmaps,events"])?;
    let operator =
        scene.cluster.kubectl().run(&["logs", "--namespace=forebay-system", "deployment/forebay-operator"])?;
    for text in [scene.fuse_log()?, objects.to_string(), operator] {
        assert_eq!(text.lines().find(|line| line.contains("CANARY")), None);
    }
    Ok(())
}

/// The runtime has what EKS would add to the pods of an annotated account.
#[test]
fn a_service_account_reads_with_no_keys() -> Result<()> {
    let Some(scene) = Scene::new("identity")? else { return Ok(()) };
    scene.bucket.put("hello", "world")?;
    scene.kubectl.run(&["create", "serviceaccount", "reader"])?;
    let kubectl = scene.kubectl.clone();
    let is_readers = move |token: &str| {
        let spec = json!({"token": token, "audiences": ["sts"]});
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec});
        let user = "-o=jsonpath={.status.user.username}";
        kubectl.run_with_input(&["create", "-f-", user], &review.to_string()).is_ok_and(|it| it.ends_with(":reader"))
    };
    let variables = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL_STS", &servers::token_service(is_readers, scene.cluster.s3().clone())?),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/reader"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/identity/token"),
    ];
    let token = json!({"serviceAccountToken": {"audience": "sts", "path": "token"}});
    let fuse = json!({
        "env": variables.map(|(name, value)| json!({"name": name, "value": value})),
        "volumeMounts": [{"name": "identity", "mountPath": "/identity"}],
    });
    let volumes = json!([{"name": "identity", "projected": {"sources": [token]}}]);
    scene.runtime("16Mi", json!({}))?;
    let edit = json!({"spec": {"serviceAccountName": "reader", "fuse": fuse, "volumes": volumes}});
    scene.kubectl.run(&["patch", "thinruntime/data", "--type=merge", "-p", &edit.to_string()])?;
    let options = json!({"endpoint": scene.relay.endpoint(), "env_auth": "true"});
    let mount = json!({"path": "/", "mountPoint": format!("s3://{}", scene.bucket.name()), "options": options});
    scene.dataset("ReadWriteMany", &[mount])?;
    assert_eq!(scene.pod("reader", "cat /data/hello").run(&scene.kubectl)?, "world");

    let cache = scene.cache().join("forebay-rclone");
    assert!(cache.exists());
    scene.kubectl.run(&["delete", "serviceaccount/reader", "dataset/data", "--timeout=120s"])?;
    assert!(!cache.exists());
    Ok(())
}
