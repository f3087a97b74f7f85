use forebay_api::DataProcess;
use futures::FutureExt;
use serde_json::{Value, from_value, json};

use super::request::Request;
use super::{Plan, Process, pod, progress};
use crate::lifecycle::{DataOperation, Names, Operation};

fn process(dataset: Value, processor: Value) -> DataProcess {
    let mut spec = json!({"dataset": {"name": "pics", "mountPath": "/data"}, "processor": processor});
    spec["dataset"].as_object_mut().unwrap().extend(dataset.as_object().unwrap().clone());
    from_value(json!({"metadata": {"namespace": "lab", "name": "resize"}, "spec": spec})).unwrap()
}

/// The script's file, and the Job's pod template.
fn render(process: &DataProcess) -> (Value, Value) {
    let plan = Plan {
        request: Request::new(process).unwrap(),
        names: Names::new(&Operation::of(process), Process::WORDS, "fluid-dataprocess"),
        node_selector: [("pool".into(), "fuse".into())].into(),
        user: [7, 8],
        platform: Default::default(),
    };
    let workload = pod::workload(&process.spec, plan).now_or_never().unwrap().unwrap();
    (json!(workload.inputs)[0]["data"]["preprocess.sh"].clone(), json!(workload.job)["spec"]["template"].take())
}

#[test]
fn a_script_stays_text_and_runs_with_no_privilege_or_token() {
    let script =
        json!({"image": "registry:5000/tools", "source": "echo $(A) 'b'", "resources": {"limits": {"cpu": "1"}}});
    let (file, template) = render(&process(json!({"subPath": "/raw"}), json!({"script": script})));
    assert_eq!(file, "#!/bin/sh\necho $(A) 'b'");
    let pod = &template["spec"];
    let container = &pod["containers"][0];
    assert_eq!([&container["image"], &container["resources"]["limits"]["cpu"]], ["registry:5000/tools", "1"]);
    assert_eq!(container["volumeMounts"][1]["subPath"], "raw");
    assert_eq!([&container["securityContext"]["runAsUser"], &container["securityContext"]["runAsGroup"]], [7, 8]);
    assert_eq!(pod["automountServiceAccountToken"], false);
    assert_eq!(pod["nodeSelector"], json!({"pool": "fuse"}));
    assert!(!template.to_string().contains("echo") && !template.to_string().contains("dataset-id"));

    let script = json!({"image": "python", "imageTag": "3", "command": ["python"], "source": "pass"});
    let (file, template) = render(&process(json!({}), json!({"script": script, "serviceAccountName": "etl"})));
    assert_eq!([&file, &template["spec"]["containers"][0]["image"]], ["pass", "python:3"]);
    assert!(template["spec"]["automountServiceAccountToken"].is_null());
}

#[test]
fn a_pod_gets_the_dataset_in_every_container_unless_the_path_is_empty() {
    let job =
        json!({"job": {"podSpec": {"initContainers": [{"name": "a"}], "containers": [{"name": "b"}, {"name": "c"}]}}});
    let pod = render(&process(json!({}), job.clone())).1["spec"].take();
    assert_eq!(pod.to_string().matches(r#""mountPath":"/data""#).count(), 3);
    assert_eq!([&pod["restartPolicy"], &pod["volumes"][0]["persistentVolumeClaim"]["claimName"]], ["Never", "pics"]);
    assert!(render(&process(json!({"mountPath": ""}), job)).1["spec"]["volumes"].is_null());
}

#[test]
fn a_resource_claim_in_the_older_form_reaches_the_pod() {
    let claims = json!([{"name": "gpu", "source": {"resourceClaimName": "a"}}]);
    let job = json!({"job": {"podSpec": {"containers": [{"name": "a"}], "resourceClaims": claims}}});
    let template = render(&process(json!({}), job)).1;
    assert_eq!(template["spec"]["resourceClaims"], json!([{"name": "gpu", "resourceClaimName": "a"}]));
}

#[test]
fn each_refusal_has_its_reason_and_names_the_field() {
    let script = |more: Value| {
        let mut script = json!({"image": "tools:1", "source": "true"});
        script.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"script": script})
    };
    let labelled = |metadata: Value| json!({"script": script(json!({}))["script"], "podMetadata": metadata});
    let inline = json!([{"name": "a", "csi": {"driver": forebay_api::inline::DRIVER}}]);
    let engine = json!({"job": {"podSpec": {"containers": [{"name": "a"}], "serviceAccount": "forebay-engine"}}});
    let none = || json!({});
    for (dataset, processor, reason, text) in [
        (none(), none(), "ProcessorNotSpecified", "add script or job.podSpec"),
        (none(), json!({"job": {}}), "ProcessorNotSpecified", "add script or job.podSpec"),
        (none(), json!({"job": {}, "script": {"source": ""}}), "MultipleProcessorSpecified", "remove one"),
        (none(), json!({"job": {"podSpec": {"containers": []}}}), "InvalidSpec", "podSpec.containers"),
        (none(), script(json!({"volumeMounts": [{"name": "a", "mountPath": "/data/"}]})), "ConflictMountPath", "/data"),
        (json!({"mountPath": "/fluid-scripts"}), script(none()), "ConflictMountPath", "/fluid-scripts"),
        (none(), script(json!({"volumes": [{"name": "fluid-dataset-vol"}]})), "InvalidSpec", "rename yours"),
        (json!({"mountPath": "data"}), script(none()), "InvalidSpec", "spec.dataset.mountPath"),
        (json!({"mountPath": "/"}), script(none()), "InvalidSpec", "spec.dataset.mountPath"),
        (json!({"subPath": "a/../../b"}), script(none()), "InvalidSpec", "spec.dataset.subPath"),
        (none(), script(json!({"image": ""})), "InvalidSpec", "script.image"),
        (none(), script(json!({"imageTag": "2"})), "InvalidSpec", "script.imageTag"),
        (none(), script(json!({"source": " "})), "InvalidSpec", "script.source"),
        (none(), script(json!({"volumes": inline})), "InvalidSpec", "only for Forebay's own pods"),
        (none(), engine, "InvalidSpec", "ServiceAccount forebay-engine"),
        (
            none(),
            labelled(json!({"labels": {"fluid.io/dataset-id": "a"}})),
            "InvalidSpec",
            "labels: fluid.io/dataset-id",
        ),
        (none(), labelled(json!({"annotations": {"forebay.io/admitted": "a"}})), "InvalidSpec", "annotations"),
    ] {
        let error = Request::new(&process(dataset, processor)).err().unwrap();
        let cause = error.cause().unwrap();
        assert!(cause.reason == reason && cause.message.contains(text), "{reason}, {text}: {cause:?}");
    }
}

#[test]
fn only_a_whole_line_of_two_ordered_numbers_is_progress() {
    let summary = |log: &str| progress::last_in(log).map(|progress| progress.summary);
    assert_eq!(summary("progress: 1/10\nprogress: 3 / 10\r\nprogress: 11/10\nother").unwrap(), "3 of 10");
    // Every text of up to five of these parts.
    let parts = ["progress:", " ", "/", "7", "-", "99999999999999999999", "é"];
    for seed in 0..parts.len().pow(5) {
        let text: String = (0..5).map(|place| parts[seed / parts.len().pow(place) % parts.len()]).collect();
        if let Some(found) = progress::last_in(&text) {
            assert!(text.starts_with("progress:") && (0..=found.files_total).contains(&found.files_done.unwrap()));
        }
    }
}
