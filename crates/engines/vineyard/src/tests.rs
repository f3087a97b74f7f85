use std::sync::Arc;

use forebay_api::Naming;
use forebay_core::admin::{MAX_SURVEYED_PODS, MockTransport, Output, PodClient, Survey};
use forebay_core::cache::{Binding, CacheEngine, Settings};
use serde_json::{Value, from_value, json};

use crate::engine::VineyardEngine;
use crate::plan;
use crate::statistics::WorkerStatistics;
use crate::validate::model::Model;

fn resolve(dataset: Value, spec: Value) -> Result<(Model, Binding), String> {
    let metadata = json!({"namespace": "lab", "name": "steps", "uid": "u"});
    let dataset = from_value(json!({"metadata": metadata, "spec": dataset})).unwrap();
    let binding = Binding::new(dataset, Naming::Name, &Settings::default()).unwrap();
    let runtime = from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    Model::resolve(&runtime, &binding).map(|model| (model, binding)).map_err(|error| error.to_string())
}

fn engine() -> VineyardEngine {
    VineyardEngine::new("forebay:1")
}

/// The objects, each under `Kind/name`.
fn render(spec: Value) -> Result<Value, String> {
    let (model, binding) = resolve(json!({}), spec)?;
    let stages = [VineyardEngine::setup_master, VineyardEngine::setup_workers, VineyardEngine::setup_fuse];
    let mut objects = json!({});
    for setup in stages {
        for object in setup(&engine(), &model, &binding).map_err(|error| error.to_string())? {
            let object = json!(object);
            let id = format!("{}/{}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
            objects[id] = object;
        }
    }
    Ok(objects)
}

fn pod<'a>(objects: &'a Value, workload: &str) -> &'a Value {
    &objects[workload]["spec"]["template"]["spec"]
}

fn variable<'a>(pod: &'a Value, name: &str) -> Vec<&'a Value> {
    let all = pod["containers"][0]["env"].as_array().unwrap().iter();
    all.filter(|variable| variable["name"] == name).map(|variable| &variable["value"]).collect()
}

fn plan(objects: &Value, workload: &str) -> Value {
    serde_json::from_str(variable(pod(objects, workload), plan::VARIABLE)[0].as_str().unwrap()).unwrap()
}

fn levels(levels: Value) -> Value {
    json!({"tieredstore": {"levels": levels}})
}

const MASTER: &str = "StatefulSet/steps-master";
const WORKER: &str = "StatefulSet/steps-worker";
const FUSE: &str = "DaemonSet/steps-fuse";

#[test]
fn an_empty_spec_gives_one_master_and_one_worker_that_no_edit_restarts() {
    let objects = render(json!({})).unwrap();
    for workload in [MASTER, WORKER] {
        assert_eq!(objects[workload]["spec"]["replicas"], 1);
        assert_eq!(objects[workload]["spec"]["updateStrategy"]["type"], "OnDelete");
        assert_eq!(pod(&objects, workload)["containers"][0]["securityContext"]["allowPrivilegeEscalation"], false);
    }
    assert_eq!(pod(&objects, WORKER)["containers"][0]["resources"]["requests"]["memory"], "4224Mi");
    assert_eq!(plan(&objects, WORKER)["worker"]["etcd"], "steps-master.lab.svc:2379");
    assert_eq!(objects["Service/steps-master"]["spec"]["ports"][0]["port"], 2379);
    assert!(objects["Service/steps-master"]["spec"]["clusterIP"].is_null());
    assert_eq!(plan(&objects, FUSE), json!({"fuse": null}));
}

#[test]
fn scaling_changes_the_addresses_and_no_pod() {
    let [one, two] = [1, 2].map(|replicas| render(json!({"replicas": replicas, "worker": {"ports": {"rpc": 7000}}})));
    let [one, two] = [one.unwrap(), two.unwrap()];
    assert_eq!(
        two["ConfigMap/steps-rpc-conf"]["data"]["VINEYARD_RPC_ENDPOINT"],
        "steps-worker-0.steps-worker.lab.svc:7000,steps-worker-1.steps-worker.lab.svc:7000"
    );
    for workload in [MASTER, WORKER, FUSE] {
        assert_eq!(one[workload]["spec"]["template"], two[workload]["spec"]["template"]);
    }
}

#[test]
fn a_level_on_disk_is_a_directory_of_the_runtimes_own_to_spill_to() {
    let memory = json!({"mediumtype": "MEM", "quota": "1Gi", "high": "0.2"});
    let objects = render(levels(json!([memory, {"mediumtype": "SSD", "path": "/ssd"}]))).unwrap();
    assert_eq!(pod(&objects, WORKER)["volumes"][1]["hostPath"]["path"], "/ssd/lab/steps/vineyard-worker");
    let store = plan(&objects, WORKER)["worker"].take();
    assert_eq!([&store["size"], &store["spillDir"]], [&json!(1 << 30), &json!("/spill")]);
    assert!(store["flags"].to_string().contains(r#""--spill_lower_rate=0.2","--spill_upper_rate=0.2""#), "{store}");
}

#[test]
fn an_etcd_of_the_users_replaces_the_masters_and_keeps_runtimes_apart() {
    let objects = render(json!({"master": {"endpoint": {"uri": "http://etcd.storage:2379"}}})).unwrap();
    assert!(objects[MASTER].is_null() && objects["Service/steps-master"].is_null());
    let store = plan(&objects, WORKER)["worker"].take();
    assert_eq!([&store["etcd"], &store["prefix"]], ["etcd.storage:2379", "/vineyard/lab/steps"]);
}

#[test]
fn a_size_gives_fuse_pods_a_store_that_only_the_namespace_reaches() {
    let worker = json!({"image": "mine", "options": {"etcd.prefix": "a b&c'd$e"}});
    let fuse = json!({"options": {"size": "1Gi", "reserve_memory": "false"}});
    let objects = render(json!({"worker": worker, "fuse": fuse})).unwrap();
    let store = plan(&objects, FUSE)["fuse"].take();
    assert_eq!(store["prefix"], "a b&c'd$e");
    assert_eq!(store["flags"], json!(["--rpc_socket_port=9600", "--meta_timeout=120", "--reserve_memory=false"]));
    assert_eq!(pod(&objects, FUSE)["containers"][0]["image"], "mine");
    assert_eq!(objects["NetworkPolicy/steps-fuse"]["spec"]["ingress"], json!([{"from": [{"podSelector": {}}]}]));
}

#[test]
fn autoscalers_and_edits_spare_the_pods_that_hold_the_only_copy() {
    let are_spared = |spec: Value| {
        let objects = render(spec).unwrap();
        [MASTER, WORKER, FUSE].map(|workload| {
            let annotations = &objects[workload]["spec"]["template"]["metadata"]["annotations"];
            annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
                && annotations["karpenter.sh/do-not-disrupt"] == "true"
        })
    };
    assert_eq!(are_spared(json!({})), [true, true, false]);
    assert_eq!(
        are_spared(json!({"master": {"replicas": 3}, "fuse": {"options": {"size": "1Gi"}}})),
        [false, true, true]
    );
    let own = json!({"podMetadata": {"annotations": {"karpenter.sh/do-not-disrupt": "false"}}});
    assert_eq!(are_spared(json!({"worker": own})), [true, false, false]);
}

#[test]
fn the_users_variable_and_data_volume_replace_the_defaults() {
    let mount = json!({"name": "kept", "mountPath": "/etcd-data/"});
    let master = json!({"env": {"ETCD_AUTO_COMPACTION_RETENTION": "2h"}, "volumeMounts": [mount]});
    let volume = json!({"name": "kept", "persistentVolumeClaim": {"claimName": "etcd"}});
    let objects = render(json!({"master": master, "volumes": [volume]})).unwrap();
    let master = pod(&objects, MASTER);
    assert_eq!(variable(master, "ETCD_AUTO_COMPACTION_RETENTION"), ["2h"]);
    assert_eq!(master["volumes"], json!([{"name": "forebay", "emptyDir": {}}, volume]));
}

#[test]
fn errors_name_their_field() {
    let memory = json!({"mediumtype": "MEM", "quota": "1Gi"});
    let secret = json!({"name": "a", "valueFrom": {"secretKeyRef": {"name": "b", "key": "c"}}});
    let endpoint = |endpoint: Value| json!({"master": {"endpoint": endpoint}});
    let mounted = |name: &str, path: &str| {
        let mounts = json!([{"name": name, "mountPath": path}]);
        json!({"volumes": [{"name": name, "emptyDir": {}}], "worker": {"volumeMounts": mounts}})
    };
    for (spec, expected) in [
        (mounted("x", "/vineyard/"), "spec.worker.volumeMounts: worker pods already have a mount at"),
        (mounted("forebay", "/x"), "spec.volumes: worker pods already have a volume"),
        (json!({"fuse": {"options": {"spill_lower_rate": "0.9"}}}), "spec.fuse.options[spill_lower_rate]: it is above"),
        (json!({"replicas": -1}), "spec.replicas: it is negative"),
        (json!({"replicas": 5001}), "spec.replicas: each worker needs a node"),
        (json!({"master": {"replicas": 8}}), "spec.master.replicas: use 1 to 7"),
        (json!({"master": {"ports": {"rpc": 1}}}), "spec.master.ports[rpc]: there is no such port"),
        (json!({"master": {"ports": {"peer": 2379}}}), "spec.master.ports[peer]: client and peer have the same"),
        (json!({"worker": {"ports": {"rpc": 65536}}}), "spec.worker.ports[rpc]: write a number"),
        (json!({"worker": {"options": {"wait.etcd.timeout": "2m"}}}), "spec.worker.options[wait.etcd.timeout]"),
        (json!({"worker": {"resources": {"limits": {"memory": "4Gi"}}}}), "spec.worker.resources.limits.memory"),
        (json!({"worker": {"volumeMounts": [{"name": "x", "mountPath": "/x"}]}}), "spec.worker.volumeMounts[0].name"),
        (json!({"fuse": {"options": {"size": "1GB"}}}), "spec.fuse.options[size]"),
        (json!({"fuse": {"options": {"coredump": "yes"}}}), "spec.fuse.options[coredump]"),
        (endpoint(json!({"uri": "http://me:CANARY@etcd:2379"})), "spec.master.endpoint.uri: write one host"),
        (endpoint(json!({"uri": "etcd:2379", "encryptOptions": [secret]})), "spec.master.endpoint.encryptOptions"),
        (levels(json!([{"mediumtype": "MEM"}])), "spec.tieredstore.levels[0].quota: it is missing"),
        (levels(json!([memory, memory])), "spec.tieredstore.levels[1].mediumtype"),
        (levels(json!([{"mediumtype": "SSD"}])), "spec.tieredstore.levels[0].path: it is missing"),
        (levels(json!([{"mediumtype": "HDD", "path": "/a,/b"}])), "spec.tieredstore.levels[0].path: vineyardd spills"),
    ] {
        let error = render(spec).unwrap_err();
        assert!(error.starts_with(&format!("VineyardRuntime lab/steps: {expected}")), "{error}");
        assert!(!error.contains("CANARY"), "{error}");
    }
}

#[test]
fn fields_with_no_effect_are_named() {
    let ignored = |dataset: Value, spec: Value| {
        resolve(dataset, spec).map(|(model, binding)| engine().layout(&model, &binding).ignored).unwrap()
    };
    assert_eq!(ignored(json!({}), json!({"replicas": 2, "fuse": {"options": {"size": "0"}}})), [""; 0]);
    let marked = [
        json!({"mediumtype": "MEM", "quota": "1Gi", "high": "0.9"}),
        json!({"mediumtype": "SSD", "path": "/a", "low": "0.7"}),
    ];
    for (dataset, spec, expected) in [
        (json!({}), levels(json!(marked)), "high and low of the level on disk"),
        (json!({}), json!({"fuse": {"options": {"size": "1Gi", "etcd_prefix": "/a"}}}), "options[etcd_prefix]"),
        (json!({"accessModes": ["ReadOnlyMany"]}), json!({}), "Dataset spec.accessModes"),
        (json!({"mounts": [{"mountPoint": "s3://bucket"}]}), json!({}), "Dataset spec.mounts"),
        (json!({}), json!({"replicas": 2, "worker": {"replicas": 3}}), "spec.worker.replicas"),
        (json!({}), json!({"worker": {"options": {"other": ""}}}), "spec.worker.options[other]"),
        (json!({}), json!({"fuse": {"options": {"allocator": "mimalloc"}}}), "spec.fuse.options[allocator]"),
        (json!({}), levels(json!([{"mediumtype": "SSD", "path": "/a", "quota": "1Gi"}])), "the quota of the level"),
    ] {
        let named = ignored(dataset, spec);
        assert!(named.len() == 1 && named[0].contains(expected), "{named:?}");
    }
}

#[tokio::test]
async fn the_statistics_are_the_sum_of_the_workers() {
    let mut transport = MockTransport::new();
    transport.expect_exec().returning(|_, pod, _, _| {
        let usage = r#"{"limit": 100, "used": 10, "spilled": 1048576}"#;
        Ok(Output::new(true, if pod == "odd" { "gibberish" } else { usage }, ""))
    });
    let transport = Arc::new(transport);
    let workers = |pod: &str, count: usize| vec![PodClient::new(transport.clone(), "lab", pod); count];
    let statistics = WorkerStatistics { replicas: 50 };
    let two = statistics.report(&workers("a", 2), &[]).await.unwrap().unwrap();
    assert_eq!((two.capacity, two.cached, &*two.statistics["spilled"]), (200, 20, "2.00MiB"));
    let sample = statistics.report(&workers("a", MAX_SURVEYED_PODS), &[]).await.unwrap().unwrap();
    assert_eq!((sample.capacity, sample.cached), (5000, 500));
    assert_eq!(statistics.report(&[], &[]).await, Ok(None));
    assert!(statistics.report(&workers("odd", 1), &[]).await.unwrap_err().to_string().contains("gibberish"));
}
