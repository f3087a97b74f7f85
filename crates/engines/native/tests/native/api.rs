//! The native engine: the check of its sources, its live Secrets, and edits of `profileName`.

mod conformance;
mod rollout;

use anyhow::{Result, ensure};
use forebay_testkit::world::pods::{await_no_pods, pending, set_status};
use forebay_testkit::world::{self, Lab, bucket, condition, forebay, in_lab, object, rclone, with};
use forebay_testkit::{StandInChecks, eventually, eventually_eq, or_skip};
use serde_json::{Value, json};

const DATASET: &str = "dataset/pics";
const FUSE: &str = "daemonset/pics-fuse";
const COPY: &str = "secret/pics-forebay-credentials";

fn native() -> Value {
    json!({"profileName": "native"})
}

fn with_credentials(secret: &str) -> Value {
    let key = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}});
    with(bucket(), json!({"sharedEncryptOptions": [key("access-key"), key("secret-key")]}))
}

fn set_credentials(lab: &Lab, secret: &str, value: &str) -> Result<()> {
    let data = json!({"access-key": value, "secret-key": value, "unused": "CANARY"});
    lab.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": data}))
}

fn finish_check(lab: &Lab, verdict: Value) -> Result<()> {
    set_status(lab, &pending(lab, "check")?, StandInChecks::ended(&verdict.to_string()))
}

fn start_fuse_pod(lab: &Lab, node: &str) -> Result<()> {
    let set = lab.get(&[FUSE])?;
    let running = json!({"name": "thin-fuse", "state": {"running": {}}});
    lab.pod_of(FUSE, "fuse", node, json!({"phase": "Running", "containerStatuses": [running]}))?;
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "pics-fuse", "uid": set["metadata"]["uid"]});
    lab.patch("pod/fuse", json!({"metadata": {"ownerReferences": [owner]}}))
}

#[test]
fn a_dataset_binds_once_its_source_has_passed_and_keeps_its_volume_after_that() -> Result<()> {
    in_lab("checked", |lab| {
        set_credentials(lab, "keys", "one")?;
        lab.run(&["create", "serviceaccount", "reader"])?;
        lab.pair("pics", with_credentials("keys"), with(native(), json!({"serviceAccountName": "reader"})))?;
        let dataset = lab.unready(DATASET, "is checking the sources")?;
        assert_eq!([&dataset["status"]["phase"], &dataset["status"]["fileNum"]], ["NotBound", "[Calculating]"]);
        let first = pending(lab, "check")?;
        assert_eq!(first["spec"]["serviceAccountName"], "reader");

        let no_node = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        set_status(lab, &first, json!({"conditions": [no_node]}))?;
        eventually_eq("a pod for tainted nodes", json!({"operator": "Exists"}), || {
            Ok(pending(lab, "check")?["spec"]["tolerations"][0].take())
        })?;
        finish_check(lab, json!({"failures": [{"mount": 0, "message": "NoSuchBucket"}]}))?;
        let dataset = lab.unready(DATASET, "NoSuchBucket (spec.mounts[0], s3://example-bucket/train)")?;
        assert_eq!(
            (&condition(&dataset, "Ready")["reason"], lab.exists("pvc/pics")?),
            (&json!("SourceUnreadable"), false)
        );

        // It is tried again with no edit.
        finish_check(lab, json!({"files": 9, "bytes": 1024, "hidden": {"count": 1, "examples": ["x//y"]}}))?;
        let dataset = lab.ready(DATASET)?;
        assert_eq!([&dataset["status"]["fileNum"], &dataset["status"]["ufsTotal"]], [">=9", ">=1.00KiB"]);
        assert!(condition(&dataset, "KeysHidden")["message"].as_str().unwrap().contains("x//y"));
        await_no_pods(lab)?;

        set_credentials(lab, "keys", "two")?;
        pending(lab, "check")?;
        assert_eq!(lab.get(&[DATASET])?["status"], dataset["status"]);
        finish_check(lab, json!({"failures": [{"mount": 0, "message": "AccessDenied"}]}))?;
        assert_eq!(lab.unready(DATASET, "AccessDenied")?["status"]["phase"], "Failed");
        assert!(lab.get(&["pvc/pics"])?["metadata"]["deletionTimestamp"].is_null());

        lab.patch(
            DATASET,
            json!({"spec": {"mounts": [{"name": "train", "mountPoint": "s3://example-bucket/trian"}]}}),
        )?;
        lab.unready(DATASET, "is checking the sources")?;
        finish_check(lab, json!({"empty": [0], "isComplete": true}))?;
        let dataset = lab.ready(DATASET)?;
        assert!(condition(&dataset, "SourceEmpty")["message"].as_str().unwrap().contains("s3://example-bucket/trian"));
        assert!(condition(&dataset, "KeysHidden").is_null());
        assert!(!lab.run(&["events", "--types=Warning"])?.contains("checking"));

        lab.delete(DATASET)?;
        await_no_pods(lab)
    })
}

#[test]
fn another_secret_is_copied_only_while_a_pod_lacks_it() -> Result<()> {
    in_lab("native-secrets", |lab| {
        set_credentials(lab, "old", "one")?;
        set_credentials(lab, "new", "two")?;
        lab.pair("pics", with_credentials("old"), native())?;
        lab.ready(DATASET)?;
        let revision = || {
            Ok::<_, anyhow::Error>(
                lab.get(&[FUSE])?["spec"]["template"]["metadata"]["annotations"]["forebay.io/fuse-revision"].take(),
            )
        };
        let before = revision()?;
        start_fuse_pod(lab, "native-secrets")?;
        let await_refresh = |last: &Value| {
            let pod = lab.until("pod/fuse", |pod| pod["metadata"]["annotations"]["forebay.io/files"] != *last)?;
            anyhow::Ok(pod["metadata"]["annotations"]["forebay.io/files"].clone())
        };
        set_credentials(lab, "old", "three")?;
        let mark = await_refresh(&Value::Null)?;
        assert!(!lab.exists(COPY)?);

        lab.patch(DATASET, json!({"spec": with_credentials("new")}))?;
        let mark = await_refresh(&mark)?;
        let config = lab.get(&["configmap/pics-native-conf"])?["data"]["config.json"].take();
        let copy = lab.get(&[COPY])?["data"].take();
        assert_eq!(copy.as_object().unwrap().values().collect::<Vec<_>>(), ["dHdv"; 2]);
        assert!(copy.as_object().unwrap().keys().all(|file| config.as_str().unwrap().contains(file)));
        set_credentials(lab, "new", "four")?;
        await_refresh(&mark)?;
        assert_eq!(lab.get(&[COPY])?["data"].as_object().unwrap().values().collect::<Vec<_>>(), ["Zm91cg=="; 2]);
        assert!(condition(&lab.ready(DATASET)?, "FusesOutdated").is_null());
        assert_eq!(revision()?, before);
        lab.settle(1)?;
        assert_eq!(lab.writes()?.iter().filter(|request| request.resource == "secrets").count(), 2);

        lab.remove_pod("fuse")?;
        eventually_eq("the copy to go", false, || lab.exists(COPY))
    })
}

#[test]
fn the_operator_can_write_no_other_secret() -> Result<()> {
    in_lab("native-rights", |lab| {
        set_credentials(lab, "users", "one")?;
        let as_operator = "--as=system:serviceaccount:forebay-system:forebay-operator";
        for words in ["create secret generic token", "label secret users a=b", "delete secret users"] {
            eventually("the policy", || {
                let args: Vec<&str> = words.split(' ').chain([as_operator, "--dry-run=server"]).collect();
                let refusal = lab.run(&args).err().map(|error| format!("{error:#}")).unwrap_or_default();
                ensure!(refusal.contains("may write only Secrets of the type"), "{words}: {refusal}");
                Ok(())
            })?;
        }
        lab.run(&["create", "secret", "generic", "own", "--type=forebay.io/credentials", as_operator])?;
        lab.run(&["delete", "secret", "own", as_operator]).map(drop)
    })
}

#[test]
fn an_edit_between_its_two_names_keeps_the_volume_and_the_cache() -> Result<()> {
    in_lab("native-switch", |lab| {
        lab.node("native-switch", json!({"forebay.io/f-native-switch-pics": "true"}))?;
        lab.pair("pics", bucket(), rclone())?;
        lab.ready(DATASET)?;
        let volume = lab.get(&["pv/native-switch-pics"])?["metadata"]["uid"].take();
        lab.patch("thinruntime/pics", json!({"spec": native()}))?;
        lab.ready("thinruntime/pics")?;
        assert_eq!(lab.get(&["pv/native-switch-pics"])?["metadata"]["uid"], volume);
        assert!(lab.writes()?.iter().all(|request| !request.name.contains("sweep")));
        Ok(())
    })
}

#[test]
fn a_reference_and_a_load_use_the_native_cache() -> Result<()> {
    in_lab("native-shared", |lab| {
        lab.pair("pics", bucket(), native())?;
        lab.pair(
            "view",
            json!({"mounts": [{"name": "view", "mountPoint": "dataset://native-shared/pics"}]}),
            native(),
        )?;
        assert_eq!(lab.ready("dataset/view")?["status"]["fileNum"], "3");
        assert_eq!(lab.names("daemonsets")?, ["daemonset.apps/pics-fuse"]);

        lab.apply(object("DataLoad", "warm", json!({"dataset": {"name": "pics"}, "loadMetadata": true})))?;
        let plan = lab.until("configmap/warm-loader-data-load-script", |_| true)?["data"].to_string();
        assert!(plan.contains(r#"refresh\":true"#), "{plan}");
        Ok(())
    })
}

/// A profile's name and a tenant policy hold for a whole cluster, so this has one of its own.
#[test]
fn tenants_may_use_it_and_a_users_profile_of_its_name_wins() -> Result<()> {
    let Some(plane) = or_skip(world::plane())? else { return Ok(()) };
    world::install_crds(&plane)?;
    let policy = with(world::chart_policy()?, json!({"trustedNamespaces": ["platform"], "secrets": ["s3-*"]}));
    let _operator =
        plane.spawn("operator", forebay().args(["run", "--metrics-addr=0", "--tenant-policy", &policy.to_string()]))?;
    let _checks = world::pass_checks(&plane)?;
    let lab = Lab::new(&plane, "lab")?;
    let platform = Lab::new(&plane, "platform")?;
    for secret in ["s3-keys", "private", "pics-forebay-credentials"] {
        set_credentials(&lab, secret, "one")?;
    }
    lab.pair("pics", with_credentials("s3-keys"), native())?;
    lab.ready(DATASET)?;
    for secret in ["private", "pics-forebay-credentials"] {
        lab.patch(DATASET, json!({"spec": with_credentials(secret)}))?;
        lab.unready(DATASET, &format!("Secret {secret} is not allowed"))?;
    }

    platform.apply(object(
        "ThinRuntimeProfile",
        "native",
        json!({"fileSystemType": "nfs", "fuse": {"image": "nfs:1"}}),
    ))?;
    platform.ready("thinruntimeprofile/native")?;
    platform.pair("pics", bucket(), native())?;
    platform.ready(DATASET)?;
    assert_eq!(platform.get(&[FUSE])?["spec"]["template"]["spec"]["containers"][0]["image"], "nfs:1");
    Ok(())
}
