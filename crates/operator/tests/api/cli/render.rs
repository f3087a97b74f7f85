use anyhow::Result;
use forebay_testkit::world::{DEPLOY, bucket, in_lab, object};
use serde_json::{Value, json};

use super::offline;

fn ids(list: &Value) -> Vec<String> {
    let id = |object: &Value| {
        format!("{}/{}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap())
    };
    list["items"].as_array().unwrap().iter().map(id).collect()
}

#[test]
fn the_examples_render_with_no_cluster() -> Result<()> {
    for (example, created) in [
        ("s3", "DaemonSet/demo-fuse"),
        ("alluxio", "StatefulSet/demo-worker"),
        ("cacheruntime", "Service/svc-demo-worker"),
        ("jindocache", "PersistentVolume/lab-orders"),
        ("vineyard", "ConfigMap/steps-rpc-conf"),
        ("nodeconfig", "ServiceAccount/forebay-node-agent"),
    ] {
        let text = std::fs::read_to_string(format!("{DEPLOY}/examples/{example}.yaml"))?;
        let ids = ids(&offline("render -f - -n lab -o json", &text)?.expect(0, &[]).json());
        assert!(ids.iter().any(|id| id == created), "{ids:?}");
    }
    Ok(())
}

#[test]
fn references_and_loads_find_their_dataset_in_any_order() -> Result<()> {
    let reference = offline("up part dataset://default/demo/data --dry-run", "")?.expect(0, &[]).out;
    offline("render -f -", &reference)?.expect(1, &["default/demo does not exist", "only the files"]);
    let source = std::fs::read_to_string(format!("{DEPLOY}/examples/alluxio.yaml"))?;
    let load = object("DataLoad", "warm", json!({"dataset": {"name": "demo"}}));
    let created =
        ids(&offline("render -f - -o json", &format!("{reference}---\n{load}\n---\n{source}"))?.expect(0, &[]).json());
    assert!(created.iter().any(|id| id.starts_with("Job/warm")), "{created:?}");
    let own: Vec<&String> = created.iter().filter(|id| id.contains("part")).collect();
    assert_eq!(own, ["ThinRuntime/part", "PersistentVolume/default-part", "PersistentVolumeClaim/part"]);
    Ok(())
}

#[test]
fn each_step_of_a_flow_renders_on_each_engine() -> Result<()> {
    let step = |name: &str, dataset: &str, after: Option<&str>| {
        let spec = json!({
            "dataset": {"name": dataset, "mountPath": "/data"},
            "processor": {"script": {"image": "tools:1", "source": "true"}},
            "runAfter": after.map(|name| json!({"kind": "DataProcess", "name": name, "affinityStrategy": {"policy": "Require"}})),
        });
        format!("---\n{}\n", object("DataProcess", name, spec))
    };
    for (example, dataset) in [("s3", "demo"), ("alluxio", "demo"), ("juicefs", "demo"), ("jindocache", "orders")] {
        let pair = std::fs::read_to_string(format!("{DEPLOY}/examples/{example}.yaml"))?;
        let flow = pair.clone() + &step("b", dataset, Some("a")) + &step("a", dataset, None);
        let created = ids(&offline("render -f - -o json", &flow)?.expect(0, &[]).json());
        assert_eq!(created.iter().filter(|id| id.ends_with("-processor-job")).count(), 2, "{example}: {created:?}");
        if example == "s3" {
            offline("render -f -", &(pair.clone() + &step("a", dataset, Some("a"))))?.expect(1, &["a cycle"]);
            offline("render -f -", &(pair + &step("a", dataset, Some("b"))))?
                .expect(1, &["default/b, which does not exist"]);
        }
    }
    Ok(())
}

#[test]
fn it_prints_what_the_operator_creates() -> Result<()> {
    in_lab("rendered", |lab| {
        let profiled = lab.profile(json!({}))?;
        let runtimes = [
            ("ThinRuntime", json!({"profileName": "native"})),
            ("ThinRuntime", profiled),
            ("JindoRuntime", json!({"networkmode": "ContainerNetwork"})),
        ];
        for (name, (kind, spec)) in ["a", "b", "c"].into_iter().zip(runtimes) {
            lab.apply(json!({"apiVersion": "v1", "kind": "List", "items": [object("Dataset", name, bucket()), object(kind, name, spec)]}))?;
        }
        lab.ready("dataset/a")?;
        lab.ready("dataset/b")?;
        lab.unready("dataset/c", "is not ready")?;
        let given = [
            "dataset/a",
            "dataset/b",
            "dataset/c",
            "thinruntime/a",
            "thinruntime/b",
            "jindoruntime/c",
            "thinruntimeprofile/rendered",
        ];
        let rendered = offline("render -f - -o json", &lab.get(&given)?.to_string())?.expect(0, &[]).json();

        // The annotation is a hash of the whole object as the operator built it.
        let hashes = |list: &Value| -> Vec<Value> {
            list["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|object| object["metadata"]["annotations"]["forebay.io/applied"].clone())
                .collect()
        };
        let live = lab.get(&[
            "daemonsets,statefulsets,configmaps,services,pvc",
            "--selector=app.kubernetes.io/managed-by=forebay",
        ])?;
        assert!(
            ["DaemonSet/b-fuse", "StatefulSet/c-jindofs-master"]
                .iter()
                .all(|id| ids(&live).iter().any(|live_id| live_id == id))
        );
        for (id, hash) in ids(&live).iter().zip(hashes(&live)) {
            assert!(hash.is_string() && hashes(&rendered).contains(&hash), "{id} differs");
        }
        Ok(())
    })
}

#[test]
fn each_error_has_its_file_document_and_field() -> Result<()> {
    let head = "apiVersion: data.fluid.io/v1alpha1\nkind:";
    let text = format!(
        "{head} Dataset\nmetadata: {{name: a}}\nspec: {{mounts: [{{mountpoint: s3://b, options: {{port: 9000}}}}]}}\n---\n\
         {head} ThinRuntime\nmetadata: {{name: b}}\nspec: {{profileName: native}}\n---\n\
         {head} Dataset\nmetadata: {{name: b}}\nspec: {{mounts: [{{name: x, mountPoint: s3://b, path: ../up}}]}}\n---\n\
         {head} ThinRuntime\nmetadata: {{name: a}}\nspec: {{profileName: native}}\n---\n\
         {head} ThinRunTime\nmetadata: {{name: c}}\n---\n\
         {head} ThinRuntimeProfile\nmetadata: {{name: d}}\nspec: {{fileSystemType: ' '}}\n---\n\
         apiVersion: scylla.scylladb.com/v1alpha1\nkind: NodeConfig\nmetadata: {{name: e}}\nspec: {{}}\n"
    );
    let errors = [
        "<stdin>:1: document 1: Dataset default/a: spec.mounts[0].mountpoint: there is no such field; did you mean mountPoint?",
        "<stdin>:1: document 1: Dataset default/a: spec.mounts[0].options[port]: it is a number; put it in quotes",
        "<stdin>:11: document 3: Dataset default/b: spec.mounts[0].path: ",
        "<stdin>:21: document 5: kind: Forebay does not serve \"ThinRunTime\"",
        "<stdin>:25: document 6: ThinRuntimeProfile d: spec.fileSystemType: it is empty",
        "<stdin>:30: document 7: NodeConfig e: spec.placement: it is missing",
    ];
    let printed = offline("render -f -", &text)?.expect(1, &errors);
    assert_eq!((printed.err.lines().count(), &*printed.out), (errors.len(), ""), "{}", printed.err);

    offline("render -f -", &object("Dataset", "a", bucket()).to_string())?.expect(1, &["No runtime", "only the files"]);
    offline("render -f -", "# nothing\n")?.expect(1, &["the files hold no Dataset"]);
    offline("render -f -", "apiVersion: v1\nkind:\u{a0}Dataset\n")?
        .expect(1, &["<stdin>:2: YAML takes a no-break space"]);
    offline("render -f /dev/zero", "")?.expect(1, &["/dev/zero: it is over the limit of 4 MiB"]);
    Ok(())
}

#[test]
fn the_cel_rules_of_the_crds_are_run() -> Result<()> {
    let dataset = object("Dataset", "a", json!({"mounts": [{"name": "x", "mountPoint": "dataset://b"}]}));
    let runtime = object("ThinRuntime", "b", json!({"profileName": "native", "fuse": {"cleanPolicy": "Never"}}));
    let errors = [
        "document 1: Dataset default/a: spec.mounts[0].mountPoint: write dataset://NAMESPACE/NAME",
        "document 2: ThinRuntime default/b: spec.fuse.cleanPolicy: use OnDemand, OnFuseChanged, OnRuntimeDeleted",
    ];
    let output = offline(
        "render -f -",
        &format!(
            "{dataset}
{runtime}"
        ),
    )?
    .expect(1, &errors);
    assert_eq!(output.err.lines().count(), errors.len(), "{}", output.err);
    Ok(())
}
