//! Each engine's objects, and the edits of its life.

use forebay_core::admin::Output;
use forebay_testkit::distributed::{State, answers};
use forebay_testkit::world::{bucket, with};
use serde_json::{Value, json};

pub struct Subject {
    pub engine: &'static str,
    pub kind: &'static str,
    /// The specs of the Dataset, which is null if there is none, and of the runtime.
    pub specs: [Value; 2],
    /// Merge patches of the two.
    pub edit: [Value; 2],
    pub scale: Value,
    /// Each knob's settings, as patches of the two. Any mix of them is valid.
    pub knobs: Vec<Vec<[Value; 2]>>,
    pub answer: fn(&[&str], &mut State) -> Output,
}

fn cache(quota: &str) -> Value {
    json!({"tieredstore": {"levels": [{"mediumtype": "SSD", "path": "/cache", "quota": quota}]}})
}

fn two_buckets() -> Value {
    json!({"mounts": [{"name": "train", "mountPoint": "s3://other/train"}, {"name": "b", "mountPoint": "s3://other/b"}]})
}

/// A knob of the Dataset (0) or of the runtime (1): the field at `path` takes each value, or is left out.
fn knob(object: usize, path: &str, values: &[Value]) -> Vec<[Value; 2]> {
    let patches = |value: &Value| {
        let mut both = [json!({}), json!({})];
        both[object] = path.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
        both
    };
    values.iter().chain((!["mounts", "replicas"].contains(&path)).then_some(&Value::Null)).map(patches).collect()
}

fn common_knobs(more: Vec<Vec<[Value; 2]>>) -> Vec<Vec<[Value; 2]>> {
    let common = [
        knob(0, "placement", &[json!("Shared")]),
        knob(0, "tolerations", &[json!([{"key": "a", "operator": "Exists"}])]),
        knob(1, "replicas", &[json!(1), json!(2), json!(3)]),
        knob(1, "tieredstore", &["2Gi", "3072Mi"].map(|quota| cache(quota)["tieredstore"].take())),
        knob(1, "fuse.cleanPolicy", &[json!("OnDemand")]),
        knob(1, "fuse.podMetadata", &[json!({"labels": {"team": "a"}}), json!({"annotations": {"note": "b"}})]),
        knob(1, "worker.resources", &[json!({"limits": {"cpu": "0.5"}}), json!({"requests": {"memory": "1024Mi"}})]),
        knob(1, "imagePullSecrets", &[json!([{"name": "a"}]), json!([{"name": "b"}, {"name": "a"}])]),
    ];
    common.into_iter().chain(more).collect()
}

fn network() -> [Value; 1] {
    [json!("ContainerNetwork")]
}

fn no_engine(call: &[&str], _: &mut State) -> Output {
    Output::new(false, "", format!("the stand-in does not know {call:?}"))
}

fn cache_engine(engine: &'static str, kind: &'static str, runtime: Value) -> Subject {
    Subject {
        engine,
        kind,
        specs: [bucket(), with(with(cache("1Gi"), json!({"replicas": 1})), runtime)],
        edit: [two_buckets(), cache("2Gi")],
        scale: json!({"replicas": 2}),
        knobs: vec![knob(0, "mounts", &[bucket()["mounts"].take(), two_buckets()["mounts"].take()])],
        answer: no_engine,
    }
}

pub fn thin() -> Subject {
    let runtime = json!({"profileName": "nfs", "worker": {"enabled": true, "image": "worker:1"}});
    let mut subject = cache_engine("thin", "ThinRuntime", runtime);
    subject.knobs.extend(common_knobs(vec![
        knob(1, "worker.enabled", &[json!(true)]),
        knob(1, "fuse.networkMode", &network()),
        knob(1, "fuse.options", &[json!({"transfers": "2"}), json!({"dir-cache-time": "5s"})]),
        knob(1, "fuse.env", &[json!([{"name": "A", "value": "1"}]), json!([{"name": "B", "value": ""}])]),
    ]));
    subject
}

/// It has no workers, so a new quota stands for scaling.
pub fn native() -> Subject {
    let mut subject = cache_engine("native", "ThinRuntime", json!({"profileName": "native"}));
    subject.scale = cache("3Gi");
    subject.answer = |_, _| Output::new(true, r#"{"capacityBytes": 1024, "cachedBytes": 512}"#, "");
    subject.knobs.extend(common_knobs(vec![
        knob(1, "fuse.networkMode", &[json!("HostNetwork")]),
        knob(1, "fuse.options", &[json!({"memory": "1Gi"}), json!({"timeout": "5s"})]),
        knob(1, "disablePrometheus", &[json!(true)]),
    ]));
    subject
}

pub fn alluxio() -> Subject {
    let mut subject = cache_engine("alluxio", "AlluxioRuntime", json!({}));
    subject.knobs.extend(common_knobs(vec![
        knob(1, "master.replicas", &[json!(3)]),
        knob(1, "master.networkMode", &network()),
        knob(1, "worker.networkMode", &network()),
        knob(1, "apiGateway.enabled", &[json!(true)]),
        knob(1, "properties", &[json!({"alluxio.a": "1"}), json!({"alluxio.b": "2"})]),
    ]));
    Subject { answer: answers::alluxio, ..subject }
}

pub fn cacheruntime() -> Subject {
    let store = |quota: &str| json!({"levels": [{"hostPath": {"paths": ["/cache"], "quotas": [quota]}}]});
    let mut subject = cache_engine("cacheruntime", "CacheRuntime", json!({}));
    subject.specs[1] = json!({"runtimeClassName": "demo", "worker": {"tieredStore": store("1Gi")}});
    subject.edit[1] = json!({"worker": {"tieredStore": store("2Gi")}});
    subject.scale = json!({"worker": {"replicas": 2}});
    subject.knobs.extend([
        knob(0, "placement", &[json!("Shared")]),
        knob(1, "options", &[json!({"a": "1"}), json!({"b": "2"})]),
        knob(1, "master.replicas", &[json!(3)]),
        knob(1, "master.disabled", &[json!(true)]),
        knob(1, "worker.replicas", &[json!(2), json!(3)]),
        knob(1, "worker.disabled", &[json!(true)]),
        knob(1, "worker.resources", &[json!({"limits": {"cpu": "0.5"}}), json!({"requests": {"memory": "1024Mi"}})]),
        knob(1, "client.cleanPolicy", &[json!("OnDemand")]),
        knob(1, "client.args", &[json!(["a"]), json!(["b", "a"])]),
        knob(1, "imagePullSecrets", &[json!([{"name": "a"}]), json!([{"name": "b"}, {"name": "a"}])]),
    ]);
    Subject { answer: answers::cacheruntime, ..subject }
}

pub fn jindocache() -> Subject {
    let mut subject = cache_engine("jindocache", "JindoRuntime", json!({}));
    subject.knobs.extend(common_knobs(vec![
        knob(1, "master.replicas", &[json!(3)]),
        knob(1, "networkmode", &network()),
        knob(1, "worker.disabled", &[json!(true)]),
        knob(1, "master.properties", &[json!({"a": "1"}), json!({"b": "2"})]),
    ]));
    Subject { answer: answers::jindocache, ..subject }
}

pub fn juicefs() -> Subject {
    let folder = |path: &str| {
        let mut dataset = forebay_testkit::world::juicefs::volume();
        dataset["mounts"][0]["mountPoint"] = format!("juicefs://{path}").into();
        dataset
    };
    let answer = |call: &[&str], _: &mut State| {
        let stats = ["bytes", "hits", "miss", "hit_bytes", "miss_bytes"]
            .map(|metric| format!("juicefs_blockcache_{metric} 1\n"));
        Output::new(true, if call[0] == "grep" { stats.concat() } else { "1024 3".into() }, "")
    };
    let mut subject = cache_engine("juicefs", "JuiceFSRuntime", json!({}));
    (subject.specs[0], subject.edit[0], subject.answer) = (folder("/"), folder("/a"), answer);
    subject.knobs = common_knobs(vec![
        knob(0, "mounts", &["/", "/a", "/b"].map(|path| folder(path)["mounts"].take())),
        knob(1, "worker.networkMode", &network()),
        knob(1, "disablePrometheus", &[json!(true)]),
        knob(1, "fuse.options", &[json!({"prefetch": "2"}), json!({"buffer-size": "100"})]),
    ]);
    subject
}

/// An edit reaches a master or a worker only when that is deleted, so these leave their pods as they are.
pub fn vineyard() -> Subject {
    Subject {
        engine: "vineyard",
        kind: "VineyardRuntime",
        specs: [json!({}), with(cache("1Gi"), json!({"replicas": 1}))],
        edit: [bucket(), json!({"fuse": {"options": {"size": "1Gi"}}})],
        scale: json!({"replicas": 2}),
        knobs: vec![
            knob(0, "sharedOptions", &[json!({"a": "1"})]),
            knob(1, "replicas", &[json!(1), json!(2), json!(3)]),
            knob(1, "fuse.cleanPolicy", &[json!("OnDemand")]),
            knob(1, "fuse.env", &[json!({"A": "1"}), json!({"B": ""})]),
            knob(1, "fuse.options", &[json!({"size": "1Gi"}), json!({"size": "2Gi", "spill_path": "/spill"})]),
        ],
        answer: |_, _| Output::new(true, r#"{"limit": 1024, "used": 512, "spilled": 0}"#, ""),
    }
}

pub fn nodeconfig() -> Subject {
    let sysctls = |value: &str| json!([{"name": "vm.max_map_count", "value": value}]);
    Subject {
        engine: "nodeconfig",
        kind: "NodeConfig",
        specs: [Value::Null, json!({"placement": {"nodeSelector": {"lane": "nodeconfig", "number": "0"}}})],
        edit: [Value::Null, json!({"sysctls": sysctls("1")})],
        scale: json!({"placement": {"nodeSelector": {"number": null}}}),
        knobs: vec![
            knob(1, "sysctls", &[sysctls("1"), sysctls("2")]),
            knob(1, "placement.nodeSelector.number", &[json!("1"), json!("2")]),
            knob(1, "placement.tolerations", &[json!([{"key": "a", "operator": "Exists"}])]),
        ],
        answer: no_engine,
    }
}
