use forebay_api::{DataLoad, Dataset, Naming};
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, CacheEngine, Settings};
use forebay_core::{MockReader, Result};
use serde_json::{Value, from_value, json};

use crate::ClassEngine;
use crate::api::{CacheRuntime, CacheRuntimeClass};
use crate::validate::model::Model;

fn class() -> Value {
    let component = |name: &str| {
        let container = json!({
            "name": name, "image": "engine:1", "args": ["start"], "env": [{"name": "LEVEL", "value": "info"}],
            "ports": [{"containerPort": 7000}], "resources": {"limits": {"memory": "1Gi"}},
        });
        json!({
            "template": {"spec": {"initContainers": [{"name": "init", "image": "tools"}], "containers": [container]}},
            "options": {"a": "class", "b": "class", "c": "class"},
            "dependencies": {"extraResources": {"configMaps": [{"name": "files", "mountPath": "/files"}]}},
        })
    };
    let mut class = json!({
        "fileSystemType": "demo",
        "extraResources": {"configMaps": [{"name": "files", "data": {"a": "1"}}]},
        "dataOperationSpecs": [{"name": "DataLoad", "command": ["load"]}],
        "topology": {"master": component("m"), "worker": component("w"), "client": component("c")},
    });
    class["topology"]["master"]["service"] = json!({"headless": {}});
    class["topology"]["master"]["executionEntries"] = json!({"mountUFS": {"command": ["mount"]}});
    class
}

fn dataset(address: &str) -> Value {
    let key = json!({"name": "key", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "id"}}});
    let options = json!({"text": "a b&c'd$e"});
    json!({"mounts": [{"name": "train", "mountPoint": address, "options": options, "encryptOptions": [key]}]})
}

async fn resolve(class: Value, dataset: Value, mut spec: Value) -> Result<(Model, Binding)> {
    let metadata = json!({"namespace": "lab", "name": "pics"});
    let dataset: Dataset = from_value(json!({"metadata": metadata, "spec": dataset})).unwrap();
    let binding = Binding::new(dataset, Naming::Name, &Settings::default())?;
    spec["runtimeClassName"] = "demo".into();
    let runtime: CacheRuntime = from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    let mut reader = MockReader::new();
    reader.expect_json().returning(move |_, _, _| Ok(Some(class.clone()).filter(Value::is_object)));
    Ok((ClassEngine.resolve(&runtime, &binding, &reader).await?, binding))
}

/// The objects, by `KIND/NAME`.
async fn objects(class: Value, dataset: Value, spec: Value) -> Value {
    let (model, binding) = resolve(class, dataset, spec).await.unwrap();
    let setups = [ClassEngine::setup_master, ClassEngine::setup_workers, ClassEngine::setup_fuse];
    let all = setups.iter().flat_map(|setup| setup(&ClassEngine, &model, &binding).unwrap());
    all.map(|object| (format!("{}/{}", object.id().kind, object.id().name), json!(object))).collect()
}

fn runtime_json(objects: &Value) -> Value {
    let text = &objects["ConfigMap/fluid-runtime-config-pics"]["data"]["runtime.json"];
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

fn fields<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

fn store() -> Value {
    json!({"levels": [
        {"processMemory": {"quota": "512Mi"}, "high": "0.9"},
        {"hostPath": {"paths": ["/a", "/b"], "quotas": ["1Gi", "2Gi"]}},
        {"emptyDir": {"quota": "3Gi"}},
    ]})
}

#[tokio::test]
async fn runtime_json_describes_the_dataset_and_the_components() {
    let worker = json!({"replicas": 2, "options": {"c": "own"}, "tieredStore": store()});
    let spec = json!({"options": {"b": "all", "c": "all"}, "worker": worker, "client": {"disabled": true}});
    let dir = |name: &str| format!("/etc/fluid/mount/tiered-store/level-{name}");
    let expected = json!({
        "mounts": [{
            "mountPoint": "s3://b", "name": "train", "path": "/train", "options": {"text": "a b&c'd$e"},
            "encryptOptions": {"key": "/etc/fluid/secrets/keys/id"},
        }],
        "accessModes": ["ReadOnlyMany"],
        "targetPath": "/var/lib/forebay/mounts/cache/lab/pics/cache-fuse",
        "master": {
            "enabled": true, "name": "pics-master", "replicas": 1, "service": {"name": "svc-pics-master"},
            "options": {"a": "class", "b": "all", "c": "all"},
        },
        "worker": {
            "enabled": true, "name": "pics-worker", "replicas": 2, "service": {"name": "svc-pics-worker"},
            "options": {"a": "class", "b": "all", "c": "own"},
            "tieredStoreLevels": [
                {"mountPaths": ["/dev/shm"], "quotas": ["512Mi"], "mediumType": "MEM", "high": "0.9"},
                {
                    "mountPaths": [dir("1-index-0-hostpath"), dir("1-index-1-hostpath")],
                    "quotas": ["1Gi", "2Gi"], "mediumType": "HDD",
                },
                {"mountPaths": [dir("2-index-0-emptydir")], "quotas": ["3Gi"], "mediumType": "HDD"},
            ],
        },
    });
    assert_eq!(runtime_json(&objects(class(), dataset("s3://b"), spec).await), expected);
}

#[tokio::test]
async fn a_runtimes_settings_go_over_the_template() {
    let mut class = class();
    class["topology"]["worker"]["template"]["spec"]["volumes"] =
        json!([{"name": "own", "configMap": {"name": "files"}}]);
    let worker = json!({
        "runtimeVersion": {"imageTag": "2"}, "env": [{"name": "LEVEL", "value": "debug"}], "tieredStore": store(),
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}], "podMetadata": {"labels": {"b": "own"}},
    });
    let spec = json!({
        "worker": worker, "client": {"args": ["other"]}, "volumes": [{"name": "extra", "emptyDir": {}}],
        "imagePullSecrets": [{"name": "registry"}], "podMetadata": {"labels": {"a": "all", "b": "all"}},
    });
    let objects = objects(class, dataset("s3://b"), spec).await;
    let set = &objects["StatefulSet/pics-worker"]["spec"];
    let pod = &set["template"]["spec"];
    let main = &pod["containers"][0];
    let labels = &set["template"]["metadata"]["labels"];
    assert_eq!([&set["serviceName"], &labels["a"], &labels["b"]], ["svc-pics-worker", "all", "own"]);
    assert_eq!([&main["image"], &main["resources"]["limits"]["memory"]], ["engine:2", "1536Mi"]);
    assert_eq!(fields(&pod["imagePullSecrets"], "name"), ["registry"]);
    let mount_path = "/var/lib/forebay/mounts/cache/lab/pics/cache-fuse";
    let values = ["pics", "lab", "/etc/fluid/config/runtime.json", mount_path, "worker", "", "debug"];
    assert_eq!(fields(&main["env"], "value"), values);
    assert_eq!(fields(&pod["initContainers"][0]["volumeMounts"], "mountPath"), ["/etc/fluid/config", "/files"]);
    assert_eq!(pod["volumes"][0]["configMap"]["name"], "pics-class-files");
    assert!(pod.to_string().contains("\"/b/lab/pics/cache-worker\"") && pod.to_string().contains("/secrets/keys"));

    let client = &objects["DaemonSet/pics-client"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(client["args"], json!(["other"]));
    let mounts = ["/etc/fluid/config", "/files", "/var/lib/forebay/mounts/cache/lab/pics"];
    assert_eq!(fields(&client["volumeMounts"], "mountPath"), mounts);
}

#[tokio::test]
async fn a_class_may_omit_any_component() {
    let roles = ["master", "worker", "client"];
    for kept in 1..8 {
        let is_kept = [0, 1, 2].map(|bit| kept >> bit & 1 == 1);
        let mut class = class();
        let topology = class["topology"].as_object_mut().unwrap();
        topology.retain(|role, _| roles.iter().zip(is_kept).any(|(name, is_kept)| is_kept && name == role));
        let objects = objects(class, dataset("s3://b"), json!({})).await;
        let workloads = ["StatefulSet/pics-master", "StatefulSet/pics-worker", "DaemonSet/pics-client"];
        assert_eq!(workloads.map(|id| objects[id].is_object()), is_kept);
        assert_eq!(roles.map(|role| runtime_json(&objects)[role].is_object()), is_kept);
        let endpoints = &objects["ConfigMap/pics-endpoints"]["data"];
        assert_eq!(endpoints["FLUID_WORKER_HOST"] == "svc-pics-worker.lab.svc", is_kept[1] && !is_kept[2]);
        assert_eq!(objects["Service/svc-pics-worker"].is_object(), is_kept[1] && !is_kept[2]);
    }
}

#[tokio::test]
async fn an_edit_restarts_only_the_pods_that_read_it_at_start() {
    let templates = async |class: Value, address: &str, spec: Value| {
        let objects = objects(class, dataset(address), spec).await;
        ["StatefulSet/pics-master", "StatefulSet/pics-worker", "DaemonSet/pics-client"]
            .map(|id| objects[id]["spec"]["template"].clone())
    };
    let mut other_files = class();
    other_files["extraResources"]["configMaps"][0]["data"]["a"] = "2".into();
    let mut no_entry = class();
    no_entry["topology"]["master"]["executionEntries"].take();
    let options = json!({"options": {"a": "new"}});
    for (before, after, address, spec, expected) in [
        (class(), class(), "s3://b", json!({"worker": {"replicas": 5}}), [false; 3]),
        (class(), class(), "s3://other", json!({}), [false; 3]),
        (no_entry.clone(), no_entry, "s3://other", json!({}), [true; 3]),
        (class(), other_files, "s3://b", json!({}), [true; 3]),
        (class(), class(), "s3://b", json!({"master": options}), [true; 3]),
        (class(), class(), "s3://b", json!({"worker": options}), [false, true, true]),
        (class(), class(), "s3://b", json!({"client": options}), [false, false, true]),
    ] {
        let before = templates(before, "s3://b", json!({})).await;
        let after = templates(after, address, spec.clone()).await;
        assert_eq!([0, 1, 2].map(|index| before[index] != after[index]), expected, "{address} {spec}");
    }
}

#[tokio::test]
async fn mistakes_name_their_object_and_field() {
    let error = async |class, spec| resolve(class, dataset("s3://b"), spec).await.err().unwrap().to_string();
    let level = |level: Value| json!({"worker": {"tieredStore": {"levels": [level]}}});
    let host = |paths: Value| level(json!({"hostPath": {"paths": paths, "quotas": ["1Gi"]}}));
    let off = json!({"disabled": true});
    for (spec, expected) in [
        (level(json!({})), "spec.worker.tieredStore.levels[0]: write exactly one of"),
        (level(json!({"emptyDir": {"quota": "512m"}})), "levels[0].emptyDir.quota: \"512m\" is less than 1Mi"),
        (level(json!({"emptyDir": {"quota": "1Gi"}, "high": "95"})), "levels[0].high: \"95\" is no share"),
        (host(json!(["/a/../b"])), "levels[0].hostPath.paths: \"/a/../b\" has '..'"),
        (host(json!(["/a", "/b"])), "levels[0].hostPath.quotas: it has 1 sizes for 2 paths"),
        (json!({"client": {"volumeMounts": [{"name": "a", "mountPath": "/a"}]}}), "spec.client.volumeMounts[0].name"),
        (json!({"master": off, "worker": off, "client": off}), "spec: every component of its class is disabled"),
    ] {
        let error = error(class(), spec).await;
        assert!(error.starts_with("CacheRuntime lab/pics: ") && error.contains(expected), "{error}");
    }
    for (pointer, value, expected) in [
        ("/topology", json!({}), "topology: it has no component"),
        ("/topology/worker/template", json!({}), "topology.worker.template.spec.containers: there is none"),
        ("/extraResources/configMaps/0/name", json!("other"), "topology.master.dependencies.extraResources"),
        ("/extraResources/configMaps/0/name", json!("A/b"), "extraResources.configMaps[0].name: write a name"),
        ("/extraResources/configMaps/0/name", json!("a..b"), "extraResources.configMaps[0].name: write a name"),
        ("/extraResources/configMaps/0/data", json!({"a b": ""}), "extraResources.configMaps[0].data: \"a b\" is no"),
        (
            "/topology/worker/dependencies/extraResources/configMaps/0/mountPath",
            json!("/etc/fluid/config/"),
            "topology.worker.dependencies.extraResources.configMaps[0].mountPath: runtime.json is there",
        ),
        ("/topology/master/executionEntries/mountUFS/command", json!([]), "topology.master.executionEntries.mountUFS"),
    ] {
        let mut class = class();
        *class.pointer_mut(pointer).unwrap() = value;
        let error = error(class, json!({})).await;
        assert!(error.starts_with(&format!("CacheRuntimeClass demo: {expected}")), "{error}");
    }
    assert!(error(Value::Null, json!({})).await.ends_with("CacheRuntimeClass \"demo\" does not exist; create it"));
}

#[tokio::test]
async fn a_volume_or_mount_that_the_pod_already_has_is_refused() {
    for (name, path, expected) in
        [("tiered-store-0", "/a", "spec.volumes"), ("a", "/dev/shm", "spec.worker.volumeMounts")]
    {
        let worker = json!({"tieredStore": store(), "volumeMounts": [{"name": name, "mountPath": path}]});
        let spec = json!({"worker": worker, "volumes": [{"name": name, "emptyDir": {}}]});
        let (model, binding) = resolve(class(), dataset("s3://b"), spec).await.unwrap();
        let error = ClassEngine.setup_workers(&model, &binding).unwrap_err().to_string();
        assert!(error.contains(&format!("{expected}: worker pods already have")), "{error}");
    }
}

#[tokio::test]
async fn only_a_pod_with_no_secret_reports_its_log() {
    let mut class = class();
    for role in ["worker", "client"] {
        class["topology"][role]["template"]["spec"]["containers"][0]["terminationMessagePolicy"] =
            "FallbackToLogsOnError".into();
    }
    let key = json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "own", "key": "id"}}});
    for (spec, expected) in [(json!({}), [false, true]), (json!({"client": {"env": [key]}}), [false, false])] {
        let objects = objects(class.clone(), dataset("s3://b"), spec.clone()).await;
        let reports = |id: &str| objects[id].to_string().contains("FallbackToLogsOnError");
        assert_eq!(["StatefulSet/pics-worker", "DaemonSet/pics-client"].map(reports), expected);
        let (model, binding) = resolve(class.clone(), dataset("s3://b"), spec).await.unwrap();
        let layout = ClassEngine.layout(&model, &binding);
        assert!(layout.ignored[0].contains("topology.worker terminationMessagePolicy"));
        assert_eq!(layout.other_secrets == ["own"], !expected[1]);
    }
}

#[tokio::test]
async fn with_no_client_each_declared_port_is_open_and_zero_workers_are_named() {
    let mut class = class();
    class["topology"]["client"].take();
    class["topology"]["worker"]["template"]["spec"]["containers"][0]["ports"] =
        json!([{"containerPort": 7000}, {"containerPort": 9000, "protocol": "UDP"}]);
    let (model, binding) = resolve(class, dataset("s3://b"), json!({"worker": {"replicas": 0}})).await.unwrap();
    let layout = ClassEngine.layout(&model, &binding);
    assert_eq!(
        json!(layout.client_ports),
        json!([{"port": 7000, "protocol": "TCP"}, {"port": 9000, "protocol": "UDP"}])
    );
    assert_eq!(layout.scaled_to_zero.unwrap(), "spec.worker.replicas");
}

#[tokio::test]
async fn settings_with_no_effect_are_named() {
    let mut class = class();
    class["topology"]["client"].take();
    class["topology"]["worker"]["executionEntries"] = json!({"mountUFS": {"command": ["mount"]}});
    let spec = json!({"client": {"args": ["a"]}, "volumes": [{"name": "spare", "emptyDir": {}}]});
    let (model, binding) = resolve(class, dataset("s3://b"), spec).await.unwrap();
    let expected = [
        "CacheRuntime spec.client (its class has no such component)",
        "CacheRuntime volume \"spare\" (nothing mounts it)",
        "CacheRuntimeClass topology.worker.executionEntries.mountUFS",
    ];
    assert_eq!(ClassEngine.layout(&model, &binding).ignored, expected);
}

#[tokio::test]
async fn a_load_gets_its_paths_whole_or_is_refused() {
    let load = async |class: Value, paths: [&str; 2]| -> Result<Loader> {
        let (model, binding) = resolve(class, dataset("s3://b"), json!({"worker": {"replicas": 2}})).await?;
        let spec = json!({"target": [{"path": paths[0]}, {"path": paths[1], "replicas": 2}]});
        ClassEngine.loader(&model, &binding, &Request::new(&DataLoad::new("warm", from_value(spec).unwrap()))?)
    };
    let container = json!(load(class(), ["/a b", "/$(HOME)"]).await.unwrap().pod.containers[0]);
    assert_eq!(fields(&container["env"], "value")[3..], ["/a b:/$$(HOME)", "1:2", "false"]);
    assert_eq!(fields(&container["volumeMounts"], "mountPath"), ["/etc/fluid/config", "/files"]);
    assert_eq!(container["image"], "engine:1");

    let error = load(class(), ["/a", "/00:00"]).await.unwrap_err().to_string();
    assert!(error.contains("spec.target[1].path: CacheRuntimeClass demo splits paths at \":\""), "{error}");
    let mut class = class();
    class["dataOperationSpecs"][0]["pathSeparator"] = "\n".into();
    let container = json!(load(class.clone(), ["/a", "/00:00"]).await.unwrap().pod.containers[0]);
    assert_eq!(container["env"][3]["value"], "/a\n/00:00");
    let worker = &mut class["topology"]["worker"]["template"]["spec"];
    worker["serviceAccountName"] = "cloud".into();
    worker["volumes"] = json!([{"name": "own", "configMap": {"name": "files"}}, {"name": "key", "secret": {}}]);
    worker["containers"][0]["volumeMounts"] =
        json!([{"name": "own", "mountPath": "/own"}, {"name": "key", "mountPath": "/key"}]);
    let pod = json!(load(class.clone(), ["/a", "/b"]).await.unwrap().pod);
    assert_eq!(fields(&pod["containers"][0]["volumeMounts"], "mountPath"), ["/etc/fluid/config", "/files", "/own"]);
    assert_eq!(pod["serviceAccountName"], "cloud");
    class["dataOperationSpecs"] = json!([]);
    assert!(load(class, ["/a", "/b"]).await.unwrap_err().to_string().contains("has no command for a DataLoad"));
}

#[test]
fn the_class_has_no_spec_and_both_crds_fit_kubectl_apply() {
    let class = json!(CacheRuntimeClass::definition());
    let root = &class["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert_eq!((&class["spec"]["scope"], &root["required"]), (&json!("Cluster"), &json!(["fileSystemType"])));
    assert!(root["properties"]["topology"].is_object() && root["properties"]["spec"].is_null());
    for crd in [class, json!(forebay_api::definition::<CacheRuntime>())] {
        assert!(crd.to_string().len() < 240 << 10, "{} bytes", crd.to_string().len());
    }
}
