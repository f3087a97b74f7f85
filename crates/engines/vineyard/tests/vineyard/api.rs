//! Vineyard on a real API server. With an etcd of the user's and stores only in FUSE pods, it is ready without any pod.

use std::sync::Arc;

use anyhow::Result;
use forebay_api::names::label;
use forebay_core::admin::{MockTransport, Output};
use forebay_core::cache::{Cached, Settings};
use forebay_testkit::conformance::Conformance;
use forebay_testkit::world::sharing::reference;
use forebay_testkit::world::{Lab, in_lab, object, with_cache};
use forebay_vineyard::VineyardEngine;
use serde_json::json;

#[test]
fn it_passes_the_conformance_suite() -> Result<()> {
    let mut workers = MockTransport::new();
    workers.expect_exec().returning(|_, _, _, _| Ok(Output::new(true, r#"{"limit": 9, "used": 1, "spilled": 0}"#, "")));
    let workers = Arc::new(workers);
    let engine =
        move || Cached::new(VineyardEngine::new("forebay"), Settings::default()).with_transport(workers.clone());
    Conformance::new(engine, json!({}), with_cache("/spill")).run()
}

fn bind(lab: &Lab) -> Result<()> {
    lab.apply(json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": "Dataset", "metadata": {"name": "steps"}}))?;
    let fuse = json!({"options": {"size": "1Gi"}});
    let runtime = json!({"replicas": 0, "master": {"endpoint": {"uri": "etcd:2379"}}, "fuse": fuse});
    lab.apply(object("VineyardRuntime", "steps", runtime))?;
    lab.ready("dataset/steps").map(drop)
}

#[test]
fn in_a_long_namespace_a_dataset_with_no_spec_binds_and_takes_a_process_but_no_load() -> Result<()> {
    in_lab(&"v".repeat(55), |lab| {
        bind(lab)?;
        let script = json!({"script": {"image": "tools:1", "source": "true"}});
        let step = json!({"dataset": {"name": "steps", "mountPath": "/var/run/vineyard"}, "processor": script});
        lab.apply(object("DataProcess", "first", step))?;
        lab.until("job/first-processor-job", |job| job.to_string().contains(r#""claimName":"steps""#))?;
        lab.apply(object("DataLoad", "warm", json!({"dataset": {"name": "steps"}})))?;
        lab.until("dataload/warm", |load| load["status"].to_string().contains("Vineyard has no source")).map(drop)
    })
}

#[test]
fn its_namespace_reaches_the_workers_and_no_reference_does() -> Result<()> {
    in_lab("vineyard-access", |lab| {
        bind(lab)?;
        let rules = lab.get(&["networkpolicy/steps-servers"])?["spec"]["ingress"].take();
        assert_eq!(rules[2], json!({"from": [{"podSelector": {}}], "ports": [{"protocol": "TCP", "port": "rpc"}]}));
        lab.apply(object("Dataset", "view", reference("vineyard-access/steps")))?;
        lab.unready("dataset/view", "holds a socket").map(drop)
    })
}

#[test]
fn an_edit_that_would_split_the_cluster_is_refused() -> Result<()> {
    in_lab("vineyard-topology", |lab| {
        bind(lab)?;
        lab.patch("v6d/steps", json!({"spec": {"master": {"endpoint": null}}}))?;
        lab.unready("dataset/steps", "The number of masters, their endpoint")?;
        assert!(!lab.exists("statefulset/steps-master")?);
        Ok(())
    })
}

#[test]
fn with_no_store_it_is_bound_but_not_ready_and_a_store_in_a_fuse_pod_outlasts_the_edit() -> Result<()> {
    in_lab("vineyard-zero", |lab| {
        bind(lab)?;
        let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        lab.pod_of("daemonset/steps-fuse", "steps-fuse-a", "a", running)?;
        let uid = lab.get(&["daemonset/steps-fuse"])?["metadata"]["uid"].take();
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "steps-fuse", "uid": uid});
        lab.patch("pod/steps-fuse-a", json!({"metadata": {"ownerReferences": [owner]}}))?;
        lab.patch("v6d/steps", json!({"spec": {"fuse": {"options": null}}}))?;
        let dataset = lab.unready("dataset/steps", "spec.replicas is 0")?;
        assert_eq!(dataset["status"]["phase"], "Bound");
        let generation = lab.get(&["daemonset/steps-fuse"])?["metadata"]["generation"].take();
        lab.set_status("daemonset/steps-fuse", json!({"observedGeneration": generation}))?;
        lab.until("v6d/steps", |runtime| runtime["status"].to_string().contains("kept until it is deleted"))?;
        lab.settle(0)?;
        assert!(lab.get(&["pod/steps-fuse-a"])?["metadata"]["labels"][label::OUTDATED].is_null());
        Ok(())
    })
}

#[test]
fn a_name_that_no_service_can_have_is_refused() -> Result<()> {
    in_lab("vineyard-name", |lab| {
        let refusal = lab.apply(object("VineyardRuntime", "7up", json!({}))).unwrap_err();
        assert!(format!("{refusal:#}").contains("must start with a letter"), "{refusal:#}");
        Ok(())
    })
}
