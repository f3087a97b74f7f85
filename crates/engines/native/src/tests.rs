use forebay_api::Naming;
use forebay_api::inline::InlineVolume;
use forebay_core::MockReader;
use forebay_core::cache::load::{Method, Request};
use forebay_core::cache::{Binding, CacheEngine, Settings};
use forebay_thin::ThinRuntime;
use serde_json::{Value, from_value, json};

use crate::NativeEngine;
use crate::build::source_check;
use crate::validate::model::Model;

const IMAGE: &str = "localhost/forebay:dev";

struct Pair {
    model: Model,
    binding: Binding,
}

fn runtime(spec: Value) -> ThinRuntime {
    from_value(json!({"metadata": {"namespace": "lab", "name": "pics"}, "spec": spec})).unwrap()
}

fn binding(spec: Value) -> Binding {
    let dataset = json!({"metadata": {"namespace": "lab", "name": "pics", "uid": "u-1"}, "spec": spec});
    Binding::new(from_value(dataset).unwrap(), Naming::Name, &Settings::default()).unwrap()
}

fn pair(dataset: Value, spec: Value) -> Result<Pair, String> {
    let binding = binding(dataset);
    let model = Model::new(&runtime(spec), &binding, IMAGE).map_err(|error| error.to_string())?;
    Ok(Pair { model, binding })
}

impl Pair {
    fn objects(&self) -> Value {
        json!(NativeEngine::new(IMAGE).setup_fuse(&self.model, &self.binding).unwrap())
    }

    fn template(&self) -> Value {
        self.objects()[1]["spec"]["template"].take()
    }

    fn container(&self) -> Value {
        self.template()["spec"]["containers"][0].take()
    }

    fn sweep(&self) -> Option<Value> {
        let daemon_set = from_value(json!({"spec": {"selector": {}, "template": self.template()}})).unwrap();
        forebay_core::cache::sweep_of(&NativeEngine::new(IMAGE), &daemon_set).map(|sweep| json!(sweep.pod))
    }
}

fn bucket() -> Value {
    json!({"mounts": [{"name": "train", "mountPoint": "s3://example-bucket/train"}]})
}

fn level(level: Value) -> Value {
    json!({"tieredstore": {"levels": [level]}})
}

#[test]
fn the_default_pods() {
    let key = |name: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": name}}});
    let mut dataset = bucket();
    dataset["sharedEncryptOptions"] = json!([key("access-key"), key("secret-key")]);
    let pair = pair(dataset, json!({})).unwrap();
    let check = source_check::render(&pair.model, &pair.binding).unwrap();
    assert_eq!(pair.model.ignored, [""; 0]);
    insta::assert_json_snapshot!(json!({
        "fuse": pair.objects(), "check": {"metadata": check.pod_metadata, "spec": check.pod}, "sweep": pair.sweep(),
    }));
}

#[tokio::test]
async fn a_users_profile_of_its_name_wins() {
    for (name, installed, is_served) in [
        ("native", None, true),
        ("rclone", None, true),
        ("nfs", None, false),
        ("rclone", Some(json!({"spec": {"fileSystemType": "nfs"}})), false),
        ("native", Some(json!({"spec": {"fileSystemType": "nfs"}})), false),
        ("native", Some(json!({"spec": 7})), false),
    ] {
        let mut reader = MockReader::new();
        reader.expect_json().returning(move |_, _, _| Ok(installed.clone()));
        let served = NativeEngine::new(IMAGE).serves(&runtime(json!({"profileName": name})), &reader).await;
        assert_eq!(served, Ok(is_served), "{name}");
    }
}

#[test]
fn every_path_of_the_first_level_is_used_and_swept() {
    let tiers = level(json!({"mediumtype": "SSD", "path": "/a,/b", "quotaList": "1Gi,2Gi", "high": "0.5"}));
    let pair = pair(bucket(), tiers).unwrap();
    let folders = ["/var/cache/forebay/0", "/var/cache/forebay/1"];
    assert_eq!(
        json!(pair.model.config.cache),
        json!([{"path": folders[0], "quota": 1 << 29}, {"path": folders[1], "quota": 1 << 30}])
    );
    let sweep = pair.sweep().unwrap();
    let pod = from_value(sweep.clone()).unwrap();
    let on_node: Vec<String> = InlineVolume::of_pod(&pod).filter_map(|own| own.cache_dir("lab")).collect();
    assert_eq!(on_node, ["/a/lab/pics", "/b/lab/pics"]);
    assert_eq!(sweep["containers"][0]["command"], json!(["forebay-fs", "sweep", folders[0], folders[1]]));
    let transient = self::pair(bucket(), level(json!({"mediumtype": "SSD", "volumeType": "emptyDir"}))).unwrap();
    assert_eq!(transient.sweep(), None);
}

#[test]
fn the_former_name_keeps_its_network_unless_it_names_an_account_and_asks_for_no_identity() {
    for (profile, account, mode, is_on_host, has_identity) in [
        ("native", "reader", None, false, true),
        ("rclone", "", None, true, false),
        ("rclone", "", Some(""), true, false),
        ("rclone", "", Some("ContainerNetwork"), false, false),
        ("rclone", "reader", None, false, false),
        ("rclone", "reader", Some("HostNetwork"), true, false),
    ] {
        let spec = json!({"profileName": profile, "serviceAccountName": account, "fuse": {"networkMode": mode}});
        let pair = pair(bucket(), spec).unwrap();
        assert_eq!(pair.template()["spec"]["hostNetwork"], is_on_host, "{profile} {mode:?}");
        assert_eq!(pair.model.config.cloud_identity, has_identity, "{profile}");
    }
}

#[test]
fn only_a_bucket_that_is_not_read_only_is_writable() {
    let mounts = json!([
        {"name": "out", "mountPoint": "s3://bucket/out"}, {"name": "in", "mountPoint": "s3://bucket/in", "readOnly": true},
        {"name": "web", "mountPoint": "https://files.example/"}, {"name": "hub", "mountPoint": "hf://o/m"},
    ]);
    let Pair { model, binding } = pair(json!({"mounts": mounts, "accessModes": ["ReadWriteMany"]}), json!({})).unwrap();
    assert!(model.settings.is_writable);
    assert_eq!(model.config.mounts.iter().map(|mount| mount.read_only).collect::<Vec<_>>(), [false, true, true, true]);
    let is_named =
        |index: usize| source_check::verdict(&json!({"empty": [index]}).to_string(), &binding).unwrap().empty.is_some();
    assert_eq!([0, 1].map(is_named), [false, true]);
}

#[test]
fn the_budget_and_the_requests_follow_each_other() {
    let in_memory = json!({"mediumtype": "MEM", "path": "/dev/shm", "quota": "1Gi"});
    for (fuse, tier, budget, requests) in [
        (json!({"options": {"memory": "1Gi"}}), None, 1024, json!({"cpu": "100m", "memory": "1Gi"})),
        (json!({"resources": {"limits": {"memory": "1Gi", "cpu": "50m"}}}), None, 768, json!({"memory": "768Mi"})),
        (
            json!({"resources": {"requests": {"memory": "1M", "cpu": 2}}}),
            None,
            256,
            json!({"cpu": "2", "memory": "1M"}),
        ),
        (json!({}), Some(&in_memory), 256, json!({"cpu": "100m", "memory": "1280Mi"})),
        (
            json!({"resources": {"limits": {"memory": "2Gi"}}}),
            Some(&in_memory),
            768,
            json!({"cpu": "100m", "memory": "1792Mi"}),
        ),
    ] {
        let pair = pair(bucket(), json!({"fuse": fuse, "tieredstore": {"levels": Vec::from_iter(tier)}})).unwrap();
        assert_eq!(
            (pair.model.settings.memory_bytes >> 20, &pair.container()["resources"]["requests"]),
            (budget, &requests)
        );
    }
}

#[test]
fn only_what_is_read_at_the_start_changes_the_pod() {
    let before = pair(bucket(), level(json!({"mediumtype": "SSD", "quota": "1Gi"}))).unwrap().template();
    let two = json!({"mounts": [{"name": "a", "mountPoint": "gs://bucket"}, {"name": "b", "mountPoint": "hf://o/m"}]});
    let live =
        json!({"options": {"timeout": "5s", "metadata-ttl": "1h", "bandwidth-limit": "1Mi", "log-level": "debug"}});
    assert_eq!(pair(two, json!({"fuse": live})).unwrap().template(), before);
    for spec in
        [json!({"fuse": {"options": {"passthrough": "off"}}}), level(json!({"mediumtype": "SSD", "path": "/b"}))]
    {
        assert_ne!(pair(bucket(), spec).unwrap().template(), before);
    }
}

#[test]
fn the_check_has_the_runtimes_identity_and_network() {
    let mount = json!({"name": "ca", "mountPath": "/ca", "mountPropagation": "Bidirectional"});
    let fuse = json!({
        "env": [{"name": "HTTPS_PROXY", "value": "http://proxy"}], "nodeSelector": {"pool": "gpu"}, "volumeMounts": [mount],
        "podMetadata": {"labels": {"azure.workload.identity/use": "true"}}, "networkMode": "HostNetwork",
    });
    let volumes = json!([{"name": "ca", "secret": {"secretName": "ca"}}]);
    let pair = pair(bucket(), json!({"fuse": fuse, "volumes": volumes, "serviceAccountName": "reader"})).unwrap();
    assert!(pair.model.config.cloud_identity);
    let check = source_check::render(&pair.model, &pair.binding).unwrap();
    assert_eq!(check.pod_metadata.labels["azure.workload.identity/use"], "true");
    for pod in [json!(check.pod), pair.template()["spec"].take()] {
        assert_eq!(
            [&pod["hostNetwork"], &pod["nodeSelector"]["pool"], &pod["volumes"][0]],
            [&json!(true), &json!("gpu"), &volumes[0]]
        );
        assert!(pod["containers"][0]["env"].as_array().unwrap().contains(&fuse["env"][0]));
    }
    let check = json!(check.pod).to_string();
    assert!(["hostPath", "Bidirectional", "\"privileged\""].iter().all(|word| !check.contains(word)), "{check}");
}

#[test]
fn only_what_reaches_the_node_takes_privilege() {
    let mounting = |mut volume: Value| {
        volume["name"] = "own".into();
        json!({"volumes": [volume], "fuse": {"volumeMounts": [{"name": "own", "mountPath": "/own"}]}})
    };
    for (spec, is_restricted, is_privileged, group) in [
        (json!({}), true, false, None),
        (mounting(json!({"secret": {"secretName": "ca", "defaultMode": 0o400}})), true, false, Some(65532)),
        (json!({"fuse": {"networkMode": "HostNetwork"}}), false, false, None),
        (mounting(json!({"hostPath": {"path": "/etc/pki"}})), false, true, None),
        // A group would have the kubelet change the owner of all its files.
        (mounting(json!({"persistentVolumeClaim": {"claimName": "ca"}})), false, true, None),
    ] {
        let pair = pair(bucket(), spec.clone()).unwrap();
        let check = source_check::render(&pair.model, &pair.binding).unwrap().pod;
        for pod in [from_value(pair.template()["spec"].take()).unwrap(), check] {
            assert_eq!(forebay_core::cache::is_restricted(&pod), is_restricted, "{spec}");
            assert_eq!(pod.security_context.and_then(|context| context.fs_group), group, "{spec}");
        }
        assert_eq!(pair.container()["securityContext"]["privileged"] == true, is_privileged, "{spec}");
    }
}

#[test]
fn errors_name_their_object_field_and_fix() {
    let mounts = |mounts: Value| json!({"mounts": mounts});
    let owned = json!({"mounts": bucket()["mounts"], "owner": {"uid": -1, "gid": 0, "user": "", "group": ""}});
    let deep = mounts(json!([{"mountPoint": "s3://bucket", "path": "/a".repeat(2048)}]));
    let limit = |memory: &str, options: Value| json!({"fuse": {"options": options, "resources": {"limits": {"memory": memory}}}});
    for (dataset, spec, start, fix) in [
        (owned, json!({}), "Dataset lab/pics: spec.owner.uid", "from 0"),
        (deep, json!({}), "Dataset lab/pics: spec.mounts[0].path", "2048 folders deep"),
        (
            mounts(json!([{"mountPoint": "hdfs://name"}])),
            json!({}),
            "Dataset lab/pics: spec.mounts[0].mountPoint",
            "s3://",
        ),
        (
            bucket(),
            json!({"fuse": {"options": {"timeout": "x"}}}),
            "ThinRuntime lab/pics: spec.fuse.options.timeout",
            "",
        ),
        (
            bucket(),
            level(json!({"mediumtype": "SSD", "quota": "1Mi"})),
            "ThinRuntime lab/pics: spec.tieredstore",
            "8Mi",
        ),
        (
            bucket(),
            limit("64Mi", json!({})),
            "ThinRuntime lab/pics: spec.fuse.resources.limits.memory",
            "raise it to 96Mi",
        ),
        (
            bucket(),
            limit("1Gi", json!({"memory": "2Gi"})),
            "ThinRuntime lab/pics: spec.fuse.resources",
            "below the 2Gi",
        ),
    ] {
        let error = pair(dataset, spec).err().unwrap();
        assert!(error.starts_with(start) && error.contains(fix), "{error}");
    }
}

#[test]
fn settings_with_no_effect_are_named() {
    let dataset = json!({"mounts": [{"mountPoint": "s3://bucket", "name": "a", "options": {"colour": "red"}}]});
    let pair = pair(dataset, json!({"replicas": 2, "fuse": {"args": ["-v"], "options": {"transfers": "4"}}})).unwrap();
    let expected = [
        "ThinRuntime spec.replicas (there are no workers)",
        "ThinRuntime spec.fuse.args (use fuse.options)",
        "ThinRuntime spec.fuse.options.transfers",
        "Dataset option \"colour\" of spec.mounts[0]",
    ];
    assert_eq!(pair.model.ignored, expected);
    assert_eq!(pair.container()["args"], Value::Null);
}

#[test]
fn a_verdict_starts_with_the_stores_cause() {
    let read = |found: Value| source_check::verdict(&found.to_string(), &binding(bucket())).unwrap();
    let failed = read(json!({"failures": [{"mount": 0, "message": "NoSuchBucket"}]}));
    assert_eq!(failed.failure.unwrap(), "NoSuchBucket (spec.mounts[0], s3://example-bucket/train)");
    let partial = read(json!({"empty": [0], "files": 5, "hidden": {"count": 4, "examples": ["x//y\n"]}}));
    assert!(partial.is_partial && partial.empty.unwrap().contains("no object in spec.mounts[0], s3://example-bucket"));
    let hidden = partial.hidden.unwrap();
    assert!(
        hidden.starts_with("At least 4 keys are not shown") && hidden.contains(r#""x//y\n", and more"#),
        "{hidden}"
    );
    assert_eq!(source_check::verdict("killed", &binding(bucket())), None);
}

#[test]
fn a_load_runs_in_the_engine_with_its_options() {
    let spec = json!({"dataset": {"name": "pics"}, "loadMetadata": true, "options": {"bandwidthLimit": "1Mi", "threadNum": "3"}});
    let request = Request::new(&from_value(json!({"metadata": {"name": "warm"}, "spec": spec})).unwrap()).unwrap();
    let loader = crate::build::load::loader(&pair(bucket(), json!({})).unwrap().model, &request).unwrap();
    assert_eq!(loader.method, Method::Engine { refresh: true, bytes_per_second: Some(1 << 20), requests: Some(3) });
    assert_eq!((loader.capacity, loader.ignored.len()), (10 << 30, 0));
}
