use forebay_api::inline::{InlineVolume, Purpose};
use json_patch::Patch;
use serde_json::from_value;

use super::*;
use crate::pod::{SCHEDULE, admit};

const MOUNT_DIR_ON_NODE: &str = "/mounts/thin/lab/pics";

fn host_dir(name: &str, path: &str) -> Value {
    json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}})
}

/// A pod that mounts each volume at its name.
fn template(volumes: Value) -> PodSpec {
    let path = |volume: &Value| format!("/{}", volume["name"].as_str().unwrap());
    let mounts: Value =
        items(&volumes).map(|volume| json!({"name": volume["name"], "mountPath": path(volume)})).collect();
    from_value(json!({
        "initContainers": [{"name": "await-disks"}, {"name": "copy"}],
        "containers": [{
            "name": "fuse", "volumeMounts": mounts, "ports": [{"name": "metrics", "containerPort": 9567}],
            "readinessProbe": {"exec": {"command": ["ready"]}},
            "lifecycle": {"preStop": {"exec": {"command": ["umount", "/x"]}}},
            "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false},
        }],
        "imagePullSecrets": [{"name": "pull"}],
        "terminationGracePeriodSeconds": 60,
        "volumes": volumes,
    }))
    .unwrap()
}

fn fuse(dataset: &str) -> Fuse {
    let sources = json!([{"secret": {"name": "pics-forebay-credentials"}}, {"secret": {"name": "s3"}}]);
    Fuse {
        dataset: dataset.into(),
        source_id: format!("lab-{dataset}"),
        namespace: "lab".into(),
        template: template(json!([
            host_dir("jfs", MOUNT_DIR_ON_NODE),
            host_dir("cache", "/var/cache"),
            host_dir("memcached-conf", "/etc/memcached"),
            {"name": "files", "projected": {"sources": sources}},
        ])),
        users_volumes: ["memcached-conf".into()].into(),
        adapt: |fuse, path, has_node_cache| fuse.args = Some(vec![path.into(), has_node_cache.to_string()]),
        mount_path: format!("{MOUNT_DIR_ON_NODE}/thin-fuse"),
        sub_path: String::new(),
        is_read_only: false,
        service_account: None,
        needs_pod_network: false,
        skips_wait: false,
        exposes_metrics: false,
    }
}

fn pod(pvcs: &[&str]) -> Value {
    let volumes: Value =
        pvcs.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}})).collect();
    let mounts: Value = pvcs.iter().map(|name| json!({"name": name, "mountPath": format!("/{name}")})).collect();
    json!({"metadata": {"labels": {SIDECAR: "true", SCHEDULE: "true"}}, "spec": {
        "volumes": volumes,
        "initContainers": [{"name": "init", "volumeMounts": mounts}],
        "containers": [{"name": "main", "volumeMounts": mounts}],
    }})
}

/// The patched pod. A second call must have nothing to add.
fn run(pod: &Value, all: &[Fuse]) -> Result<(Value, Admitted), String> {
    let pvcs: Pvcs = all.iter().map(|fuse| (fuse.dataset.clone(), Pvc::Sidecar(Box::new(fuse.clone())))).collect();
    let admitted = admit(pod, &pvcs, "forebay:1")?;
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &admitted.patch).unwrap();
    assert_eq!(admit(&patched, &pvcs, "forebay:1").unwrap().patch, Patch::default());
    Ok((patched, admitted))
}

fn named<'a>(mut objects: impl Iterator<Item = &'a Value>, name: &str) -> &'a Value {
    objects.find(|object| object["name"] == name).unwrap_or(&Value::Null)
}

fn container<'a>(pod: &'a Value, name: &str) -> &'a Value {
    named(containers(pod), name)
}

fn volume<'a>(pod: &'a Value, name: &str) -> &'a Value {
    named(items(&pod["spec"]["volumes"]), name)
}

fn order(pod: &Value) -> String {
    containers(pod).map(|container| container["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_dataset_gets_native_sidecars_and_no_directory_of_the_node() {
    let (pod, admitted) = run(&pod(&["a", "b"]), &[fuse("a"), fuse("b")]).unwrap();
    assert_eq!(
        order(&pod),
        "forebay-prepare-1 copy-1 fluid-fuse-1 forebay-bind-1 forebay-prepare-0 copy-0 fluid-fuse-0 forebay-bind-0 init main"
    );
    let expected = json!({
        "name": "fluid-fuse-0",
        "restartPolicy": "Always",
        "args": [format!("{MOUNT_DIR_ON_NODE}/thin-fuse"), "false"],
        "lifecycle": {},
        "ports": [],
        "securityContext": {"privileged": true, "runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": false},
        "volumeMounts": [
            {"name": "cache-0", "mountPath": "/cache"},
            {"name": "memcached-conf-0", "mountPath": "/memcached-conf"},
            {"name": "files-0", "mountPath": "/files"},
            {"name": "forebay-mount-0", "mountPath": "/jfs", "mountPropagation": "Bidirectional"},
        ],
    });
    assert_eq!(*container(&pod, "fluid-fuse-0"), expected);
    let on_node: Vec<&Value> =
        items(&pod["spec"]["volumes"]).filter_map(|volume| volume["hostPath"].get("path")).collect();
    assert_eq!(on_node, ["/etc/memcached"; 2]);
    for name in ["a", "b", "forebay-mount-0", "forebay-mount-1"] {
        assert_eq!(volume(&pod, name)["emptyDir"]["medium"], "Memory", "{name}");
    }
    let points = items(&container(&pod, "forebay-prepare-0")["volumeMounts"]).map(|mount| &mount["subPath"]);
    assert_eq!(points.collect::<Vec<_>>(), ["forebay-ro", "forebay-rw", "thin-fuse"]);
    let bind = container(&pod, "forebay-bind-0");
    assert!(bind["startupProbe"].is_object() && items(&bind["command"]).any(|word| word == "--unmount-source"));

    assert_eq!(Vec::from_iter(admitted.secrets), ["pull", "s3"]);
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!((&pod["spec"]["terminationGracePeriodSeconds"], &pod["spec"]["affinity"]), (&json!(60), &Value::Null));
    assert_eq!(pod["metadata"]["annotations"][annotation::DATASETS_IN_USE], "a,b");
    let labels = ["sidecar.forebay.io/lab-a", "sidecar.forebay.io/lab-b", "dataset-name.sidecar.fluid.io/fluid-fuse-1"];
    assert_eq!(labels.map(|key| &pod["metadata"]["labels"][key]), ["true", "true", "b"]);
}

#[test]
fn read_only_flags_and_sub_paths_are_kept() {
    let mut reader = pod(&["claim", "dataset", "free"]);
    reader["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = true.into();
    reader["spec"]["initContainers"][0]["volumeMounts"][2]["readOnly"] = true.into();
    reader["spec"]["initContainers"][0]["volumeMounts"][2]["subPath"] = "x/y".into();
    reader["spec"]["containers"][0]["volumeMounts"][2]["subPathExpr"] = "$(POD)".into();
    let reference = Fuse { is_read_only: true, sub_path: "a/$(b)".into(), ..fuse("dataset") };
    let (pod, _) = run(&reader, &[fuse("claim"), reference, fuse("free")]).unwrap();
    let mount = |name, index: usize| {
        let mount = &container(&pod, name)["volumeMounts"][index];
        assert_eq!(mount["mountPropagation"], "HostToContainer");
        (mount["subPath"].as_str().or(mount["subPathExpr"].as_str()).unwrap(), mount["readOnly"] == true)
    };
    assert_eq!([mount("main", 0), mount("main", 1)], [("forebay-ro", true); 2]);
    assert_eq!([mount("init", 2), mount("main", 2)], [("forebay-ro/x/y", true), ("forebay-rw/$(POD)", false)]);
    let command = container(&pod, "forebay-bind-1")["command"].to_string();
    assert!(command.contains("--sub-path=/a/$$(b)") && !command.contains("--writable"), "{command}");
}

#[test]
fn a_container_that_a_later_webhook_adds_sees_the_dataset_too() {
    let (mut pod, _) = run(&pod(&["a"]), &[fuse("a")]).unwrap();
    let late = json!({"name": "late", "volumeMounts": [{"name": "a", "mountPath": "/a"}]});
    pod["spec"]["containers"].as_array_mut().unwrap().push(late);
    let (pod, _) = run(&pod, &[]).unwrap();
    assert_eq!(container(&pod, "late")["volumeMounts"], container(&pod, "main")["volumeMounts"]);
}

#[test]
fn names_that_the_pod_uses_are_avoided() {
    let mut reader = pod(&["a"]);
    reader["spec"]["containers"][0]["name"] = "fluid-fuse-0".into();
    reader["spec"]["initContainers"][0]["volumeMounts"][0]["name"] = "files-1".into();
    let (pod, _) = run(&reader, &[fuse("a")]).unwrap();
    assert!(volume(&pod, "files-1").is_null() && volume(&pod, "fluid1-files-1").is_object());
}

#[test]
fn only_a_host_directory_can_stay_the_cache() {
    let mut reader = pod(&["a"]);
    reader["metadata"]["labels"]["cachedir.sidecar.fluid.io/inject"] = "true".into();
    let mut on_host = fuse("a");
    on_host.template.init_containers = None;
    let (pod, _) = run(&reader, &[on_host]).unwrap();
    assert_eq!(volume(&pod, "cache-0")["hostPath"]["path"], "/var/cache");
    assert_eq!(container(&pod, "fluid-fuse-0")["args"][1], "true");

    let inline = |name, purpose| InlineVolume { dataset: "a".into(), purpose }.volume(name);
    let volumes =
        [inline("socket", Purpose::Socket), inline("cache", Purpose::Cache { root: "/c".into(), disks: vec![] })];
    let (pod, admitted) = run(&reader, &[Fuse { template: template(json!(volumes)), ..fuse("a") }]).unwrap();
    let paths = items(&container(&pod, "fluid-fuse-0")["volumeMounts"]).map(|mount| &mount["mountPath"]);
    assert_eq!(paths.collect::<Vec<_>>(), ["/cache", MOUNT_DIR_ON_NODE]);
    assert!(items(&pod["spec"]["volumes"]).all(|volume| volume["emptyDir"].is_object()));
    assert!(admitted.warnings[0].contains("cannot share its node's cache"));
}

#[test]
fn a_profiles_own_stop_hook_waits_for_the_readers() {
    let mut own = fuse("a");
    own.template.containers[0].lifecycle =
        from_value(json!({"preStop": {"exec": {"command": ["/stop", "-f"]}}})).unwrap();
    let (pod, _) = run(&pod(&["a"]), &[own]).unwrap();
    let hook = container(&pod, "fluid-fuse-0")["lifecycle"]["preStop"]["exec"]["command"].as_array().unwrap();
    assert_eq!(hook[4..], ["sidecar", "after-release", "/jfs", "--", "/stop", "-f"]);
    assert_eq!(container(&pod, "forebay-prepare-0")["command"], json!(["forebay", "loader", "copy", PROGRAM_DIR]));
}

#[test]
fn the_wait_is_left_out_only_where_a_late_mount_does_no_harm() {
    let waits = |labels: Value, is_read_only| {
        let mut reader = pod(&["a"]);
        reader["metadata"]["labels"] = labels;
        let (pod, _) = run(&reader, &[Fuse { is_read_only, ..fuse("a") }]).unwrap();
        container(&pod, "forebay-bind-0")["startupProbe"].is_object()
    };
    assert!(!waits(json!({SIDECAR: "true", WAIT_IN_SIDECAR: "false"}), true));
    assert!(waits(json!({SIDECAR: "true", WAIT_IN_SIDECAR: "false"}), false));
    assert!(waits(json!({SIDECAR: "true", WAIT_IN_SIDECAR: "false", WAIT_IN_APP: "true"}), true));
}

#[test]
fn a_dataset_that_a_fuse_container_mounts_is_served_first() {
    let over = |dataset: &str, pvc: &str| {
        let volumes = json!([{"name": "lower", "persistentVolumeClaim": {"claimName": pvc}}]);
        Fuse { template: PodSpec { init_containers: None, ..template(volumes) }, ..fuse(dataset) }
    };
    let (patched, _) = run(&pod(&["a"]), &[over("a", "b"), fuse("b")]).unwrap();
    assert!(order(&patched).contains("forebay-bind-1 forebay-prepare-0 fluid-fuse-0"));
    assert_eq!(container(&patched, "fluid-fuse-0")["volumeMounts"][0]["subPath"], "forebay-rw");
    assert!(run(&pod(&["a"]), &[over("a", "b"), over("b", "a")]).unwrap_err().contains("each other's Datasets"));
}

#[test]
fn the_prefetcher_follows_the_sidecars() {
    let mut reader = pod(&["a"]);
    reader["metadata"]["annotations"] = json!({"file-prefetcher.fluid.io/inject": "true"});
    let (pod, _) = run(&reader, &[fuse("a")]).unwrap();
    assert!(order(&pod).ends_with("forebay-bind-0 fluid-file-prefetcher init main"));
    assert_eq!(container(&pod, "fluid-file-prefetcher")["volumeMounts"][0]["subPath"], "forebay-ro");
}

#[test]
fn what_a_sidecar_cannot_do_is_refused_with_the_fix() {
    let strict = Fuse { service_account: Some("reader".into()), needs_pod_network: true, ..fuse("a") };
    for (change, expected) in [
        (json!({"metadata": {"labels": {UNPRIVILEGED: "true"}}}), "must be privileged"),
        (json!({"metadata": {"annotations": {PLATFORM: "unprivileged"}}}), "must be privileged"),
        (json!({"metadata": {"annotations": {PLATFORM: "other"}}}), "is unknown; use default"),
        (json!({"spec": {"hostUsers": false}}), "must be privileged"),
        (json!({}), "set the pod's spec.serviceAccountName to reader"),
        (json!({"spec": {"serviceAccountName": "reader", "hostNetwork": true}}), "remove the pod's spec.hostNetwork"),
    ] {
        let mut reader = pod(&["a"]);
        json_patch::merge(&mut reader, &change);
        let refusal = run(&reader, std::slice::from_ref(&strict)).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_pod_that_mounts_no_dataset_gets_no_sidecar() {
    let mut reader = pod(&[]);
    reader["spec"]["volumes"] = pod(&["a"])["spec"]["volumes"].take();
    let (patched, _) = run(&reader, &[fuse("a")]).unwrap();
    assert_eq!((&patched["spec"], &patched["metadata"]["labels"]), (&reader["spec"], &reader["metadata"]["labels"]));
}
