use super::*;

const IMAGE: &str = "forebay:1";
const REQUIRED: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
const PREFERRED: &str = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";

/// It mounts each PVC, under another volume name, in an init container and a container.
fn pod(pvcs: &[&str], labels: &[(&str, &str)]) -> Value {
    let volume = |name: &&str| json!({"name": format!("v-{name}"), "persistentVolumeClaim": {"claimName": name}});
    let mounts: Value =
        pvcs.iter().map(|name| json!({"name": format!("v-{name}"), "mountPath": format!("/{name}")})).collect();
    let labels: BTreeMap<&str, &str> = [(SCHEDULE, "true")].iter().chain(labels).copied().collect();
    json!({"metadata": {"labels": labels}, "spec": {
        "fieldOfTheFuture": 1,
        "volumes": pvcs.iter().map(volume).collect::<Value>(),
        "initContainers": [{"name": "init", "volumeMounts": mounts}],
        "containers": [{"name": "main", "volumeMounts": mounts}],
    }})
}

fn is(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

fn preference(weight: u8, requirement: Value) -> Value {
    json!({"weight": weight, "preference": {"matchExpressions": [requirement]}})
}

fn known(name: &str) -> Pvc {
    let cache = Cache { label: format!("has-{name}"), ..Cache::default() };
    let terms = json!([{"matchExpressions": [
        is("topology.kubernetes.io/region", "r"), is("disk", "ssd"), is("topology.kubernetes.io/zone", "z"),
    ]}]);
    let worker_affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    match name {
        "missing" => Pvc::Missing,
        "other" => Pvc::Other,
        "unbound" => Pvc::Unbound("Dataset unbound is not bound".into()),
        "zoned" => Pvc::Dataset(Cache { worker_affinity, ..cache }),
        "limited" => Pvc::Dataset(Cache { mount_requirements: vec![is("fuse", "yes")], ..cache }),
        "cold" => Pvc::Dataset(Cache { has_no_nodes: true, ..cache }),
        _ => Pvc::Dataset(cache),
    }
}

/// The patched pod and the warnings. A second call must have nothing to add.
fn run(pod: &Value) -> Result<(Value, Vec<String>), String> {
    let pvcs: Pvcs = pvcs_to_look_up(pod).iter().map(|name| (name.clone(), known(name))).collect();
    let Admitted { patch, warnings, .. } = admit(pod, &pvcs, IMAGE)?;
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &patch).unwrap();
    assert_eq!(admit(&patched, &pvcs, IMAGE).unwrap().patch, Patch::default());
    Ok((patched, warnings))
}

#[test]
fn a_reader_prefers_its_cache_then_its_zone_and_gets_propagation() {
    let mut expected = pod(&["zoned", "other", "a"], &[]);
    let (patched, warnings) = run(&expected).unwrap();
    expected["metadata"]["annotations"] = json!({DATASETS_IN_USE: "a,zoned", ADMITTED: "true"});
    expected["spec"]["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
        preference(100, is("has-a", "true")),
        preference(100, is("has-zoned", "true")),
        preference(20, is("topology.kubernetes.io/region", "r")),
        preference(50, is("topology.kubernetes.io/zone", "z")),
    ]}});
    for (list, index) in [("initContainers", 0), ("initContainers", 2), ("containers", 0), ("containers", 2)] {
        expected["spec"][list][0]["volumeMounts"][index]["mountPropagation"] = "HostToContainer".into();
    }
    assert_eq!((patched, warnings), (expected, vec![]));
}

#[test]
fn all_requirements_hold_together_in_each_of_the_pods_own_terms() {
    let required = [("fluid.io/dataset.a.sched", "required"), ("fluid.io/dataset.b.sched", "required")];
    let mut pod = pod(&["a", "b", "limited"], &required);
    let ours = [is("has-a", "true"), is("has-b", "true"), is("fuse", "yes")];
    let (patched, _) = run(&pod).unwrap();
    assert_eq!(patched.pointer(REQUIRED), Some(&json!([{"matchExpressions": ours}])));
    assert_eq!(patched.pointer(PREFERRED), Some(&json!([preference(100, is("has-limited", "true"))])));

    let by_name = [is("metadata.name", "n1")];
    let terms = json!([{"matchExpressions": [is("gpu", "a")]}, {}, {"matchFields": by_name}]);
    pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] =
        terms;
    let with_gpu = [&[is("gpu", "a")][..], &ours].concat();
    let expected = json!([{"matchExpressions": with_gpu}, {}, {"matchFields": by_name, "matchExpressions": ours}]);
    assert_eq!(run(&pod).unwrap().0.pointer(REQUIRED), Some(&expected));
}

#[test]
fn a_pod_that_requires_its_cache_brings_no_new_node() {
    let mut pod = pod(&["a"], &[("fluid.io/dataset.a.sched", "required")]);
    pod["metadata"]["annotations"] = json!({SCALE_UP_DELAY: "10m"});
    assert_eq!(run(&pod).unwrap().0["metadata"]["annotations"][SCALE_UP_DELAY], "876000h");
}

#[test]
fn a_pod_with_no_dataset_avoids_caches_and_keeps_its_preferences() {
    let mut pod = pod(&["other"], &[]);
    let own = preference(1, is("cheap", "true"));
    pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] = json!([own]);
    let (patched, _) = run(&pod).unwrap();
    let away = preference(100, json!({"key": "fluid.io/dataset-num", "operator": "DoesNotExist"}));
    *pod.pointer_mut(PREFERRED).unwrap() = json!([own, away]);
    pod["metadata"]["annotations"] = json!({ADMITTED: "true"});
    assert_eq!(patched, pod);
}

#[test]
fn a_pod_that_does_not_ask_is_left_alone() {
    for label in [(ENABLE, "false"), (SIDECARS_INJECTED, "true"), (SCHEDULE, "false")] {
        let pod = pod(&["a", "missing"], &[label]);
        assert_eq!(run(&pod), Ok((pod.clone(), vec![])));
    }
}

#[test]
fn what_cannot_be_done_whole_is_refused() {
    let refusal = |pod: &Value| run(pod).unwrap_err();
    assert!(refusal(&pod(&["a", "missing"], &[])).starts_with("PVC missing does not exist"));
    let mut pod = pod(&["a", "unbound"], &[]);
    assert!(refusal(&pod).starts_with("Dataset unbound is not bound"));

    pod["metadata"]["annotations"][SKIP_PRECHECK] = "true".into();
    let (patched, warnings) = run(&pod).unwrap();
    assert_eq!(patched["spec"]["containers"][0]["volumeMounts"][1]["mountPropagation"], "HostToContainer");
    assert_eq!(warnings, ["Dataset unbound is not bound, so the pod is placed with no regard to its cache"]);
    pod["metadata"]["labels"]["fluid.io/dataset.unbound.sched"] = "required".into();
    assert!(refusal(&pod).starts_with("Dataset unbound is not bound"));

    pod["spec"]["affinity"] = 7.into();
    assert!(refusal(&pod).contains("is malformed"));
}

#[test]
fn what_will_not_work_as_the_pod_expects_is_a_warning() {
    let labels = [
        ("fluid.io/dataset.a.sched", "Required"),
        ("fluid.io/dataset.cold.sched", "required"),
        ("fluid.io/dataset.typo.sched", "required"),
    ];
    let mut reader = pod(&["a", "cold"], &labels);
    let mounts = &mut reader["spec"]["containers"][0]["volumeMounts"];
    mounts[0]["mountPropagation"] = "None".into();
    mounts[1]["recursiveReadOnly"] = "Enabled".into();
    let (patched, warnings) = run(&reader).unwrap();
    assert_eq!(patched["spec"]["containers"], reader["spec"]["containers"]);
    assert_eq!(
        warnings,
        [
            "no node has the label has-cold, so the pod waits for a worker or a DataLoad",
            "container main: with mountPropagation: None, /a stays broken after a FUSE restart",
            "container main: with recursiveReadOnly, /cold stays broken after a FUSE restart",
            "label fluid.io/dataset.a.sched has no effect: its value must be required or preferred",
            "label fluid.io/dataset.typo.sched has no effect: the pod has no volume of that Dataset",
        ]
    );
}

/// A reader of Datasets `a` and `b`, with these settings of the prefetcher.
fn prefetching(settings: &[(&str, &str)]) -> Value {
    let mut pod = pod(&["a", "b", "other"], &[]);
    for (key, value) in [("inject", "true")].iter().chain(settings) {
        pod["metadata"]["annotations"][format!("file-prefetcher.fluid.io/{key}")] = json!(value);
    }
    pod
}

fn variables(container: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    items(&container["env"]).map(|variable| text(&variable["name"]) + "=" + &text(&variable["value"])).collect()
}

#[test]
fn by_default_all_files_are_prefetched_before_any_container_starts() {
    let mut pod = prefetching(&[]);
    pod["spec"]["securityContext"] = json!({"runAsUser": 1234});
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
    let (patched, warnings) = run(&pod).unwrap();
    let prefetcher = &patched["spec"]["initContainers"][0];
    assert_eq!(warnings, [""; 0]);
    assert_eq!(prefetcher["command"], json!(["forebay", "sidecar", "prefetch"]));
    assert_eq!(
        (&prefetcher["restartPolicy"], &prefetcher["securityContext"]["runAsUser"]),
        (&Value::Null, &json!(1234))
    );
    assert_eq!(prefetcher["resources"]["limits"], prefetcher["resources"]["requests"]);
    assert_eq!(
        variables(prefetcher),
        [
            "FILE_PREFETCHER_FILE_LIST=/data/v-a/**;/data/v-b/**",
            "FILE_PREFETCHER_ASYNC_PREFETCH=false",
            "FILE_PREFETCHER_TIMEOUT_SECONDS=120"
        ]
    );
    assert_eq!(patched["metadata"]["annotations"]["file-prefetcher.fluid.io/inject-done"], "true");
}

#[test]
fn an_asynchronous_prefetcher_is_a_native_sidecar_whose_status_the_containers_see() {
    let files = ("file-list", "pvc://b/m/$(X)*; pvc://other/x;");
    let pod = prefetching(&[files, ("async-prefetch", "true"), ("extra-envs", "A=1  B=x=y"), ("timeout", "1")]);
    let (patched, warnings) = run(&pod).unwrap();
    let prefetcher = &patched["spec"]["initContainers"][0];
    assert_eq!(prefetcher["restartPolicy"], "Always");
    assert_eq!(variables(prefetcher)[..3], ["A=1", "B=x=y", "FILE_PREFETCHER_FILE_LIST=/data/v-b/m/$$(X)*"]);
    assert_eq!(patched["spec"]["containers"][0]["volumeMounts"][3]["mountPath"], "/tmp/fluid-file-prefetcher/status");
    assert_eq!(
        warnings,
        [
            "annotation file-prefetcher.fluid.io/timeout is unknown, and has no effect",
            "pvc://other/x is not prefetched: the pod has no volume of a Dataset other"
        ]
    );
}

#[test]
fn the_verdict_of_a_users_prefetcher_is_awaited() {
    let (patched, _) = run(&prefetching(&[("image", "mine:1"), ("prefetch-timeout-seconds", "7")])).unwrap();
    let [prefetcher, waiter] = [0, 1].map(|index| &patched["spec"]["initContainers"][index]);
    assert_eq!(
        ["image", "command", "restartPolicy"].map(|key| &prefetcher[key]),
        [&json!("mine:1"), &json!([]), &json!("Always")]
    );
    assert_eq!(waiter["command"], json!(["forebay", "sidecar", "await-prefetch", "--timeout", "7"]));
}

#[test]
fn an_invalid_prefetch_setting_is_refused() {
    for (key, value) in [
        ("inject", "yes"),
        ("async-prefetch", "1"),
        ("prefetch-timeout-seconds", "0"),
        ("prefetch-timeout-seconds", "2m"),
        ("file-list", "s3://a/b"),
        ("file-list", "pvc://a/../v-b"),
        ("extra-envs", "A"),
        ("extra-envs", "FILE_PREFETCHER_ASYNC_PREFETCH=true"),
    ] {
        let refusal = run(&prefetching(&[(key, value)])).unwrap_err();
        assert!(
            refusal.starts_with(&format!("annotation file-prefetcher.fluid.io/{key}: {value:?} is invalid; ")),
            "{refusal}"
        );
    }
}
