use forebay_api::Naming;
use forebay_core::MockReader;
use forebay_core::cache::{Binding, CacheEngine, Settings};
use serde_json::{Value, from_value, json};

use crate::ThinEngine;

const AWKWARD: &str = "a b&c'd$e";

#[derive(Debug)]
struct Rendered {
    config: Value,
    fuse: Value,
    workers: Value,
    ignored: Vec<String>,
}

impl Rendered {
    fn pod(&self) -> &Value {
        &self.fuse["spec"]["template"]["spec"]
    }

    fn env(&self, name: &str) -> &Value {
        let env = self.pod()["containers"][0]["env"].as_array().unwrap();
        &env.iter().find(|it| it["name"] == name).unwrap()["value"]
    }
}

/// `others` maps `Kind/name` to what the cluster has.
async fn render(dataset: Value, runtime: Value, others: Value) -> Result<Rendered, String> {
    let metadata = json!({"namespace": "lab", "name": "pics", "uid": "u-1"});
    let dataset = from_value(json!({"metadata": metadata, "spec": dataset})).unwrap();
    let runtime = from_value(json!({"metadata": metadata, "spec": runtime})).unwrap();
    let binding = Binding::new(dataset, Naming::Name, &Settings::default()).unwrap();
    let mut reader = MockReader::new();
    reader
        .expect_json()
        .returning(move |resource, _, name| Ok(others.get(format!("{}/{name}", resource.kind)).cloned()));

    let engine = ThinEngine::new("localhost/forebay:dev");
    let model = engine.resolve(&runtime, &binding, &reader).await.map_err(|it| it.to_string())?;
    let fuse = json!(engine.setup_fuse(&model, &binding).map_err(|it| it.to_string())?);
    Ok(Rendered {
        config: serde_json::from_str(fuse[0]["data"]["config.json"].as_str().unwrap()).unwrap(),
        fuse: fuse[1].clone(),
        workers: json!(engine.setup_workers(&model, &binding).unwrap()),
        ignored: engine.layout(&model, &binding).ignored,
    })
}

fn bucket() -> Value {
    json!({"mounts": [{"name": "train", "mountPoint": "s3://example-bucket/train"}]})
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn rclone(more: Value) -> Value {
    with(json!({"profileName": "rclone"}), more)
}

fn nfs(more: Value) -> Value {
    with(json!({"profileName": "nfs"}), more)
}

fn nfs_profile(more: Value) -> Value {
    let spec = with(json!({"fileSystemType": "nfs", "fuse": {"image": "nfs", "imageTag": "1"}}), more);
    json!({"ThinRuntimeProfile/nfs": {"metadata": {}, "spec": spec}})
}

fn level(level: Value) -> Value {
    json!({"tieredstore": {"levels": [with(json!({"mediumtype": "SSD"}), level)]}})
}

#[tokio::test]
async fn the_built_in_profile() {
    let key = json!({"name": "access-key", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "id"}}});
    let secret = json!({"name": "secret-key", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "secret"}}});
    let dataset = with(
        bucket(),
        json!({"sharedEncryptOptions": [key, secret], "owner": {"uid": 7, "gid": 8, "user": "u", "group": "g"}}),
    );
    let runtime = rclone(level(json!({"path": "/mnt/ssd", "quota": "10Gi", "high": "0.5"})));
    let rendered = render(dataset, runtime, json!({})).await.unwrap();
    assert_eq!(rendered.ignored, [""; 0]);
    insta::assert_json_snapshot!(json!([rendered.config, rendered.fuse]));
}

#[tokio::test]
async fn a_runtime_over_a_users_profile() {
    let profile = nfs_profile(json!({
        "volumes": [{"name": "tmp", "emptyDir": {}}, {"name": "unused", "emptyDir": {}}],
        "imagePullSecrets": [{"name": "pull"}],
        "fuse": {"image": "nfs", "imageTag": "1", "command": ["/run"], "args": ["old"], "options": {"vers": "3", "hard": "", "rw": ""},
            "env": [{"name": "A", "value": "profile"}, {"name": "B", "value": "profile"}], "nodeSelector": {"disk": "fast"},
            "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}, "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]},
        "worker": {"enabled": true, "image": "helper"},
    }));
    let runtime = nfs(with(
        level(json!({"path": "/mnt/ssd"})),
        json!({"replicas": 2, "fuse": {
            "imageTag": "2", "args": ["new"], "options": {"vers": "4"}, "env": [{"name": "A", "value": "runtime"}],
            "resources": {"limits": {"cpu": "2"}}, "networkMode": "ContainerNetwork", "podMetadata": {"labels": {"team": "ml", "role": "mine"}},
        }}),
    ));
    let mount = json!({"name": "home", "mountPoint": "nfs://server/home", "options": {"fluid.fuse.hostvolume": "/etc/krb5:/krb5"}});
    let dataset =
        json!({"mounts": [mount], "placement": "Shared", "tolerations": [{"key": "cache", "operator": "Exists"}]});
    let rendered = render(dataset, runtime, profile).await.unwrap();
    assert_eq!(rendered.env("MOUNT_OPTIONS"), "hard,ro,vers=4");
    insta::assert_json_snapshot!(json!([rendered.config, rendered.fuse, rendered.workers]));
}

#[tokio::test]
async fn users_text_stays_one_value() {
    let dataset = json!({"mounts": [{"name": "a", "mountPoint": "nfs://server", "options": {"label": AWKWARD}}]});
    let runtime = nfs(json!({"fuse": {"options": {"label": AWKWARD, "split": "x,rw"}}}));
    let rendered = render(dataset, runtime, nfs_profile(json!({}))).await.unwrap();
    assert_eq!(rendered.config["mounts"][0]["options"]["label"], AWKWARD);
    assert_eq!(rendered.config["runtimeOptions"], json!({"label": AWKWARD, "split": "x,rw"}));
    assert_eq!(*rendered.env("MOUNT_OPTIONS"), format!("label={AWKWARD},ro"));
    assert_eq!(rendered.ignored, [r#"fuse option "split" in MOUNT_OPTIONS (a comma would split it)"#]);
}

#[tokio::test]
async fn a_writable_dataset_gets_time_to_upload_and_a_sweep_that_is_awaited() {
    for (modes, grace, holds_writes) in
        [(json!([]), Value::Null, false), (json!(["ReadWriteMany"]), json!(604_800), true)]
    {
        let rendered =
            render(with(bucket(), json!({"accessModes": modes})), rclone(json!({})), json!({})).await.unwrap();
        assert_eq!(rendered.pod()["terminationGracePeriodSeconds"], grace);
        assert_eq!(rendered.pod()["containers"][0]["lifecycle"]["preStop"]["sleep"].is_object(), holds_writes);
        assert_eq!(rendered.env("FOREBAY_CACHE_BYTES"), "10737418240");
        let sweep = ThinEngine::new("").sweep(&from_value(rendered.fuse["spec"]["template"].clone()).unwrap()).unwrap();
        assert_eq!(sweep.holds_writes, holds_writes);
        assert_eq!(json!(sweep.pod.containers[0].command), json!(["forebay", "rclone", "sweep"]));
    }
}

#[tokio::test]
async fn rclone_gets_more_heap_unless_its_memory_is_limited_or_the_user_has_chosen() {
    for (fuse, expected) in [
        (json!({"resources": {"limits": {"cpu": "1"}}}), &["200"][..]),
        (json!({"resources": {"limits": {"memory": "64Mi"}}}), &[]),
        (json!({"env": [{"name": "GOGC", "value": "50"}]}), &["50"]),
    ] {
        let rendered = render(bucket(), rclone(json!({"fuse": fuse})), json!({})).await.unwrap();
        let env = rendered.pod()["containers"][0]["env"].as_array().unwrap().iter();
        assert_eq!(env.filter(|it| it["name"] == "GOGC").map(|it| &it["value"]).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn an_installed_profile_named_rclone_wins() {
    let installed = json!({"ThinRuntimeProfile/rclone": nfs_profile(json!({}))["ThinRuntimeProfile/nfs"]});
    let rendered = render(bucket(), rclone(json!({})), installed).await.unwrap();
    assert_eq!(rendered.pod()["containers"][0]["image"], "nfs:1");
    assert!(ThinEngine::new("").sweep(&from_value(rendered.fuse["spec"]["template"].clone()).unwrap()).is_none());
}

#[tokio::test]
async fn a_claim_is_described_to_the_profiles_program() {
    let csi =
        json!({"driver": "oss", "volumeHandle": "h", "nodePublishSecretRef": {"name": "oss-keys", "namespace": "lab"}});
    let mut cluster = with(
        nfs_profile(json!({})),
        json!({
            "PersistentVolumeClaim/raw": {"spec": {"volumeName": "pv"}, "status": {"phase": "Bound"}},
            "PersistentVolume/pv": {"spec": {"csi": csi, "mountOptions": ["noatime"]}},
        }),
    );
    let dataset = json!({"mounts": [{"name": "a", "mountPoint": "pvc://raw"}]});
    let error = render(dataset.clone(), nfs(json!({})), cluster.clone()).await.unwrap_err();
    assert!(error.ends_with("Secret \"oss-keys\" does not exist in namespace lab; create it"), "{error}");

    cluster["Secret/oss-keys"] = json!({});
    let rendered = render(dataset, nfs(json!({})), cluster).await.unwrap();
    assert_eq!(rendered.config["persistentVolumeAttrs"], json!({"raw": csi}));
    assert_eq!(rendered.config["persistentVolumeMountOptions"], json!({"raw": ["noatime"]}));
    assert_eq!(rendered.pod()["containers"][0]["volumeMounts"][2]["mountPath"], "/etc/fluid/secrets/oss-keys");
}

#[tokio::test]
async fn mistakes_name_the_object_and_the_field() {
    let writable = with(bucket(), json!({"accessModes": ["ReadWriteMany"]}));
    let nested = json!({"mounts": [{"mountPoint": "s3://a", "path": "/a/b"}, {"mountPoint": "s3://b", "name": "a"}]});
    let source = |address: &str| json!({"mounts": [{"name": "a", "mountPoint": address}]});
    let hook = json!({"fuse": {"lifecycle": {"postStart": {}}}});
    for (dataset, runtime, profile, expected) in [
        (bucket(), json!({}), json!({}), "ThinRuntime lab/pics: spec.profileName: it is empty"),
        (
            bucket(),
            json!({"profileName": "lost"}),
            json!({}),
            "ThinRuntime lab/pics: spec.profileName: ThinRuntimeProfile \"lost\" does not",
        ),
        (bucket(), nfs(json!({})), json!({"fuse": {}}), "ThinRuntime lab/pics: spec.fuse.image: "),
        (bucket(), nfs(json!({"worker": {"enabled": true}})), json!({}), "ThinRuntime lab/pics: spec.worker.image: "),
        (bucket(), nfs(hook.clone()), json!({}), "ThinRuntime lab/pics: spec.fuse.lifecycle.postStart: "),
        (bucket(), nfs(json!({})), hook, "ThinRuntimeProfile nfs: spec.fuse.lifecycle.postStart: "),
        (bucket(), nfs(json!({})), json!({"fileSystemType": ""}), "ThinRuntimeProfile nfs: spec.fileSystemType: "),
        (
            bucket(),
            nfs(json!({"fuse": {"cleanPolicy": "Never"}})),
            json!({}),
            "ThinRuntime lab/pics: spec.fuse.cleanPolicy: ",
        ),
        (
            bucket(),
            nfs(json!({"fuse": {"volumeMounts": [{"name": "x", "mountPath": "/x"}]}})),
            json!({}),
            "ThinRuntime lab/pics: spec.fuse.volumeMounts[0].name: ",
        ),
        (
            source("pvc://lost"),
            nfs(json!({})),
            json!({}),
            "Dataset lab/pics: spec.mounts[0].mountPoint: claim lost does not exist",
        ),
        (source("nfs://server"), rclone(json!({})), json!({}), "Dataset lab/pics: spec.mounts[0].mountPoint"),
        (nested, rclone(json!({})), json!({}), "Dataset lab/pics: spec.mounts["),
        (
            writable,
            rclone(level(json!({"volumeType": "emptyDir"}))),
            json!({}),
            "ThinRuntime lab/pics: spec.tieredstore.levels[0].volumeType: ",
        ),
    ] {
        let error = render(dataset, runtime, nfs_profile(profile)).await.unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[tokio::test]
async fn fields_with_no_effect_are_named() {
    let unused =
        json!({"replicas": 2, "disablePrometheus": true, "fuse": {"args": ["-v"]}, "volumes": [{"name": "x"}]});
    let rendered =
        render(bucket(), rclone(with(unused, level(json!({"path": "/a,/b", "low": "0.5"})))), json!({})).await.unwrap();
    assert_eq!(
        rendered.ignored,
        [
            "ThinRuntime spec.tieredstore.levels[0].path (all but the first)",
            "ThinRuntime spec.tieredstore.levels[0].low",
            "ThinRuntime spec.disablePrometheus",
            "ThinRuntime spec.replicas (worker.enabled is not set)",
            "ThinRuntime spec.fuse.args (use fuse.options)",
            "ThinRuntime volume \"x\" (nothing mounts it)",
        ]
    );
    assert_eq!(rendered.pod()["containers"][0]["args"], Value::Null);
}
