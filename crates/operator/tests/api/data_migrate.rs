//! DataMigrate: its objects, what it refuses, and who may create one.

use anyhow::Result;
use forebay_testkit::eventually;
use forebay_testkit::world::credentials::{from_secret, set_secret, with_credentials};
use forebay_testkit::world::sharing::{grant, reference};
use forebay_testkit::world::{Lab, condition, in_lab, juicefs, object, rclone, with};
use serde_json::{Value, json};

use crate::host_access::refused;

fn writable(spec: Value) -> Value {
    with(spec, json!({"accessModes": ["ReadWriteMany"]}))
}

fn dataset(name: &str, path: &str) -> Value {
    json!({"dataset": {"name": name, "path": path}})
}

fn pvc() -> Value {
    json!({"externalStorage": {"uri": "pvc://disk/a"}})
}

fn migration(name: &str, from: Value, to: Value, rest: Value) -> Value {
    object("DataMigrate", name, with(json!({"from": from, "to": to}), rest))
}

/// A writable native Dataset `pics`, with credentials, at `/train`.
fn bind(lab: &Lab) -> Result<()> {
    set_secret(lab, "CANARY-secret")?;
    lab.pair("pics", writable(with_credentials(["access-key", "secret-key"])), json!({"profileName": "native"}))?;
    lab.ready("dataset/pics").map(drop)
}

/// The pod spec and the plan.
fn started(lab: &Lab, name: &str, from: Value, to: Value, rest: Value) -> Result<(Value, Value)> {
    lab.create(migration(name, from, to, rest))?;
    let mut template = lab.until(&format!("job/{name}-migrate-migrate"), |_| true)?["spec"]["template"].take();
    let plan = serde_json::from_str(template["metadata"]["annotations"]["forebay.io/copy-plan"].as_str().unwrap())?;
    Ok((template["spec"].take(), plan))
}

fn fails(lab: &Lab, name: &str, to: Value, reason: &str, text: &str) -> Result<()> {
    lab.create(migration(name, pvc(), to, json!({})))?;
    let failed = lab.unready(&format!("datamigrate/{name}"), text)?;
    assert_eq!(condition(&failed, "Failed")["reason"], reason);
    assert!(!lab.exists(&format!("job/{name}-migrate-migrate"))?);
    Ok(())
}

#[test]
fn every_field_reaches_the_job_and_no_credential_does() -> Result<()> {
    in_lab("migrate-fields", |lab| {
        bind(lab)?;
        let secrets = [from_secret("access-key", "id"), from_secret("secret-key", "secret")];
        let bucket = json!({"externalStorage": {"uri": "s3://other/a b", "encryptOptions": secrets}});
        let placing = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}], "schedulerName": "other"});
        let rest = json!({"parallelism": 3, "image": "juicefs", "imagePullPolicy": "Always", "nodeSelector": {"a": "b"},
            "options": {"timeout": "2m", "region": "r", "perms": "", "delete-dst": ""},
            "resources": {"limits": {"memory": "1Gi"}}});
        let (pod, plan) = started(lab, "in", bucket, dataset("pics", "/train/x"), with(placing.clone(), rest))?;
        let [from, to] = ["from", "to"].map(|side| &plan[side]["store"]);
        assert_eq!(
            [&from["mount"]["mountPoint"], &from["path"], &from["mount"]["options"]["region"]],
            ["s3://other", "a b", "r"]
        );
        assert_eq!([&to["mount"]["mountPoint"], &to["path"]], ["s3://example-bucket/train", "x"]);
        assert_eq!(plan["options"]["deletes"], true);
        let container = &pod["containers"][0];
        assert_eq!([&pod["tolerations"], &pod["schedulerName"]], [&placing["tolerations"], &placing["schedulerName"]]);
        assert_eq!(
            [&pod["nodeSelector"]["a"], &container["imagePullPolicy"], &container["resources"]["limits"]["memory"]],
            ["b", "Always", "1Gi"]
        );
        assert!(container["image"] != "juicefs" && container["securityContext"]["runAsNonRoot"] == true);
        let job = lab.get(&["job/in-migrate-migrate"])?;
        assert_eq!([&job["spec"]["completions"], &job["spec"]["activeDeadlineSeconds"]], [3, 120]);
        let running = lab.until("datamigrate/in", |migration| migration["status"]["phase"] == "Executing")?;
        let ignored = condition(&running, "FieldsIgnored")["message"].to_string();
        assert!(ignored.contains("spec.image") && ignored.contains("spec.options.perms"), "{ignored}");
        assert!(!lab.get(&["datamigrates,jobs,configmaps,events"])?.to_string().contains("CANARY"));

        lab.until("dataset/pics", |dataset| dataset["status"]["phase"] == "DataMigrating")?;
        lab.create(object("Dataset", "alias", reference("migrate-fields/pics")))?;
        lab.ready("dataset/alias")?;
        lab.delete("datamigrate/in")?;
        lab.until("dataset/pics", |dataset| dataset["status"]["phase"] == "Bound")?;

        lab.create(migration(
            "nightly",
            dataset("pics", "/"),
            pvc(),
            json!({"policy": "Cron", "schedule": "0 3 * * *"}),
        ))?;
        let cron = lab.until("cronjob/nightly-migrate-migrate", |_| true)?;
        let volumes = &cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["volumes"];
        assert_eq!(volumes[1]["persistentVolumeClaim"], json!({"claimName": "pics", "readOnly": true}));
        Ok(())
    })
}

#[test]
fn it_writes_only_where_a_pod_could_and_borrows_no_identity() -> Result<()> {
    in_lab("migrate-owner", |lab| {
        bind(lab)?;
        let mut frozen = writable(forebay_testkit::world::bucket());
        lab.pair("on-host", frozen.clone(), rclone())?;
        lab.pair("custom", frozen.clone(), lab.profile(json!({}))?)?;
        frozen["mounts"][0]["readOnly"] = true.into();
        lab.pair("frozen", frozen, json!({"profileName": "native"}))?;
        juicefs::bound(lab, "volume")?;
        fails(lab, "volume", dataset("volume", "/"), "DatasetReadOnly", "is read-only")?;
        fails(lab, "frozen", dataset("frozen", "/train"), "DatasetReadOnly", "no writable mount")?;
        fails(lab, "outside", dataset("pics", "/"), "DatasetReadOnly", "name one within /train")?;
        fails(lab, "custom", dataset("custom", "/train"), "DataOperationNotSupport", "only be a migration's source")?;
        // These Datasets have one bucket.
        let external = |uri: &str| json!({"externalStorage": {"uri": uri}});
        for (name, from, to) in [
            ("two-volumes", dataset("custom", "/"), dataset("on-host", "/train/a")),
            ("volume-and-bucket", external("s3://example-bucket/train/a"), dataset("on-host", "/train")),
            ("bucket-and-volume", external("pvc://pics/train/a"), dataset("pics", "/train")),
        ] {
            lab.create(migration(name, from, to, json!({})))?;
            lab.unready(&format!("datamigrate/{name}"), "one side is inside the other")?;
        }
        let (pod, plan) =
            started(lab, "host", dataset("custom", "/train/a"), dataset("on-host", "/train/ab"), json!({}))?;
        assert_eq!(plan["to"]["directory"], json!({"volume": "/to", "path": "train/ab"}));
        assert!(pod["hostNetwork"].is_null() && !pod.to_string().contains("hostPath"), "{pod}");

        let team = &Lab::new(lab.plane, "migrate-team")?;
        team.create(object("Dataset", "shared", writable(reference("migrate-owner/pics/train"))))?;
        let other = json!({"dataset": {"name": "pics", "namespace": "migrate-owner"}});
        fails(team, "direct", other, "TargetDatasetNamespaceNotSame", "its own namespace")?;
        team.create(migration("out", dataset("shared", ""), pvc(), json!({})))?;
        team.unready("datamigrate/out", "is not shared with")?;
        grant(lab, "shared-with", "migrate-team")?;
        team.until("datamigrate/out", |migration| migration["status"]["phase"] == "Executing")?;
        fails(team, "denied", dataset("shared", ""), "SharingDenied", "forebay.io/writable-by")?;
        grant(lab, "writable-by", "migrate-team")?;
        team.until("pv/migrate-team-shared", |pv| pv["metadata"]["labels"]["forebay.io/write-grant"] == "granted")?;
        let (pod, plan) = started(team, "granted", pvc(), dataset("shared", "/x"), json!({}))?;
        assert!(plan["to"]["directory"]["path"] == "x" && !pod.to_string().contains("secretName"), "{pod}");
        grant(lab, "shared-with", "nobody")?;
        team.unready("datamigrate/out", "was stopped").map(drop)
    })
}

#[test]
fn its_author_needs_each_secret_that_it_names_or_borrows() -> Result<()> {
    in_lab("migrate-access", |lab| {
        bind(lab)?;
        lab.run(&["create", "role", "migrations", "--verb=create", "--resource=datamigrates"])?;
        lab.run(&["create", "rolebinding", "migrations", "--role=migrations", "--user=ann"])?;
        let create = |from: &Value, to: &str, rest: Value| {
            let manifest = migration("trial", from.clone(), dataset(to, "/train"), rest).to_string();
            lab.run_with_input(&["create", "--as=ann", "--dry-run=server", "--validate=false", "-f-"], &manifest)
        };
        eventually("the right", || create(&dataset("one", "/"), "other", json!({"image": "ignored"})))?;
        refused(create(&pvc(), "other", json!({})), &["pvc://", "the right to create jobs"])?;
        lab.run(&["create", "role", "jobs", "--verb=create", "--resource=jobs"])?;
        lab.run(&["create", "rolebinding", "jobs", "--role=jobs", "--user=ann"])?;
        eventually("the right to a PVC", || create(&pvc(), "other", json!({})))?;
        let bucket = json!({"externalStorage": {"uri": "s3://b", "encryptOptions": [from_secret("access-key", "id")]}});
        refused(create(&bucket, "other", json!({})), &["may not read Secret keys"])?;
        eventually("the Dataset's policy", || {
            refused(create(&pvc(), "pics", json!({})), &["may not read Secret keys"])
        })?;
        let annotated = json!({"podMetadata": {"annotations": {"a": "b"}}});
        refused(create(&pvc(), "other", annotated), &["spec.podMetadata", "forebay-host-access"])?;

        lab.run(&["create", "role", "keys", "--verb=get", "--resource=secrets", "--resource-name=keys"])?;
        lab.run(&["create", "rolebinding", "keys", "--role=keys", "--user=ann"])?;
        eventually("the right to the Secret", || create(&bucket, "pics", json!({}))).map(drop)
    })
}
