//! `dataset://` references.

use anyhow::Result;
use forebay_testkit::eventually_eq;
use forebay_testkit::world::sharing::{await_references, grant, reader, reference};
use forebay_testkit::world::{Lab, bucket, condition, in_lab, object, rclone, with};
use serde_json::{Value, json};

/// On a node, since Kubernetes protects a PVC only for such pods.
fn start_reader(lab: &Lab, pvc: &str) -> Result<()> {
    lab.until(&format!("pvc/{pvc}"), |pvc| pvc["status"]["phase"] == "Bound")?;
    let mut pod = reader(pvc);
    pod["spec"]["nodeName"] = "somewhere".into();
    lab.create(pod)
}

fn volume(lab: &Lab, name: &str) -> Result<Value> {
    lab.get(&[&format!("pv/{}-{name}", lab.name)])
}

/// To read and to write, as the PV of `view` has them.
fn await_grants(lab: &Lab, expected: &str) -> Result<()> {
    let labels = r"jsonpath={.metadata.labels.forebay\.io/read-grant} {.metadata.labels.forebay\.io/write-grant}";
    eventually_eq("the grants", expected, || lab.run(&["get", &format!("pv/{}-view", lab.name), "-o", labels]))
}

#[test]
fn a_reference_in_a_long_namespace_binds_mirrors_and_holds_its_source() -> Result<()> {
    in_lab("lender", |lab| {
        let far = Lab::new(lab.plane, &"r".repeat(55))?;
        let writable = json!({"accessModes": ["ReadWriteMany"]});
        far.apply(object("Dataset", "view", with(reference("lender/pics/train//a b/"), writable.clone())))?;
        let waiting = far.unready("dataset/view", "Dataset lender/pics does not exist")?;
        assert_eq!((&waiting["status"]["phase"], far.exists("pvc/view")?), (&json!("NotBound"), false));

        lab.pair("pics", with(bucket(), writable), with(rclone(), json!({"fuse": {"nodeSelector": {"disk": "ssd"}}})))?;
        far.unready("dataset/view", "list that in its annotation forebay.io/shared-with")?;
        assert!(!far.exists("pvc/view")?);
        grant(lab, "shared-with", &far.name)?;
        let ignored = condition(&far.ready("dataset/view")?, "FieldsIgnored")["message"].to_string();
        assert!(ignored.contains("forebay.io/writable-by"), "{ignored}");
        await_grants(&far, "granted denied")?;
        grant(lab, "writable-by", &far.name)?;
        await_grants(&far, "granted granted")?;
        let dataset = far.until("dataset/view", |dataset| condition(dataset, "FieldsIgnored").is_null())?;
        let status = &dataset["status"];
        let uid = dataset["metadata"]["uid"].as_str().unwrap();
        let served_by = json!([{"category": "Accelerate", "name": "view", "namespace": far.name, "type": "thin"}]);
        assert_eq!((&status["phase"], &status["runtimes"]), (&json!("Bound"), &served_by));
        assert_eq!(status["mounts"], bucket()["mounts"]);
        let runtime = far.ready("thinruntime/view")?;
        let owner = &runtime["metadata"]["ownerReferences"][0];
        assert_eq!((&runtime["spec"], &owner["uid"], &owner["controller"]), (&json!({}), &json!(uid), &json!(true)));
        assert_eq!(far.names("daemonset,configmap")?, [""; 0]);
        await_references(lab, json!([format!("{}/view", far.name)]))?;

        let original = volume(lab, "pics")?;
        let copy = volume(&far, "view")?;
        let mut expected = original["spec"]["csi"].clone();
        expected["volumeHandle"] = copy["metadata"]["name"].clone();
        expected["volumeAttributes"]["fluid_sub_path"] = "train/a b".into();
        assert_eq!((&copy["spec"]["csi"], &copy["spec"]["accessModes"]), (&expected, &json!(["ReadWriteMany"])));
        assert_eq!(copy["spec"]["nodeAffinity"], original["spec"]["nodeAffinity"]);
        let labels = far.get(&["pvc/view"])?["metadata"]["labels"].take();
        for (key, value) in [
            ("dataset.referring-name", "pics"),
            ("dataset.referring-namespace", "lender"),
            (&format!("s-{uid}"), "true"),
        ] {
            assert_eq!(labels[format!("fluid.io/{key}")], value);
        }

        lab.patch("thinruntime/pics", json!({"spec": {"fuse": {"cleanPolicy": "OnDemand"}}}))?;
        eventually_eq("the policy", "OnDemand", || {
            Ok(volume(&far, "view")?["metadata"]["annotations"]["forebay.io/fuse-clean-policy"].take())
        })?;
        lab.patch("thinruntime/pics", json!({"spec": {"profileName": "private-name"}}))?;
        let failed = far.unready("dataset/view", "Dataset lender/pics, is not ready (ProfileNotFound)")?;
        assert_eq!(failed["status"]["phase"], "Failed");
        assert!(!failed.to_string().contains("private-name"), "{failed}");
        lab.patch("thinruntime/pics", json!({"spec": rclone()}))?;
        let counts = json!({"desiredNumberScheduled": 3, "currentNumberScheduled": 3, "numberReady": 3});
        lab.set_status("daemonset/pics-fuse", counts)?;
        far.until("thinruntime/view", |runtime| runtime["status"]["fuseNumberReady"] == 3)?;
        far.ready("dataset/view")?;

        // Reconciles of both, with nothing to change.
        lab.settle(0)?;
        let writes = (lab.writes()?.len(), far.writes()?.len());
        lab.run(&["annotate", "dataset/pics", "note=1"])?;
        lab.settle(1)?;
        assert_eq!((lab.writes()?.len(), far.writes()?.len()), writes);

        start_reader(&far, "view")?;
        far.patch("dataset/view", json!({"spec": reference("lender/pics/test")}))?;
        far.unready("dataset/view", "mountPoint has changed, so its PVC must be replaced")?;
        assert_eq!(volume(&far, "view")?["metadata"]["uid"], copy["metadata"]["uid"]);
        far.remove_pod("reader")?;
        far.ready("dataset/view")?;
        assert_eq!(volume(&far, "view")?["spec"]["csi"]["volumeAttributes"]["fluid_sub_path"], "test");

        await_references(lab, json!([format!("{}/view", far.name)]))?;
        lab.run(&["delete", "dataset/pics", "--wait=false"])?;
        lab.unready("dataset/pics", &format!("Datasets that refer to this one: {}/view.", far.name))?;
        far.unready("dataset/view", "is being deleted, and waits for this Dataset")?;
        assert!(volume(lab, "pics")?["metadata"]["deletionTimestamp"].is_null() && lab.exists("daemonset/pics-fuse")?);
        far.delete("dataset/view")?;
        assert_eq!(far.names("thinruntime,pvc")?, [""; 0]);
        eventually_eq("the source to go", false, || lab.exists("dataset/pics"))
    })
}

#[test]
fn a_source_chooses_its_namespaces_and_can_withdraw() -> Result<()> {
    in_lab("choosy", |lab| {
        let guest = Lab::new(lab.plane, "guest")?;
        let share = |list: &str| grant(lab, "shared-with", list);
        lab.bound("pics")?;
        share("other, gue*")?;
        lab.until("dataset/pics", |dataset| {
            condition(dataset, "FieldsIgnored")["message"].to_string().contains("gue*")
        })?;
        lab.apply(object("Dataset", "near", reference("choosy/pics")))?;
        // As manifests for Fluid have it, with the runtime.
        guest.pair("view", with(reference("choosy/pics"), json!({"accessModes": ["ReadWriteMany"]})), json!({}))?;
        let denied = guest.unready("dataset/view", "is not shared with namespace guest")?;
        assert_eq!(
            (&condition(&denied, "Ready")["reason"], guest.exists("pv/guest-view")?),
            (&json!("SharingDenied"), false)
        );

        share("other, guest")?;
        let dataset = guest.ready("dataset/view")?;
        assert!(condition(&dataset, "FieldsIgnored")["message"].to_string().contains("spec.accessModes"));
        assert_eq!(volume(&guest, "view")?["spec"]["accessModes"], json!(["ReadOnlyMany"]));
        await_references(lab, json!(["choosy/near", "guest/view"]))?;

        start_reader(&guest, "view")?;
        share("")?;
        guest.unready("dataset/view", "is not shared with namespace guest")?;
        guest.until("pvc/view", |pvc| pvc["metadata"]["deletionTimestamp"].is_string())?;
        await_grants(&guest, "denied denied")?;
        await_references(lab, json!(["choosy/near"]))?;
        guest.set_status("pod/reader", json!({"phase": "Succeeded"}))?;
        eventually_eq("the volume to go", false, || Ok(guest.exists("pvc/view")? || guest.exists("pv/guest-view")?))?;
        lab.ready("dataset/near")?;

        // A reference that its own reconciles no longer reach loses its volume too.
        share("*")?;
        guest.ready("dataset/view")?;
        guest.remove_pod("reader")?;
        guest.until("pvc/view", |pvc| pvc["status"]["phase"] == "Bound")?;
        guest.patch("dataset/view", json!({"spec": reference("choosy/pics/..")}))?;
        guest.unready("dataset/view", "has '..'")?;
        guest.run(&["label", "pvc/view", "app.kubernetes.io/managed-by-"])?;
        share("other")?;
        await_references(lab, json!(["choosy/near"]))?;
        eventually_eq("the PVC to go", false, || guest.exists("pvc/view"))
    })
}

#[test]
fn a_reference_from_when_sharing_was_open_keeps_its_volume_and_cannot_hold_its_source() -> Result<()> {
    in_lab("lapsing", |lab| {
        let guest = Lab::new(lab.plane, "old-guest")?;
        lab.bound("pics")?;
        grant(lab, "shared-with", "old-guest")?;
        guest.pair("view", reference("lapsing/pics"), json!({}))?;
        start_reader(&guest, "view")?;

        // A PV with no labels, and a source with no annotation. The operator labels only the PVs that it manages.
        guest.patch("dataset/view", json!({"spec": reference("lapsing/pics/..")}))?;
        guest.unready("dataset/view", "has '..'")?;
        let labels = ["app.kubernetes.io/managed-by-", "forebay.io/read-grant-", "forebay.io/write-grant-"];
        guest.run(&[&["label", "pv/old-guest-view"], &labels[..]].concat())?;
        await_references(lab, Value::Null)?;
        lab.run(&["annotate", "dataset/pics", "forebay.io/shared-with-"])?;
        lab.settle(0)?;
        guest.run(&["label", "pv/old-guest-view", "app.kubernetes.io/managed-by=forebay"])?;
        lab.run(&["annotate", "dataset/pics", "note=1"])?;
        guest.patch("dataset/view", json!({"spec": reference("lapsing/pics")}))?;
        guest.unready("dataset/view", "forebay.io/shared-with. Until then running pods keep their mounts")?;
        await_grants(&guest, "lapsed lapsed")?;
        await_references(lab, json!(["old-guest/view"]))?;
        assert!(guest.get(&["pvc/view"])?["metadata"]["deletionTimestamp"].is_null());

        lab.delete("dataset/pics")?;
        await_grants(&guest, "denied denied")?;
        assert!(guest.exists("pv/old-guest-view")? && guest.exists("pod/reader")?);
        guest.remove_pod("reader")?;
        guest.delete("dataset/view")
    })
}

#[test]
fn a_bad_reference_is_named_and_a_dataset_can_change_sides() -> Result<()> {
    in_lab("astray", |lab| {
        let cases = [
            ("escape", reference("astray/pics/a/../../b"), "spec.mounts[0].mountPoint: \"/a/../../b\" has '..'"),
            ("chain", reference("astray/escape"), "Dataset astray/escape is a reference itself"),
            ("own", reference("astray/own"), "Dataset astray/own is a reference itself"),
            ("mixed", reference("astray/Pics"), "write dataset://NAMESPACE/NAME"),
        ];
        let items: Value = cases.iter().map(|(name, spec, _)| object("Dataset", name, spec.clone())).collect();
        lab.apply(json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        lab.bound("pics")?;
        for (name, _, message) in &cases {
            assert_eq!(lab.unready(&format!("dataset/{name}"), message)?["status"]["phase"], "NotBound");
        }
        assert_eq!(lab.names("pvc")?, ["persistentvolumeclaim/pics"]);
        lab.delete("dataset/escape")?;

        lab.patch("dataset/mixed", json!({"spec": bucket()}))?;
        lab.unready("dataset/mixed", "No runtime serves this Dataset")?;
        eventually_eq("its runtime to go", false, || lab.exists("thinruntime/mixed"))?;
        lab.bound("mixed")?;
        lab.patch("dataset/mixed", json!({"spec": reference("astray/pics")}))?;
        lab.unready("dataset/mixed", "delete the runtime")?;
        assert!(lab.exists("daemonset/mixed-fuse")?);
        lab.run(&["delete", "thinruntime/mixed", "--wait=false"])?;
        lab.ready("dataset/mixed")?;
        await_references(lab, json!(["astray/mixed"]))?;

        lab.bound("mixed")?;
        assert_eq!(volume(lab, "mixed")?["spec"]["csi"]["volumeAttributes"]["runtime_name"], "mixed");
        await_references(lab, Value::Null)
    })
}
