//! A flow of DataProcesses in both forms, in a namespace that enforces Pod Security's `restricted` level.

use anyhow::{Result, ensure};
use forebay_testkit::nodes::loads::{LONG_WAIT, apply};
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::world::{condition, forebay};
use serde_json::{Value, json};

const IMAGE: &str = "localhost/busybox:1";

#[test]
fn a_script_and_a_pod_run_in_order_on_one_node_and_a_failure_has_its_cause() -> Result<()> {
    let Some(scene) = Scene::for_profile("native", "process")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    scene.bucket.put("raw/words", b"one two\n")?;
    let mut mount = scene.mount("all", "");
    mount["path"] = "/".into();
    scene.dataset("ReadWriteMany", &[mount])?;
    scene.runtime("10Mi", json!({}))?;
    let until = |name: &str, check: &dyn Fn(&Value) -> bool| {
        LONG_WAIT.until(name, || {
            let process = kubectl.get(&["dataprocess", name])?;
            ensure!(check(&process["status"]), "it has {}", process["status"]);
            Ok(process)
        })
    };

    let dataset = json!({"name": "data", "mountPath": "/data"});
    let source = "set -e; tr a-z A-Z </data/raw/words >/data/upper; echo 'progress: 1/2'
        test ! -e /var/run/secrets/kubernetes.io; until test -e /tmp/go; do sleep 0.2; done";
    let script = json!({"script": {"image": IMAGE, "source": source}});
    let context = json!({
        "runAsUser": 1234, "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let command = ["sh", "-ec", "wc -w </data/upper >/data/count"];
    let container = json!({"name": "count", "image": IMAGE, "command": command, "securityContext": context});
    let pod = json!({"job": {"podSpec": {"containers": [container]}}});
    let failing = "echo CANARY; cat /data/words >/dev/termination-log; exit 7";
    let failing = json!({"script": {"image": IMAGE, "command": ["sh"], "source": failing}});
    let after = |name: &str| json!({"kind": "DataProcess", "name": name, "affinityStrategy": {"policy": "Require"}});
    let in_raw = json!({"name": "data", "mountPath": "/data", "subPath": "raw"});
    // The pods may run on either node, and need its CSI plugin.
    let _reserved = scene.cluster.reserve_csi_plugin()?;
    for (name, spec) in [
        ("fail", json!({"dataset": in_raw, "processor": failing, "runAfter": after("count"), "backoffLimit": 0})),
        ("count", json!({"dataset": dataset, "processor": pod, "runAfter": after("upper")})),
        ("upper", json!({"dataset": dataset, "processor": script})),
    ] {
        apply(kubectl, "DataProcess", name, spec)?;
    }

    until("upper", &|status| status["progress"]["summary"] == "1 of 2" || status["phase"] == "Failed")?;
    let tree = String::from_utf8(forebay().args(["status", "data", "-n", scene.bucket.name()]).output()?.stdout)?;
    println!("{tree}");
    assert!(tree.contains("Executing, █████░░░░░ 1 of 2") && tree.contains("└─ … DataProcess fail"), "{tree}");
    kubectl.run(&["exec", "job/upper-processor-job", "--", "touch", "/tmp/go"])?;

    let failed = until("fail", &|status| status["phase"] == "Failed")?;
    let cause = condition(&failed, "Failed")["message"].as_str().unwrap();
    assert!(cause.contains("ended with code 7: one two") && !cause.contains("CANARY"), "{cause}");
    assert_eq!([scene.text("upper")?, scene.text("count")?], ["ONE TWO\n", "2\n"]);
    let nodes = kubectl.run(&["get", "pods", "--selector=role=dataprocess-pod", "-o=jsonpath={..nodeName}"])?;
    assert!(["node1 node1 node1", "node2 node2 node2"].contains(&nodes.as_str()), "{nodes}");
    kubectl.run(&["delete", "dataset/data", "--timeout=300s"]).map(drop)
}
