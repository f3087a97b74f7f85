//! FUSE sidecars and the prefetcher, as the API server validates and stores them.

use anyhow::Result;
use forebay_testkit::world::sharing::reader;
use forebay_testkit::world::webhook::{admitted, opted_in_pod};
use forebay_testkit::world::{Lab, object, with};
use forebay_testkit::{eventually, eventually_eq};
use serde_json::{Value, json};

fn pod(pvcs: &[&str]) -> Value {
    let mut pod = reader("");
    pod["metadata"]["labels"] = json!({"serverless.fluid.io/inject": "true"});
    pod["spec"]["volumes"] =
        pvcs.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}})).collect();
    pod["spec"]["containers"][0]["volumeMounts"] =
        pvcs.iter().map(|name| json!({"name": name, "mountPath": format!("/{name}")})).collect();
    pod
}

fn refusal(lab: &Lab, pod: Value) -> String {
    format!("{:#}", admitted(lab, pod).unwrap_err())
}

/// `near` refers to `pics`, and `view` does so from another namespace.
pub fn are_injected(lab: &Lab, far: &Lab) -> Result<()> {
    let injected = admitted(lab, pod(&["pics", "near", "jfs"]))?;
    let init = injected["spec"]["initContainers"].as_array().unwrap();
    let fuse: Vec<&Value> =
        init.iter().filter(|one| one["name"].as_str().unwrap().starts_with("fluid-fuse-")).collect();
    assert_eq!(fuse.iter().map(|one| &one["restartPolicy"]).collect::<Vec<_>>(), ["Always"; 3]);
    let command = fuse[0]["command"].to_string();
    assert!(command.contains(r#""--mount-point","/var/lib/forebay/mounts/thin/lab/pics/thin-fuse""#), "{command}");
    assert!(fuse[2]["env"].to_string().contains("FOREBAY_JUICEFS_SIDECAR"));
    for volume in injected["spec"]["volumes"].as_array().unwrap() {
        assert!(["hostPath", "csi", "persistentVolumeClaim"].iter().all(|kind| volume[kind].is_null()), "{volume}");
    }
    assert_eq!(injected["spec"]["containers"][0]["volumeMounts"][0]["readOnly"], true);
    assert_eq!(injected["metadata"]["annotations"]["fluid.io/datasets-in-use"], "jfs,near,pics");

    // As when a later webhook has added a container.
    let mut changed = injected.clone();
    let late = with(pod(&["pics"])["spec"]["containers"][0].take(), json!({"name": "late"}));
    changed["spec"]["containers"].as_array_mut().unwrap().push(late);
    let changed = admitted(lab, changed)?;
    assert_eq!(changed["spec"]["initContainers"], injected["spec"]["initContainers"]);
    assert_eq!(
        changed["spec"]["containers"][1]["volumeMounts"][0],
        injected["spec"]["containers"][0]["volumeMounts"][0]
    );

    assert!(refusal(far, pod(&["view"])).contains("Dataset view refers to namespace lab"));
    assert!(refusal(lab, pod(&["typo"])).contains("claim typo does not exist"));
    Ok(())
}

pub fn lend_nothing(lab: &Lab) -> Result<()> {
    lab.run(&["create", "secret", "generic", "db", "--from-literal=url=redis://db/2"])?;
    let url = json!({"name": "metaurl", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}});
    let mount = json!({"name": "vol", "mountPoint": "juicefs:///", "encryptOptions": [url]});
    lab.apply(object("Dataset", "keyed", json!({"mounts": [mount]})))?;
    lab.apply(object("JuiceFSRuntime", "keyed", json!({})))?;
    lab.ready("dataset/keyed")?;
    let grant = |name: &str, rule: &[&str]| {
        lab.run(&[&["create", "role", name], rule].concat())?;
        lab.run(&["create", "rolebinding", name, &format!("--role={name}"), "--user=ann"])
    };
    let create =
        || lab.run_with_input(&["create", "-f-", "--dry-run=server", "--as=ann"], &pod(&["keyed"]).to_string());
    grant("pods", &["--verb=create", "--resource=pods"])?;
    eventually("the refusal", || {
        let error = create().unwrap_err().to_string();
        anyhow::ensure!(error.contains("Secret db into the pod, and ann may not get it"), "{error}");
        Ok(())
    })?;
    grant("secrets", &["--verb=get", "--resource=secrets", "--resource-name=db"])?;
    eventually("the right to count", create).map(drop)
}

pub fn the_prefetcher_is_restricted(far: &Lab) -> Result<()> {
    far.run(&["label", "namespace", &far.name, "pod-security.kubernetes.io/enforce=restricted"])?;
    eventually_eq("the level to apply", true, || Ok(admitted(far, reader("view")).is_err()))?;
    let mut pod = opted_in_pod("view", json!({}));
    pod["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    for (key, value, added) in [("file-list", "<ALL>", 1), ("async-prefetch", "true", 1), ("image", "mine:1", 2)] {
        pod["metadata"]["annotations"] =
            json!({"file-prefetcher.fluid.io/inject": "true", format!("file-prefetcher.fluid.io/{key}"): value});
        assert_eq!(admitted(far, pod.clone())?["spec"]["initContainers"].as_array().unwrap().len(), added);
    }
    Ok(())
}

pub fn hold_their_dataset(lab: &Lab) -> Result<()> {
    lab.create(pod(&["more"]))?;
    lab.run(&["delete", "dataset/more", "--wait=false"])?;
    lab.unready("dataset/more", "more to end: reader")?;
    let mut second = pod(&["more"]);
    second["metadata"]["name"] = "second".into();
    let refusal = refusal(lab, second);
    assert!(refusal.contains("is being deleted"), "{refusal}");
    lab.remove_pod("reader")?;
    lab.run(&["wait", "--for=delete", "dataset/more", "--timeout=300s"]).map(drop)
}
