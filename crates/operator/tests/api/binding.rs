//! From a Dataset and a runtime to a PVC.

use anyhow::Result;
use forebay_testkit::faults::Verb;
use forebay_testkit::world::{DEPLOY, Lab, PLANE_WITHOUT_OPERATOR, bucket, condition, in_lab, object, rclone, with};
use forebay_testkit::{Request, eventually_eq};
use serde_json::json;

#[test]
fn a_pair_binds_with_the_names_that_fluids_users_know() -> Result<()> {
    in_lab("fluid", |lab| {
        let dataset = lab.bound("pics")?;
        assert_eq!(dataset["status"]["phase"], "Bound");
        let ready = condition(&dataset, "Ready");
        assert_eq!([&ready["reason"], &ready["message"]], ["DatasetReady", "The ddc runtime is ready."]);
        let served_by = json!([{"name": "pics", "namespace": "fluid", "category": "Accelerate", "type": "thin"}]);
        assert_eq!(dataset["status"]["runtimes"], served_by);
        assert_eq!(dataset["metadata"]["finalizers"], json!(["fluid-dataset-controller-finalizer"]));
        assert_eq!(dataset["metadata"]["labels"]["fluid.io/dataset-id"], "fluid-pics");

        let runtime = lab.get(&["thinruntime/pics"])?;
        assert_eq!(runtime["metadata"]["finalizers"], json!(["thin-runtime-controller-finalizer"]));
        assert_eq!(runtime["metadata"]["ownerReferences"][0]["uid"], dataset["metadata"]["uid"]);
        assert_eq!(runtime["status"]["fusePhase"], "Ready");
        for child in ["daemonset/pics-fuse", "configmap/pics-native-conf"] {
            assert_eq!(lab.get(&[child])?["metadata"]["ownerReferences"][0]["uid"], runtime["metadata"]["uid"]);
        }

        let volume = lab.get(&["pv/fluid-pics"])?;
        let attributes = json!({
            "fluid_path": "/var/lib/forebay/mounts/thin/fluid/pics/thin-fuse", "mount_type": "fuse.forebay", "runtime_name": "pics",
            "runtime_namespace": "fluid", "mount_pod_node_selector_key": "fluid.io/f-fluid-pics",
        });
        let csi = json!({"driver": "fuse.csi.fluid.io", "volumeHandle": "fluid-pics", "volumeAttributes": attributes});
        assert_eq!(volume["spec"]["csi"], csi);
        assert_eq!(volume["metadata"]["labels"]["fluid.io/s-fluid-pics"], "true");
        let pvc = lab.until("pvc/pics", |pvc| pvc["status"]["phase"] == "Bound")?;
        assert_eq!(pvc["spec"]["accessModes"], json!(["ReadOnlyMany"]));
        assert_eq!(pvc["status"]["capacity"]["storage"], "100Pi");

        let table = lab.run(&["get", "dataset"])?;
        let header: Vec<&str> = table.lines().next().unwrap().split("   ").map(str::trim).collect();
        assert_eq!(header, ["NAME", "UFS TOTAL SIZE", "CACHED", "CACHE CAPACITY", "CACHED PERCENTAGE", "PHASE", "AGE"]);
        Ok(())
    })
}

#[test]
fn the_masters_status_survives_a_conflict_and_keeps_the_other_writers_change() -> Result<()> {
    let Some(plane) = PLANE_WITHOUT_OPERATOR.get()? else { return Ok(()) };
    let lab = Lab::new(plane, "conflict")?;
    let operator = lab.start_operator("alluxio")?;
    lab.apply(object("Dataset", "pics", bucket()))?;
    lab.apply(object("AlluxioRuntime", "pics", json!({"replicas": 1})))?;
    lab.unready("alluxioruntime/pics", "master is not ready")?;

    // Another writer gets in just ahead of the operator's next write of the status.
    let mut other_writer = Some(plane.kubectl().in_namespace(&lab.name));
    operator.set_plan(Box::new(move |call| {
        let is_status_write =
            call.verb == Verb::Write && call.resource == "alluxioruntimes" && call.rest == ["pics", "status"];
        let kubectl = other_writer.take_if(|_| is_status_write)?;
        let patch =
            json!([{"op": "add", "path": "/status/conditions/-", "value": {"type": "BackedUp", "status": "True"}}]);
        kubectl
            .run(&["patch", "alluxioruntime/pics", "--subresource=status", "--type=json", "-p", &patch.to_string()])
            .unwrap();
        None
    }));
    lab.set_status("statefulset/pics-master", json!({"replicas": 1, "readyReplicas": 1}))?;

    let runtime = lab.until("alluxioruntime/pics", |runtime| runtime["status"]["masterPhase"] == "Ready")?;
    assert_eq!(runtime["status"]["masterNumberReady"], 1);
    assert_eq!(condition(&runtime, "BackedUp")["status"], "True");
    let is_conflict =
        |write: &Request| write.resource == "alluxioruntimes" && write.subresource == "status" && write.code == 409;
    eventually_eq("a conflict", true, || Ok(lab.writes()?.iter().any(is_conflict)))
}

#[test]
fn a_lone_runtime_gets_fluids_warning_once() -> Result<()> {
    in_lab("order", |lab| {
        lab.apply(object("ThinRuntime", "b", rclone()))?;
        eventually_eq("a warning", 1, || {
            Ok(lab.run(&["events", "--for=thinruntime/b"])?.matches("ErrorProcessRuntime").count())
        })
    })
}

#[test]
fn the_readmes_example_binds_once_its_secret_exists() -> Result<()> {
    in_lab("example", |lab| {
        let example = std::fs::read_to_string(format!("{DEPLOY}/examples/s3.yaml"))?;
        assert!(std::fs::read_to_string(format!("{DEPLOY}/../README.md"))?.contains(&example));
        lab.apply(format!("\u{feff}---\r\n{}---\r\n", example.replace('\n', "\r\n")))?;
        lab.unready("dataset/demo", "Secret \"s3-keys\" does not exist in namespace example")?;
        lab.run(&["create", "secret", "generic", "s3-keys", "--from-literal=access-key=CANARY-91c4"])?;
        let dataset = lab.unready("dataset/demo", "Secret s3-keys has no key \"secret-key\"")?;
        assert_eq!((&dataset["status"]["phase"], lab.exists("pvc/demo")?), (&json!("NotBound"), false));

        lab.patch("secret/s3-keys", json!({"stringData": {"secret-key": "CANARY-91c4"}}))?;
        let dataset = lab.ready("dataset/demo")?;
        assert_eq!(dataset["status"]["conditions"].as_array().unwrap().len(), 1, "{dataset}");
        let created = lab.get(&["dataset,thinruntime,daemonset,configmap,pvc,events"])?.to_string();
        let log = std::fs::read_to_string(lab.plane.dir().join("operator.log"))?;
        assert!(log.contains("example/demo"));
        assert!([created, log].iter().all(|text| !text.contains("CANARY") && !text.contains("Q0FOQVJZ")));

        lab.delete("secret/s3-keys")?;
        assert_eq!(lab.unready("dataset/demo", "does not exist")?["status"]["phase"], "Failed");
        assert!(lab.exists("daemonset/demo-fuse")?);
        Ok(())
    })
}

#[test]
fn awkward_text_reaches_the_pod_unchanged() -> Result<()> {
    in_lab("text", |lab| {
        let text = "a b&c'd$e";
        let mount = json!({"name": "day=2024-01-01 00:00", "mountPoint": "nfs://server/x", "options": {"label": text}});
        let runtime = with(lab.profile(json!({}))?, json!({"fuse": {"options": {"label": text}}}));
        lab.pair("pics", json!({"mounts": [mount]}), runtime)?;
        lab.run(&["wait", "--for=condition=Ready", "--timeout=300s", "thinruntimeprofile/text", "dataset/pics"])?;
        let config = lab.get(&["configmap/pics-fuse-conf"])?;
        let config: serde_json::Value = serde_json::from_str(config["data"]["config.json"].as_str().unwrap())?;
        assert_eq!(config["mounts"], json!([mount]));
        let env = &lab.get(&["daemonset/pics-fuse"])?["spec"]["template"]["spec"]["containers"][0]["env"];
        assert!(
            env.as_array().unwrap().contains(&json!({"name": "MOUNT_OPTIONS", "value": format!("label={text},ro")}))
        );
        Ok(())
    })
}

#[test]
fn fluids_annotations_shape_the_volume() -> Result<()> {
    in_lab("notes", |lab| {
        let mut dataset = object("Dataset", "pics", bucket());
        dataset["metadata"]["annotations"] = json!({"pvc.fluid.io/resources.requests.storage": "1024Mi"});
        let fuse = json!({"fuse": {"cleanPolicy": "OnDemand", "nodeSelector": {"disk": "fast"}}});
        let mut runtime = object("ThinRuntime", "pics", with(rclone(), fuse));
        let extra =
            json!([{"Labels": {"fluid.io/node-publish-method": "symlink"}, "selector": {"kind": "PersistentVolume"}}]);
        runtime["metadata"]["annotations"] =
            json!({"data.fluid.io/metadataList": extra.to_string(), "fluid.io/skip-check-mount-ready-target": "All"});
        lab.apply(dataset)?;
        lab.apply(runtime)?;
        lab.ready("dataset/pics")?;
        let volume = lab.get(&["pv/notes-pics"])?;
        assert_eq!(volume["spec"]["capacity"]["storage"], "1Gi");
        assert_eq!(volume["metadata"]["annotations"]["forebay.io/fuse-clean-policy"], "OnDemand");
        let attributes = &volume["spec"]["csi"]["volumeAttributes"];
        assert_eq!(
            [&attributes["node_publish_method"], &attributes["fluid.io/skip-check-mount-ready-target"]],
            ["symlink", "All"]
        );
        let term = &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"];
        assert_eq!(*term, json!([{"key": "disk", "operator": "In", "values": ["fast"]}]));
        Ok(())
    })
}
