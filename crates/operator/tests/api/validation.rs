//! What is refused at apply, what is named in a condition by each engine, and what was stored before the rules.

use anyhow::{Result, ensure};
use forebay_testkit::world::{
    DEPLOY, Lab, bucket, forebay, in_lab, install_crds, object, pass_checks, plane, rclone, with,
};
use forebay_testkit::{eventually, or_skip};
use serde_json::{Value, json};

const RUNTIMES: [&str; 3] = ["ThinRuntime", "AlluxioRuntime", "JindoRuntime"];

fn runtime(kind: &str, name: &str, spec: Value) -> Value {
    object(kind, name, with(if kind == "ThinRuntime" { rclone() } else { json!({}) }, spec))
}

/// The second level is the one that is changed, so that a message must give the right index.
fn level(more: Value) -> Value {
    let first = json!({"mediumtype": "MEM", "path": "/dev/shm", "quota": "1Gi"});
    let second = with(json!({"mediumtype": "SSD", "path": "/mnt/a", "quota": "1Gi"}), more);
    json!({"tieredstore": {"levels": [first, second]}})
}

fn mount(more: Value) -> Value {
    let first = json!({"name": "a", "mountPoint": "s3://bucket/a"});
    json!({"mounts": [first, with(json!({"name": "b", "mountPoint": "s3://bucket/b"}), more)]})
}

fn mounts(count: usize, more: Value) -> Value {
    let mount = |index| with(json!({"name": format!("m{index}"), "mountPoint": "s3://bucket"}), more.clone());
    json!({"mounts": (0..count).map(mount).collect::<Value>()})
}

fn options(count: usize) -> Value {
    (0..count).map(|index| (format!("o{index}"), json!("1"))).collect()
}

fn from_secret(option: &str) -> Value {
    json!({"name": option, "valueFrom": {"secretKeyRef": {"name": "lost", "key": "k"}}})
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items.into_iter().collect::<Value>()})
}

#[test]
fn what_can_never_work_is_refused_with_the_fix() -> Result<()> {
    in_lab("at-apply", |lab| {
        let dataset = |spec| object("Dataset", "a", spec);
        let profile = |fuse| object("ThinRuntimeProfile", "at-apply", json!({"fileSystemType": "a", "fuse": fuse}));
        let hook = json!({"lifecycle": {"postStart": {"exec": {"command": ["true"]}}}});
        let pull = json!({"imagePullPolicy": "always"});
        let mut cases = vec![
            (object("Dataset", "7up", bucket()), "metadata.name: Services"),
            (object("Dataset", &"a".repeat(64), bucket()), "at most 63"),
            (dataset(json!({"accessModes": ["ReadOnlyMany", "RW"]})), "[1]: use ReadOnlyMany"),
            (dataset(mount(json!({"mountPoint": "dataset://lab/pics"}))), "[1].mountPoint: a dataset:// mount must be"),
            (dataset(mounts(1, json!({"mountPoint": "dataset://pics"}))), "[0].mountPoint: write dataset://NAMESPACE"),
            (dataset(mount(json!({"encryptOptions": [{"name": "id"}]}))), "[1].encryptOptions: each needs valueFrom"),
            (dataset(json!({"sharedEncryptOptions": [from_secret("a"), {"name": "b"}]})), "[1]: it needs valueFrom"),
            (dataset(mounts(257, json!({}))), "spec.mounts: Too many: 257: must have at most 256"),
            (dataset(mount(json!({"options": options(257)}))), "spec.mounts[1].options: Too many"),
            (dataset(json!({"sharedOptions": options(257)})), "spec.sharedOptions: Too many"),
            (dataset(mount(json!({"name": "n".repeat(254)}))), "spec.mounts[1].name: Too long"),
            (profile(hook.clone()), "postStart is not supported"),
            (profile(pull.clone()), "use Always, IfNotPresent, Never"),
            (profile(json!({"options": options(257)})), "spec.fuse.options: Too many"),
            (runtime("ThinRuntime", "a", json!({"fuse": hook})), "postStart is not supported"),
            (runtime("AlluxioRuntime", "a", json!({"alluxioVersion": pull})), "use Always"),
            (runtime("JindoRuntime", "a", json!({"jindoVersion": pull})), "use Always"),
            (runtime("JindoRuntime", "a", json!({"master": {"disabled": true}})), "workers need a master"),
        ];
        for kind in RUNTIMES.into_iter().chain(["JuiceFSRuntime", "VineyardRuntime"]) {
            let specs = [
                (level(json!({"quota": "10GB"})), "spec.tieredstore.levels[1].quota"),
                (level(json!({"path": "/a,/b", "quotaList": "1Gi,10GB"})), "[1].quotaList: write sizes"),
                (level(json!({"path": "/a,/b", "quotaList": "1Gi"})), "[1].quotaList: give one size for each path"),
                (level(json!({"path": "/".repeat(4097)})), "spec.tieredstore.levels[1].path: Too long"),
                (json!({"fuse": {"cleanPolicy": "Never"}}), "use OnDemand, OnFuseChanged, OnRuntimeDeleted"),
                (json!({"fuse": pull}), "use Always"),
            ];
            cases.extend(specs.map(|(spec, words)| (runtime(kind, "a", spec), words)));
            cases.push((runtime(kind, "a.b", json!({})), "metadata.name: Services"));
            if ["AlluxioRuntime", "JindoRuntime"].contains(&kind) {
                cases.push((runtime(kind, "a", level(json!({"quota": null}))), "each level needs quota or quotaList"));
            }
        }
        for (manifest, words) in cases {
            let printed = lab.direct.try_create(&manifest).err().map(|error| error.to_string());
            ensure!(printed.as_ref().is_some_and(|message| message.contains(words)), "{words:?} is not in {printed:?}");
        }

        // At the limits no rule runs out of its budget. Fluid takes an empty string for a default.
        let keys: Value = (0..48).map(|index| from_secret(&format!("o{index}"))).collect();
        let wide = level(json!({"path": (["/a"; 1000].join(",")), "quotaList": (["1Gi"; 1000].join(","))}));
        let levels = json!({"levels": vec![&wide["tieredstore"]["levels"][1]; 16]});
        let unset = json!({"cleanPolicy": "", "imagePullPolicy": ""});
        for manifest in [
            object("Dataset", &"a".repeat(63), mounts(256, json!({"encryptOptions": keys}))),
            runtime("AlluxioRuntime", "a", json!({"tieredstore": levels, "fuse": unset})),
            object("ThinRuntime", "a", json!({})),
        ] {
            lab.direct.try_create(&manifest)?;
        }
        Ok(())
    })
}

#[test]
fn every_engine_names_the_other_errors() -> Result<()> {
    in_lab("named", |lab| {
        let keys = ["fs.s3.accessKeyId", "fs.s3.accessKeySecret"].map(from_secret);
        let of_datasets = [
            (mount(json!({"name": "a", "path": "/b"})), "spec.mounts[1].name: \"a\" repeats"),
            (mount(json!({"path": "/a/"})), "spec.mounts[1].path: \"/a\" repeats"),
            (mount(json!({"path": "b"})), "spec.mounts[1].path: \"b\" is not absolute"),
            (mount(json!({"path": "/../etc"})), "spec.mounts[1].path: \"/../etc\" has '..'"),
            (mount(json!({"mountPoint": "local://b"})), "spec.mounts[1].mountPoint: \"b\" is not absolute"),
            (mount(json!({"mountPoint": "pvc://raw/../b"})), "spec.mounts[1].mountPoint: \"/../b\" has '..'"),
            (mounts(1, json!({"encryptOptions": keys})), "Secret \"lost\" does not exist"),
        ];
        let of_runtimes = [
            (level(json!({"quota": "512m"})), "levels[1].quota: \"512m\" is less than 1Mi"),
            (level(json!({"path": "/a,/b", "quotaList": "1Gi,-1Gi"})), "levels[1].quotaList: \"-1Gi\""),
            (level(json!({"high": "0.5", "low": "0.7"})), "levels[1].low: 0.7 is above high"),
            (level(json!({"path": "cache"})), "levels[1].path: \"cache\" is not absolute"),
            (level(json!({"path": "/a/../etc"})), "levels[1].path: \"/a/../etc\" has '..'"),
        ];
        let cases = of_datasets.map(|(spec, words)| (spec, json!({}), words)).into_iter();
        let cases: Vec<_> = cases.chain(of_runtimes.map(|(spec, words)| (bucket(), spec, words))).collect();
        let mut items = Vec::new();
        let mut expected = Vec::new();
        for kind in RUNTIMES {
            for (index, (dataset, spec, words)) in cases.iter().cloned().enumerate() {
                let name = format!("{}-{index}", kind[..4].to_lowercase());
                items.extend([object("Dataset", &name, dataset), runtime(kind, &name, spec)]);
                expected.extend([kind, "Dataset"].map(|kind| (format!("{kind}/{name}"), words)));
            }
        }
        lab.create(list(items))?;
        for (what, words) in expected {
            lab.unready(&what, words)?;
        }
        assert_eq!(lab.names("pvc,daemonset,statefulset")?, [""; 0]);
        Ok(())
    })
}

fn without_rules(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(without_rules),
        Value::Object(fields) => {
            fields.retain(|key, _| {
                !["x-kubernetes-validations", "maxItems", "maxLength", "maxProperties"].contains(&&**key)
            });
            fields.values_mut().for_each(without_rules);
        }
        _ => {}
    }
}

/// A rule without `oldSelf` would pass on the Kubernetes of these tests, and freeze a status on an older one.
fn plain_rules(schema: &Value) -> Vec<String> {
    let own = schema["x-kubernetes-validations"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|validation| validation["rule"].to_string());
    let children = schema
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema.as_object().into_iter().flat_map(|fields| fields.values()));
    own.filter(|rule| !rule.contains("oldSelf")).chain(children.flat_map(plain_rules)).collect()
}

#[test]
fn what_was_stored_before_the_rules_is_named_and_can_be_mended_or_deleted() -> Result<()> {
    let Some(plane) = or_skip(plane())? else { return Ok(()) };
    let crds = format!("--filename={DEPLOY}/crds");
    let crds = plane.kubectl().run(&["patch", "--local", "--type=merge", "--patch={}", "--output=json", &crds])?;
    let mut crds = list(serde_json::Deserializer::from_str(&crds).into_iter().collect::<Result<Vec<Value>, _>>()?);
    assert_eq!(plain_rules(&crds), [""; 0]);
    without_rules(&mut crds);
    plane.kubectl().apply(crds)?;

    let lab = Lab::new(&plane, "stored")?;
    let cases = [
        ("7up", bucket(), "ThinRuntime", json!({}), "must start with a letter"),
        ("many", mounts(257, json!({})), "ThinRuntime", json!({}), "spec.mounts: there are 257, and the limit is 256"),
        ("keyless", mount(json!({"encryptOptions": [{"name": "id"}]})), "ThinRuntime", json!({}), "it needs the name"),
        ("policy", bucket(), "ThinRuntime", json!({"fuse": {"cleanPolicy": "Never"}}), "spec.fuse.cleanPolicy"),
        ("sizes", bucket(), "AlluxioRuntime", level(json!({"quotaList": "1Gi,1Gi"})), "2 sizes for 1 paths"),
        ("alone", bucket(), "JindoRuntime", json!({"master": {"disabled": true}}), "workers need a master"),
    ];
    let pairs = cases.iter().cloned();
    let pairs = list(
        pairs.flat_map(|(name, dataset, kind, spec, _)| [object("Dataset", name, dataset), runtime(kind, name, spec)]),
    );
    eventually("the old CRDs", || lab.apply(&pairs))?;
    lab.apply(object("Dataset", "mixed", mount(json!({"mountPoint": "dataset://stored/policy"}))))?;

    install_crds(&plane)?;
    eventually("the rules", || {
        for kind in RUNTIMES.into_iter().chain(["Dataset"]) {
            let answer = lab.direct.try_create(&object(kind, "8up", json!({})));
            ensure!(answer.is_err_and(|error| error.to_string().contains("metadata.name")), "{kind} has none yet");
        }
        Ok(())
    })?;
    // Only now, so that its first finalizer and status are written under the rules.
    let _operator = plane.spawn("operator", forebay().args(["run", "--metrics-addr=0"]))?;
    let _checks = pass_checks(&plane)?;
    for (name, _, kind, _, words) in &cases {
        for what in [format!("dataset/{name}"), format!("{kind}/{name}")] {
            assert!(lab.unready(&what, words)?["metadata"]["finalizers"].is_array());
        }
    }

    lab.unready("dataset/mixed", "spec.mounts: a dataset:// mount must be the only one")?;

    let fuse = |fuse| lab.patch("thinruntime/policy", json!({"spec": {"fuse": fuse}}));
    fuse(json!({"imageTag": "2"}))?;
    assert!(format!("{:#}", fuse(json!({"cleanPolicy": "Always"})).unwrap_err()).contains("use OnDemand"));
    fuse(json!({"cleanPolicy": "OnDemand"}))?;
    lab.ready("dataset/policy")?;
    lab.run(&["delete", "datasets", "--all", "--wait=false"])?;
    eventually("all to go", || {
        let left = lab.names("datasets,thinruntimes,alluxioruntimes,jindoruntimes")?;
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })
}
