//! DataProcesses, and flows between kinds. There is no Job controller here, so the tests make the pods and end the Jobs.

use anyhow::Result;
use forebay_testkit::world::webhook::REQUIRED;
use forebay_testkit::world::{self, DEPLOY, Lab, bucket, condition, forebay, in_lab, object, with};
use forebay_testkit::{eventually, eventually_eq, or_skip};
use serde_json::{Value, json};

use crate::load::{create_pod, end_job};

fn script() -> Value {
    json!({"script": {"image": "tools", "imageTag": "1", "source": "ls /data"}})
}

fn process(name: &str, more: Value) -> Value {
    let spec = json!({"dataset": {"name": "pics", "mountPath": "/data"}, "processor": script()});
    object("DataProcess", name, with(spec, more))
}

fn after(kind: &str, name: &str) -> Value {
    json!({"runAfter": {"kind": kind, "name": name}})
}

/// Runs the one pod of a process on `node`.
fn finish(lab: &Lab, name: &str, node: &str, code: i32, message: &str) -> Result<()> {
    let job = format!("{name}-processor-job");
    create_pod(lab, &job, 0, Some(node))?;
    let container =
        json!({"name": "script-processor", "state": {"terminated": {"exitCode": code, "message": message}}});
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    lab.set_status(&format!("pod/{job}-0"), json!({"phase": phase, "containerStatuses": [container]}))?;
    end_job(lab, &job, code == 0)
}

fn failure(lab: &Lab, what: &str, reason: &str) -> Result<String> {
    let failed = lab.until(what, |operation| condition(operation, "Failed")["reason"] == reason)?;
    assert_eq!(failed["status"]["phase"], "Failed");
    Ok(condition(&failed, "Failed")["message"].as_str().unwrap().into())
}

fn cli(lab: &Lab, args: &[&str]) -> Result<String> {
    let output =
        forebay().env("KUBECONFIG", lab.plane.admin_kubeconfig()).args(args).args(["-n", &lab.name]).output()?;
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn a_script_is_restricted_runs_once_and_says_why_it_failed() -> Result<()> {
    in_lab("process-script", |lab| {
        lab.run(&["create", "serviceaccount", "default"])?;
        lab.run(&["label", "namespace", &lab.name, "pod-security.kubernetes.io/enforce=restricted"])?;
        lab.pair("pics", bucket(), json!({"profileName": "native"}))?;
        let root = json!({"job": {"podSpec": {"containers": [{"name": "main", "image": "tools:1"}]}}});
        lab.create(process("root", json!({"processor": root})))?;
        lab.create(process("count", json!({})))?;
        lab.until("dataset/pics", |dataset| dataset["status"]["operationRef"]["DataProcess"] == "count,root")?;
        let selector =
            "--selector=release=count-processor,role=dataprocess-job,app=fluid-dataprocess,targetDataset=pics";
        let found = lab.run(&["get", "configmaps,jobs", "-o=name", selector])?;
        assert_eq!(found, "configmap/count-processor-scripts\njob.batch/count-processor-job\n");

        finish(lab, "count", "process-a", 2, "progress: 1/4\nno such column")?;
        let cause = failure(lab, "dataprocess/count", "ProcessFailed")?;
        assert!(
            cause.contains("count-processor-job-0 ended with code 2") && cause.contains("no such column"),
            "{cause}"
        );
        assert_eq!(lab.get(&["dataprocess/count"])?["status"]["progress"]["summary"], "1 of 4");

        // An edit runs it again, and a second edit waits for the pod of the first.
        lab.remove_pod("count-processor-job-0")?;
        lab.patch("dataprocess/count", json!({"spec": {"backoffLimit": 1}}))?;
        lab.until("job/count-processor-job", |job| job["spec"]["backoffLimit"] == 1)?;
        create_pod(lab, "count-processor-job", 0, Some("process-a"))?;
        lab.settle(0)?;
        lab.patch("dataprocess/count", json!({"spec": {"backoffLimit": 0}}))?;
        lab.unready("dataprocess/count", "waits for pod count-processor-job-0 of an earlier run")?;
        assert!(!lab.exists("job/count-processor-job")?);
        lab.remove_pod("count-processor-job-0")?;
        finish(lab, "count", "process-a", 0, "progress: 3/4")?;
        lab.run(&["wait", "dataprocess/count", "--for=condition=Complete", "--timeout=300s"])?;
        assert_eq!(lab.ready("dataprocess/count")?["status"]["progress"]["summary"], "4 of 4");

        lab.unready("dataprocess/root", r#"violates PodSecurity "restricted"#)?;
        assert!(cli(lab, &["doctor"])?.contains("DataProcess process-script/root"));
        lab.delete("job/root-processor-job")?;
        failure(lab, "dataprocess/root", "JobDeleted")?;
        lab.settle(1)?;
        assert_eq!(lab.names("jobs")?, ["job.batch/count-processor-job"]);

        lab.create(process(
            "nightly",
            with(after("DataProcess", "count"), json!({"policy": "Cron", "schedule": "@daily"})),
        ))?;
        lab.unready("dataprocess/nightly", "waits for its schedule")?;
        lab.run(&["create", "job", "now", "--from=cronjob/nightly-processor-job"])?;
        end_job(lab, "now", true)?;
        assert_eq!(lab.ready("dataprocess/nightly")?["status"]["job"], "now");

        lab.patch("dataprocess/count", json!({"spec": {"ttlSecondsAfterFinished": 0}}))?;
        eventually_eq("the TTL", false, || lab.exists("dataprocess/count"))?;
        // An edit does not wait again for the predecessor, which has expired.
        lab.patch("dataprocess/nightly", json!({"spec": {"schedule": "@hourly"}}))?;
        lab.until("cronjob/nightly-processor-job", |cron| cron["spec"]["schedule"] == "@hourly")?;
        lab.delete("dataset/pics")?;
        eventually_eq("all to go", "", || lab.run(&["get", "dataprocesses,jobs,cronjobs", "-o=name"]))
    })
}

#[test]
fn it_runs_on_a_reference_and_on_any_profile_and_refuses_at_once_what_cannot_work() -> Result<()> {
    in_lab("process-engines", |lab| {
        lab.pair("pics", bucket(), with(lab.profile(json!({}))?, json!({"fuse": {"nodeSelector": {"nfs": "yes"}}})))?;
        lab.apply(object("Dataset", "link", json!({"mounts": [{"mountPoint": "dataset://process-engines/pics"}]})))?;
        lab.create(process("own", json!({})))?;
        lab.create(process("linked", json!({"dataset": {"name": "link", "mountPath": "/data"}})))?;
        let pod = |job: &str| Ok::<_, anyhow::Error>(lab.until(job, |_| true)?["spec"]["template"]["spec"].take());
        assert_eq!(pod("job/own-processor-job")?["nodeSelector"]["nfs"], "yes");
        assert_eq!(pod("job/linked-processor-job")?["volumes"][1]["persistentVolumeClaim"]["claimName"], "link");

        let forever =
            json!({"job": {"podSpec": {"containers": [{"name": "a", "image": "a"}], "restartPolicy": "Always"}}});
        let elsewhere = json!({"dataset": {"name": "pics", "namespace": "b", "mountPath": ""}});
        for (name, more, reason) in [
            ("empty", json!({"processor": {"job": {}}}), "ProcessorNotSpecified"),
            ("far", elsewhere, "TargetDatasetNamespaceNotSame"),
            ("unscheduled", json!({"policy": "Cron"}), "ScheduleNotSpecified"),
            ("event", json!({"policy": "OnEvent"}), "DataOperationNotSupport"),
            ("forever", json!({"processor": forever}), "Rejected"),
        ] {
            lab.create(process(name, more))?;
            failure(lab, &format!("dataprocess/{name}"), reason)?;
        }
        assert_eq!(lab.names("jobs,cronjobs")?.len(), 2);
        Ok(())
    })
}

#[test]
fn a_broken_flow_is_reported_and_goes_on_once_it_is_mended() -> Result<()> {
    in_lab("process-flow", |lab| {
        lab.node("flow-a", json!({"kubernetes.io/hostname": "flow-a"}))?;
        lab.bound("pics")?;
        lab.create(process("orphan", after("DataMigrate", "never")))?;
        lab.unready("dataprocess/orphan", "DataMigrate process-flow/never, which does not exist")?;

        let near = json!({"kind": "DataProcess", "name": "first", "affinityStrategy": {"policy": "Require"}});
        lab.create(object("DataLoad", "warm", json!({"dataset": {"name": "pics"}, "runAfter": near})))?;
        lab.create(process("near", json!({"runAfter": near})))?;
        lab.create(process("first", after("DataLoad", "warm")))?;
        let cycle = failure(lab, "dataload/warm", "DependencyCycle")?;
        assert!(cycle.contains("after DataProcess process-flow/first, after DataLoad process-flow/warm"), "{cycle}");
        failure(lab, "dataprocess/first", "DependencyCycle")?;
        failure(lab, "dataprocess/near", "PredecessorFailed")?;

        lab.patch("dataprocess/first", json!({"spec": {"runAfter": null}}))?;
        lab.unready("dataload/warm", "waits for DataProcess process-flow/first")?;
        finish(lab, "first", "flow-a", 1, "")?;
        failure(lab, "dataload/warm", "PredecessorFailed")?;
        let tree = cli(lab, &["status", "pics"])?;
        let lines = ["✗ DataProcess first", "─ ✗ DataLoad warm", "ended with code 1"];
        assert!(lines.iter().all(|line| tree.contains(line)), "{tree}");
        let status: Value = serde_json::from_str(&cli(lab, &["status", "pics", "-o=json"])?)?;
        let operations = status["datasets"][0]["operations"].as_array().unwrap();
        let warm = operations.iter().find(|operation| operation["name"] == "warm").unwrap();
        assert_eq!([&warm["runAfter"], &warm["reason"]], ["DataProcess process-flow/first", "PredecessorFailed"]);

        lab.delete("dataprocess/first")?;
        eventually_eq("its pod to go", false, || lab.exists("pod/first-processor-job-0"))?;
        lab.create(process("first", json!({})))?;
        lab.until("dataprocess/first", |first| first["status"]["phase"] == "Executing")?;
        finish(lab, "first", "flow-a", 0, "")?;
        for job in ["job/warm-loader-job", "job/near-processor-job"] {
            let affinity = lab.until(job, |_| true)?["spec"]["template"]["spec"]["affinity"]["nodeAffinity"].take();
            let on_node = json!([{"key": "kubernetes.io/hostname", "operator": "In", "values": ["flow-a"]}]);
            assert_eq!(affinity[REQUIRED]["nodeSelectorTerms"][0]["matchExpressions"], on_node);
        }
        assert!(failure(lab, "dataprocess/orphan", "PredecessorNotFound")?.contains("does not exist or has expired"));
        Ok(())
    })
}

#[test]
fn the_operator_starts_without_the_newer_crds_and_serves_them_once_they_come() -> Result<()> {
    let Some(plane) = or_skip(world::plane())? else { return Ok(()) };
    for kind in ["datasets", "dataloads", "thinruntimes", "thinruntimeprofiles"] {
        plane.kubectl().run(&["create", "-f", &format!("{DEPLOY}/crds/{kind}.data.fluid.io.yaml")])?;
    }
    plane.await_crds()?;
    let operator = plane.spawn("operator", forebay().args(["run", "--engines=thin", "--metrics-addr=0"]))?;
    let lab = Lab::new(&plane, "lab")?;
    lab.pair("pics", bucket(), lab.profile(json!({}))?)?;
    lab.ready("dataset/pics")?;
    assert!(operator.log()?.contains("the CRD dataprocesses.data.fluid.io is not installed"));
    assert!(cli(&lab, &["status", "pics"])?.contains("pics"));

    // Client-side, which fails for a CRD that is too large for its annotation.
    plane.kubectl().run(&["apply", "-f", &format!("{DEPLOY}/crds/dataprocesses.data.fluid.io.yaml")])?;
    eventually("the kind", || lab.create(process("late", json!({}))))?;
    lab.until("job/late-processor-job", |_| true).map(drop)
}
