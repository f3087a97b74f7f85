use forebay_api::Naming;
use forebay_core::MockReader;
use forebay_core::cache::{Binding, CacheEngine, Settings};
use serde_json::{Value, from_value, json};

use crate::engine::ThinEngine;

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
        &env.iter().find(|variable| variable["name"] == name).unwrap()["value"]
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
    let model = engine.resolve(&runtime, &binding, &reader).await.map_err(|error| error.to_string())?;
    let fuse = json!(engine.setup_fuse(&model, &binding).map_err(|error| error.to_string())?);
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
async fn an_account_or_workers_bring_the_pod_network() {
    let others =
        json!({"ThinRuntimeProfile/p": {"metadata": {}, "spec": {"fileSystemType": "nfs", "fuse": {"image": "a"}}}});
    for (spec, is_on_host) in [
        (json!({}), true),
        (json!({"serviceAccountName": "reader"}), false),
        (json!({"serviceAccountName": "reader", "fuse": {"networkMode": "HostNetwork"}}), true),
        (json!({"worker": {"enabled": true, "image": "a"}}), false),
    ] {
        let rendered = render(bucket(), with(json!({"profileName": "p"}), spec.clone()), others.clone()).await.unwrap();
        assert_eq!(rendered.fuse["spec"]["template"]["spec"]["hostNetwork"], is_on_host, "{spec}");
        assert_ne!(rendered.workers[0]["spec"]["template"]["spec"]["hostNetwork"], true);
    }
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
async fn a_pvc_is_described_to_the_profiles_program() {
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
async fn errors_name_the_object_and_the_field() {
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
            "Dataset lab/pics: spec.mounts[0].mountPoint: PVC lost does not exist",
        ),
    ] {
        let error = render(dataset, runtime, nfs_profile(profile)).await.unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[tokio::test]
async fn fields_with_no_effect_are_named() {
    let unused = json!({"replicas": 2, "disablePrometheus": true, "volumes": [{"name": "x"}]});
    let rendered =
        render(bucket(), nfs(with(unused, level(json!({"path": "/a,/b", "low": "0.5"})))), nfs_profile(json!({})))
            .await
            .unwrap();
    assert_eq!(
        rendered.ignored,
        [
            "ThinRuntime spec.tieredstore.levels[0].path (all but the first)",
            "ThinRuntime spec.tieredstore.levels[0].low",
            "ThinRuntime spec.disablePrometheus",
            "ThinRuntime spec.replicas (worker.enabled is not set)",
            "ThinRuntime volume \"x\" (nothing mounts it)",
        ]
    );
}
