//! DataLoads. There is no Job controller here, so the tests make the pods and end the Jobs.

use std::fs;
use std::process::Command;

use anyhow::Result;
use forebay_testkit::eventually_eq;
use forebay_testkit::world::loads::{a_cron_job_carries_every_field, load};
use forebay_testkit::world::webhook::REQUIRED;
use forebay_testkit::world::{DEPLOY, Lab, bucket, condition, forebay, in_lab, object, rclone, with};
use serde_json::{Value, json};

fn phase(lab: &Lab, name: &str, phase: &str) -> Result<Value> {
    lab.until(&format!("dataload/{name}"), |load| {
        load["status"]["phase"] == phase && load["status"]["observedGeneration"] == load["metadata"]["generation"]
    })
}

fn operations(lab: &Lab, dataset: &str, names: Option<&str>) -> Result<()> {
    lab.until(&format!("dataset/{dataset}"), |object| object["status"]["operationRef"]["DataLoad"].as_str() == names)
        .map(drop)
}

/// The pod `JOB-INDEX`, as the Job controller would make it.
pub fn create_pod(lab: &Lab, job: &str, index: u32, node: Option<&str>) -> Result<()> {
    let live = lab.until(&format!("job/{job}"), |_| true)?;
    let mut pod = with(live["spec"]["template"].clone(), json!({"apiVersion": "v1", "kind": "Pod"}));
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": live["metadata"]["uid"]});
    pod["metadata"]["name"] = format!("{job}-{index}").into();
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] = index.to_string().into();
    pod["spec"]["nodeName"] = json!(node);
    lab.create(pod)
}

/// Runs a Job's one pod on `node`. It has cached `done` of 4 MiB, and fails unless that is all.
fn finish(lab: &Lab, job: &str, node: &str, done: u64) -> Result<()> {
    create_pod(lab, job, 0, Some(node))?;
    let progress = json!({"bytesDone": done << 20, "bytesTotal": 4 << 20, "filesDone": done, "filesTotal": 4});
    let (failure, code, pod_phase) = match done {
        4 => (json!(null), 0, "Succeeded"),
        _ => (json!({"reason": "CacheFull", "message": "no room"}), 3, "Failed"),
    };
    let end = json!({"exitCode": code, "message": json!({"progress": progress, "failure": failure}).to_string()});
    let container = json!({"name": "dataloader", "state": {"terminated": end}});
    lab.set_status(&format!("pod/{job}-0"), json!({"phase": pod_phase, "containerStatuses": [container]}))?;
    end_job(lab, job, done == 4)
}

/// Ends a Job 65 seconds after its creation.
pub fn end_job(lab: &Lab, job: &str, has_succeeded: bool) -> Result<()> {
    let ends = if has_succeeded { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
    let created = lab.get(&[&format!("job/{job}")])?["metadata"]["creationTimestamp"].take();
    let ended =
        (created.as_str().unwrap().parse::<jiff::Timestamp>()? + jiff::SignedDuration::from_secs(65)).to_string();
    let conditions = ends.map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": ended}));
    let status =
        json!({"startTime": created, "completionTime": has_succeeded.then_some(&ended), "conditions": conditions});
    lab.set_status(&format!("job/{job}"), status)
}

#[test]
fn the_example_waits_runs_and_stands_still() -> Result<()> {
    in_lab("load-example", |lab| {
        lab.node("load-a", json!({"kubernetes.io/hostname": "load-a"}))?;
        lab.run(&["apply", "-f", &format!("{DEPLOY}/examples/dataload.yaml")])?;
        let status = lab.unready("dataload/demo", "Dataset load-example/demo does not exist")?["status"].take();
        assert_eq!([&status["phase"], &status["duration"]], ["Pending", "Unfinished"]);

        let dataset = lab.bound("demo")?;
        let running = phase(lab, "demo", "Executing")?;
        assert_eq!(running["metadata"]["ownerReferences"][0]["uid"], dataset["metadata"]["uid"]);
        operations(lab, "demo", Some("demo"))?;
        let selector = "--selector=release=demo-loader,role=dataload-job,app=thin,targetDataset=demo";
        let found = lab.run(&["get", "configmaps,jobs", "-o=name", selector])?;
        assert_eq!(found, "configmap/demo-loader-data-load-script\njob.batch/demo-loader-job\n");
        let waiting = lab.unready("dataload/demo-nightly", "waits for DataLoad load-example/demo")?;
        assert_eq!(waiting["status"]["waitingFor"]["operationComplete"], true);

        finish(lab, "demo-loader-job", "load-a", 4)?;
        let status = lab.ready("dataload/demo")?["status"].take();
        assert_eq!(
            [&status["phase"], &status["conditions"][0]["type"], &status["duration"]],
            ["Complete", "Complete", "1m5s"]
        );
        assert_eq!(status["conditions"][0]["message"], "Loaded 4.00MiB of 4.00MiB (4 of 4 files) on load-a.");
        operations(lab, "demo", None)?;

        let cron = lab.until("cronjob/demo-nightly-loader-job", |_| true)?;
        let affinity = &cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
        assert_eq!(affinity[REQUIRED]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"], json!(["load-a"]));
        lab.unready("dataload/demo-nightly", "waits for its schedule")?;
        for (job, done, end) in [("now", 1, "Failed"), ("now", 4, "Complete")] {
            lab.run(&["delete", "job/now", "pod/now-0", "--ignore-not-found"])?;
            lab.run(&["create", "job", job, "--from=cronjob/demo-nightly-loader-job"])?;
            operations(lab, "demo", Some("demo-nightly"))?;
            finish(lab, job, "load-a", done)?;
            assert_eq!(phase(lab, "demo-nightly", end)?["status"]["job"], job);
            operations(lab, "demo", None)?;
        }
        lab.set_status("cronjob/demo-nightly-loader-job", json!({"lastScheduleTime": "2030-01-01T03:00:00Z"}))?;
        lab.until("dataload/demo-nightly", |load| load["status"]["lastScheduleTime"] == "2030-01-01T03:00:00Z")?;
        let events =
            |reason: &str| lab.run(&["get", "events", "-o=name", &format!("--field-selector=reason={reason}")]);
        assert_eq!(
            [events("DataOperationSucceed")?, events("DataOperationFailed")?].map(|text| text.lines().count()),
            [2, 1]
        );

        // Neither the loss of a finished Job nor another reconcile runs anything again.
        lab.settle(0)?;
        let writes = lab.writes()?.len();
        lab.delete("job/demo-loader-job")?;
        lab.run(&["annotate", "dataloads", "--all", "nudge=1"])?;
        lab.settle(1)?;
        assert_eq!(lab.writes()?.len(), writes);

        lab.patch("dataload/demo", json!({"spec": {"ttlSecondsAfterFinished": 0}}))?;
        eventually_eq("the TTL", false, || lab.exists("dataload/demo"))?;
        lab.patch("dataload/demo-nightly", json!({"spec": {"ttlSecondsAfterFinished": 0}}))?;
        let nightly = lab.ready("dataload/demo-nightly")?;
        assert!(condition(&nightly, "FieldsIgnored")["message"].as_str().unwrap().contains("ttlSecondsAfterFinished"));
        assert_eq!(lab.get(&["cronjob/demo-nightly-loader-job"])?["spec"], cron["spec"]);
        Ok(())
    })
}

#[test]
fn what_cannot_load_says_so_at_once() -> Result<()> {
    in_lab("load-refused", |lab| {
        lab.bound("pics")?;
        lab.pair("nfs", bucket(), lab.profile(json!({}))?)?;
        let level = json!({"mediumtype": "SSD", "volumeType": "emptyDir", "quota": "1Gi"});
        let fleeting = json!({"fuse": {"cleanPolicy": "OnDemand"}, "tieredstore": {"levels": [level]}});
        lab.pair("fleeting", bucket(), with(rclone(), fleeting))?;
        lab.apply(object("Dataset", "link", json!({"mounts": [{"mountPoint": "dataset://shared/pics/train"}]})))?;
        for (kind, name, runtime) in
            [("AlluxioRuntime", "one", json!({"replicas": 1})), ("JindoRuntime", "none", json!({}))]
        {
            lab.apply(object("Dataset", name, bucket()))?;
            lab.apply(object(kind, name, runtime))?;
        }
        let of = |dataset: &str| json!({"dataset": {"name": dataset}});
        let after = |kind: &str, name: &str| json!({"runAfter": {"kind": kind, "name": name}});
        let cases = [
            ("event", json!({"policy": "OnEvent"}), "DataOperationNotSupport", "spec.policy: OnEvent has no source"),
            ("profile", of("nfs"), "DataOperationNotSupport", "use the built-in native profile"),
            ("fleeting", of("fleeting"), "DataOperationNotSupport", "the cache would go with the FUSE pod"),
            (
                "link",
                of("link"),
                "DataOperationNotSupport",
                "load /train of Dataset pics with a DataLoad in namespace shared",
            ),
            ("none", of("none"), "DataOperationNotSupport", "has no workers"),
            (
                "copies",
                with(of("one"), json!({"target": [{"path": "/", "replicas": 2}]})),
                "InvalidSpec",
                "the runtime has 1",
            ),
            (
                "glob",
                with(of("one"), json!({"target": [{"path": "/a*"}]})),
                "InvalidSpec",
                "spec.target[0].path: Alluxio",
            ),
            (
                "far",
                json!({"dataset": {"name": "pics", "namespace": "b"}}),
                "TargetDatasetNamespaceNotSame",
                "create it in b",
            ),
            ("escape", json!({"target": [{"path": "/a"}, {"path": "/../b"}]}), "InvalidSpec", "spec.target[1].path"),
            ("threads", json!({"options": {"threadNum": "many"}}), "InvalidSpec", "spec.options.threadNum"),
            ("schedule", json!({"policy": "Cron", "schedule": "nightly"}), "Rejected", "spec.schedule"),
            ("label", json!({"nodeSelector": {"a b": "c"}}), "Rejected", "nodeSelector"),
            ("circle", after("DataLoad", "circle"), "DependencyCycle", "which is a cycle"),
            ("next", after("DataLoad", "event"), "PredecessorFailed", "DataLoad load-refused/event, which failed"),
        ];
        for (spec, text) in [
            (json!({"dataset": null}), "name the Dataset to load"),
            (json!({"policy": "Cron"}), "a Cron load needs one"),
            (json!({"target": [{"path": "/", "replicas": -1}]}), "spec.target[0].replicas"),
            (json!({"target": vec![json!({"path": "/"}); 1001]}), "at most 1000 items"),
        ] {
            let refusal = format!("{:#}", lab.create(load("refused", spec)).unwrap_err());
            assert!(refusal.contains(text), "{refusal}");
        }
        let items: Vec<Value> = cases.iter().map(|(name, spec, ..)| load(name, spec.clone())).collect();
        lab.apply(json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        for (name, _, reason, text) in cases {
            let failed = lab.unready(&format!("dataload/{name}"), text)?;
            assert_eq!(
                [&failed["status"]["phase"], &condition(&failed, "Failed")["reason"]],
                ["Failed", reason],
                "{name}"
            );
        }
        assert_eq!(lab.names("jobs,cronjobs")?, [""; 0]);

        lab.patch("dataload/escape", json!({"spec": {"target": null, "options": {"accessKeySecret": "CANARY"}}}))?;
        let mended = phase(lab, "escape", "Executing")?;
        assert!(condition(&mended, "Failed").is_null());
        assert_eq!(
            condition(&mended, "FieldsIgnored")["message"],
            "These settings have no effect: spec.options.accessKeySecret."
        );
        assert!(!lab.get(&["jobs,configmaps,events"])?.to_string().contains("CANARY"));
        Ok(())
    })
}

#[test]
fn replicas_get_nodes_of_their_own_and_no_load_holds_up_a_deletion() -> Result<()> {
    in_lab("load-spread", |lab| {
        lab.bound("pics")?;
        lab.apply(load("two", json!({"target": [{"path": "/", "replicas": 2}]})))?;
        (0..2).try_for_each(|index| create_pod(lab, "two-loader-job", index, None))?;
        let is_free = |pod: &Value| pod["spec"]["schedulingGates"].is_null();
        lab.until("pod/two-loader-job-0", is_free)?;
        lab.settle(0)?;
        assert!(!is_free(&lab.get(&["pod/two-loader-job-1"])?));
        let target = json!({"kind": "Node", "name": "load-b"});
        lab.create(
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "two-loader-job-0"}, "target": target}),
        )?;
        let terms = lab.until("pod/two-loader-job-1", is_free)?["spec"]["affinity"]["nodeAffinity"][REQUIRED].take();
        let elsewhere = json!({"key": "metadata.name", "operator": "NotIn", "values": ["load-b"]});
        assert_eq!(terms["nodeSelectorTerms"], json!([{"matchFields": [elsewhere]}]));

        // A successor sees the end of a load that goes at once.
        lab.apply(load("brief", json!({"ttlSecondsAfterFinished": 0})))?;
        lab.apply(load("next", json!({"runAfter": {"kind": "DataLoad", "name": "brief"}})))?;
        operations(lab, "pics", Some("brief,two"))?;
        finish(lab, "brief-loader-job", "load-b", 4)?;
        operations(lab, "pics", Some("next,two"))?;
        lab.run(&["delete", "dataload/next"])?;
        operations(lab, "pics", Some("two"))?;

        lab.apply(load("nightly", json!({"policy": "Cron", "schedule": "@daily"})))?;
        lab.until("cronjob/nightly-loader-job", |_| true)?;
        lab.run(&["create", "job", "run-1", "--from=cronjob/nightly-loader-job"])?;
        create_pod(lab, "run-1", 0, None)?;
        lab.run(&["delete", "thinruntime/pics", "--wait=false"])?;
        lab.unready("dataload/two", "The load was stopped: ThinRuntime load-spread/pics is being deleted")?;
        // A kubelet would do this.
        lab.until("pod/two-loader-job-0", |pod| pod["metadata"]["deletionTimestamp"].is_string())?;
        lab.remove_pod("two-loader-job-0")?;
        eventually_eq("the runtime to go", false, || lab.exists("thinruntime/pics"))?;
        assert_eq!(lab.names("jobs,cronjobs")?, [""; 0]);
        phase(lab, "nightly", "Pending")?;
        lab.delete("dataset/pics")?;
        eventually_eq("the loads to go", 0, || Ok(lab.names("dataloads")?.len()))
    })
}

#[test]
fn the_command_follows_a_load_to_its_end() -> Result<()> {
    in_lab("load-command", |lab| {
        let run = |args: &[&str]| -> Result<(Option<i32>, String)> {
            let mut command = forebay();
            command.env("KUBECONFIG", lab.plane.admin_kubeconfig()).args(["load", "-n", &lab.name]);
            let output = command.args(args).output()?;
            Ok((output.status.code(), String::from_utf8([output.stderr, output.stdout].concat())?))
        };
        let says = |(code, printed): (Option<i32>, String), expected: i32, text: &str| {
            assert!(code == Some(expected) && printed.contains(text), "{code:?} {printed}");
        };
        says(run(&["pics"])?, 1, "there is no Dataset pics in namespace load-command");
        says(run(&["pics", "../up"])?, 2, "has '..'");
        lab.bound("pics")?;
        for (done, code, text) in
            [(4, 0, "(4 of 4 files) on load-c. Took 1m5s."), (1, 1, "no room. Cached: 1.00MiB of 4.00MiB")]
        {
            let ended = std::thread::scope(|scope| {
                let command = scope.spawn(|| run(&["pics", "train", "--tolerate=gpu"]));
                let dataset =
                    lab.until("dataset/pics", |dataset| dataset["status"]["operationRef"]["DataLoad"].is_string())?;
                let name = dataset["status"]["operationRef"]["DataLoad"].as_str().unwrap();
                let spec = lab.get(&["dataload", name])?["spec"].take();
                assert_eq!([&spec["target"][0]["path"], &spec["tolerations"][0]["key"]], ["/train", "gpu"]);
                finish(lab, &format!("{name}-loader-job"), "load-c", done)?;
                command.join().unwrap()
            })?;
            says(ended, code, text);
            operations(lab, "pics", None)?;
        }
        says(run(&["pics", "--timeout=100ms"])?, 1, "goes on; to stop it: kubectl delete dataload pics-load-");
        says(run(&["pics", "--no-wait"])?, 0, "dataload/pics-load-");
        Ok(())
    })
}

#[test]
fn the_loaders_copy_needs_nothing_of_the_image_that_it_runs_in() -> Result<()> {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("loader-{}", std::process::id()));
    fs::create_dir_all(&folder)?;
    assert!(forebay().args(["loader", "copy"]).arg(&folder).status()?.success());
    let words = forebay_loader::portable::command(folder.to_str().unwrap());
    let version = Command::new(&words[0]).args(&words[1..]).arg("--version").output()?;
    let libraries = Command::new(&words[0]).arg("--list").args(&words[1..]).output()?;
    fs::remove_dir_all(&folder)?;
    assert!(version.stdout.starts_with(b"forebay "), "{version:?}");
    let libraries = String::from_utf8(libraries.stdout)?;
    let found: Vec<&str> = libraries.lines().filter_map(|line| line.split("=> ").nth(1)).collect();
    assert!(
        !found.is_empty() && found.iter().all(|library| library.starts_with(folder.to_str().unwrap())),
        "{libraries}"
    );
    Ok(())
}

#[test]
fn a_cron_load_of_the_built_in_engine_carries_every_field() -> Result<()> {
    in_lab("load-cron", |lab| {
        lab.bound("pics")?;
        assert_eq!(a_cron_job_carries_every_field(lab, "thin")?["targets"][0]["path"], "/day=2024-01-01 00:00");
        Ok(())
    })
}

#[test]
fn all_nodes_are_those_where_a_fuse_pod_can_run_and_a_run_keeps_them() -> Result<()> {
    in_lab("load-all", |lab| {
        let add_node = |name: &str, pool: &str, ready: &str| {
            lab.node(name, json!({"kubernetes.io/hostname": name, "load-all": pool}))?;
            let drivers = r#"csi.volume.kubernetes.io/nodeid={"fuse.csi.fluid.io": "id"}"#;
            lab.run(&["annotate", "node", name, drivers])?;
            let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}).to_string();
            lab.run(&["patch", "node", name, "--subresource=status", "-p", &status])
        };
        for (name, pool, ready) in
            [("all-a", "gpu", "True"), ("all-b", "gpu", "True"), ("all-c", "gpu", "False"), ("all-d", "cpu", "True")]
        {
            add_node(name, pool, ready)?;
        }
        lab.pair("pics", bucket(), with(rclone(), json!({"fuse": {"nodeSelector": {"load-all": "gpu"}}})))?;
        let all = json!({"options": {"allNodes": "true"}});
        lab.create(load("all", all.clone()))?;
        let running = phase(lab, "all", "Executing")?;
        assert_eq!(condition(&running, "NodesLeftOut")["message"], "These nodes get no copy: all-c is not ready.");
        assert!(condition(&running, "FieldsIgnored").is_null());
        let job = lab.get(&["job/all-loader-job"])?;
        let pod = &job["spec"]["template"]["spec"];
        let hosts = &pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"];
        assert_eq!((&job["spec"]["completions"], hosts), (&json!(2), &json!(["all-a", "all-b"])));
        assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));

        add_node("all-e", "gpu", "True")?;
        lab.create(load("nightly", with(all.clone(), json!({"policy": "Cron", "schedule": "@daily"}))))?;
        lab.until("cronjob/nightly-loader-job", |cron_job| {
            cron_job["spec"]["jobTemplate"]["spec"]["completions"] == 3
        })?;
        create_pod(lab, "all-loader-job", 0, None)?;
        lab.until("pod/all-loader-job-0", |pod| pod["spec"]["schedulingGates"].is_null())?;
        assert_eq!(lab.get(&["job/all-loader-job"])?["metadata"]["uid"], job["metadata"]["uid"]);
        assert!(lab.exists("configmap/all-loader-data-load-script")?);

        lab.create(load("nowhere", with(all, json!({"nodeSelector": {"rack": "none"}}))))?;
        lab.unready("dataload/nowhere", "spec.options.allNodes: no node fits")?;
        lab.create(load("elsewhere", json!({"nodeSelector": {"load-all": "cpu"}})))?;
        lab.unready("dataload/elsewhere", r#"FUSE pods run only where it is "gpu""#).map(drop)
    })
}
