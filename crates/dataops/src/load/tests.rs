use forebay_api::Naming;
use forebay_api::load::DataLoad;
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, Settings};
use serde_json::{Value, from_value, json};

use super::plan::Plan;
use super::{Load, job};
use crate::lifecycle::{DataOperation, Names, Operation, affinity, status};

fn load(name: &str, mut spec: Value) -> DataLoad {
    spec["dataset"] = json!({"name": "pics"});
    from_value(json!({"metadata": {"namespace": "lab", "name": name}, "spec": spec})).unwrap()
}

/// The loader program's instructions, and the Job.
fn render(load: &DataLoad, loader: &Loader) -> (Value, Value) {
    let dataset =
        from_value(json!({"metadata": {"namespace": "lab", "name": "pics", "uid": "u-1"}, "spec": {}})).unwrap();
    let plan = Plan {
        operation: Operation::of(load),
        request: Request::new(load).unwrap(),
        loader: loader.clone(),
        binding: Binding::new(dataset, Naming::Name, &Settings::default()).unwrap(),
        affinity: None,
        node_selector: Default::default(),
        names: Names::new(&Operation::of(load), Load::WORDS, "test"),
    };
    let workload = job::build(&load.spec, &plan, "forebay:1").unwrap();
    let instructions = json!(workload.inputs[0])["data"]["plan.json"].take();
    (serde_json::from_str(instructions.as_str().unwrap()).unwrap(), json!(workload.job))
}

#[test]
fn an_engines_pod_loses_all_but_its_image_settings_and_files() {
    let mounts =
        ["host", "pvc", "token", "keys", "conf"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let pod = json!({
        "hostNetwork": true, "hostPID": true, "nodeSelector": {"a": "b"}, "automountServiceAccountToken": true,
        "containers": [{"name": "master", "image": "engine:1", "volumeMounts": mounts, "env": [{"name": "A"}],
            "ports": [{"containerPort": 1}], "securityContext": {"privileged": true}}],
        "volumes": [
            {"name": "host", "hostPath": {"path": "/"}},
            {"name": "pvc", "persistentVolumeClaim": {"claimName": "journal"}},
            {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
            {"name": "keys", "projected": {"sources": [{"secret": {"name": "keys"}}]}},
            {"name": "conf", "configMap": {"name": "conf"}},
        ],
    });
    let mut loader = Loader::default();
    loader.pod = from_value(pod).unwrap();
    let (plan, job) = render(&load("warm", json!({"target": [{"path": "//$(A) b/"}]})), &loader);
    assert_eq!((&plan["targets"][0]["path"], &plan["secrets"]), (&json!("/$(A) b"), &json!(["/keys"])));

    let pod = &job["spec"]["template"]["spec"];
    let volumes: Vec<&Value> = pod["volumes"].as_array().unwrap().iter().map(|volume| &volume["name"]).collect();
    assert_eq!(volumes, ["conf", "forebay", "forebay-plan", "keys"]);
    assert_eq!([&pod["initContainers"][0]["image"], &pod["containers"][0]["image"]], ["forebay:1", "engine:1"]);
    assert_eq!(
        (&pod["containers"][0]["env"][0]["name"], &pod["automountServiceAccountToken"]),
        (&json!("A"), &json!(false))
    );
    let text = pod.to_string();
    assert!(["host", "privileged", "nodeSelector", "ports", "$(A)"].iter().all(|word| !text.contains(word)), "{text}");
}

#[test]
fn long_and_dotted_names_stay_valid_and_distinct() {
    for (spec, longest) in [(json!({}), 59), (json!({"policy": "Cron", "schedule": "@daily"}), 52)] {
        let name = |name: &str| render(&load(name, spec.clone()), &Loader::default()).1["metadata"]["name"].take();
        let names = ["a.b", "a-b", &"x".repeat(41), &"x".repeat(48), &"x".repeat(252), &"x".repeat(253)].map(name);
        let distinct: std::collections::BTreeSet<&str> = names.iter().filter_map(Value::as_str).collect();
        assert!(
            distinct.len() == 6 && distinct.iter().all(|name| name.len() <= longest && !name.contains('.')),
            "{names:?}"
        );
        assert_eq!(names[1], "a-b-loader-job");
    }
}

#[test]
fn a_load_that_fluid_finished_stays_finished_until_it_is_edited() {
    let mut load = load("warm", json!({}));
    load.status =
        from_value(json!({"phase": "Complete", "conditions": [{"type": "Complete", "status": "True"}]})).unwrap();
    load.status = Some(status::current(&Operation::of(&load), load.status.as_ref()));
    load.spec.ttl_seconds_after_finished = Some(5);
    assert_eq!(status::current(&Operation::of(&load), load.status.as_ref()).phase, "Complete");
    load.spec.load_metadata = true;
    let status = status::current(&Operation::of(&load), load.status.as_ref());
    assert_eq!((&*status.phase, status.conditions.len()), ("Pending", 0));
}

#[test]
fn the_affinity_strategy_restricts_each_term_and_names_what_it_cannot_use() {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let is = |key: &str| json!({"key": key, "operator": "In", "values": ["1"]});
    let terms = |terms: Value| json!({REQUIRED: {"nodeSelectorTerms": terms}});
    let status =
        from_value(json!({"waitingFor": {"nodeAffinity": terms(json!([{"matchExpressions": [is("zone")]}]))}}))
            .unwrap();
    let own = terms(json!([{"matchExpressions": [is("a")]}, {"matchFields": [is("b")]}]));
    let near = |policy: &str| {
        let wanted = json!([{"name": "zone", "weight": 7}, {"name": "rack", "weight": 1}]);
        let strategy = json!({"policy": policy, format!("{}s", policy.to_lowercase()): wanted});
        let after = json!({"kind": "DataLoad", "name": "first", "affinityStrategy": strategy});
        let load = load("warm", json!({"runAfter": after, "affinity": {"nodeAffinity": own}}));
        let mut affinity = load.spec.affinity.clone();
        let operation = Operation::of(&load);
        for _ in 0..2 {
            affinity::add_strategy(&mut affinity, &operation, &status).unwrap();
        }
        let ignored = affinity::ignored_fields(&operation, Some(&status)).unwrap();
        assert!(ignored.len() == 1 && ignored[0].contains("label rack"), "{ignored:?}");
        json!(affinity)["nodeAffinity"].take()
    };
    let both = json!([{"matchExpressions": [is("a"), is("zone")]}, {"matchFields": [is("b")], "matchExpressions": [is("zone")]}]);
    assert_eq!(near("Require"), terms(both));
    let preferred = json!([{"weight": 7, "preference": {"matchExpressions": [is("zone")]}}]);
    assert_eq!(
        near("Prefer"),
        json!({REQUIRED: own[REQUIRED], "preferredDuringSchedulingIgnoredDuringExecution": preferred})
    );
}
