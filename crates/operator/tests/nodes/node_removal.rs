//! A node's removal ends no mount before its readers. The node is shared, so each tool's rules are applied to the
//! test's own pods, and only judged for the CSI plugin's.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::{eventually, eventually_eq};
use serde_json::{Value, json};

const NODE: &str = "node1";
const EVICT_DAEMON: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const CRITICAL_PRIORITY: i64 = 2_000_000_000;

/// `stat -f` sees a dead mount, whatever the kernel has cached. After SIGTERM it reads on for two seconds, and saves.
const READER: &str = r#"failed=0; end=; trap 'end=$(($(date +%s) + 3))' TERM; touch /dev/shm/reading
    until [ -n "$end" ] && [ "$(date +%s)" -ge "$end" ]; do
        { stat -f /data >/dev/null && [ "$(cat /data/s3/input)" = given ]; } || failed=$((failed + 1))
    done
    printf "$failed failed" | dd of="/data/s3/$(hostname)" conv=fsync"#;

/// The round in which a tool ends a pod, if it does. A round begins once the pods of the one before have gone.
type Rule<'a> = &'a dyn Fn(&Value) -> Option<u8>;

fn is_daemon(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"
}

/// With its default `--daemonset-eviction-for-occupied-nodes`.
fn cluster_autoscaler(pod: &Value) -> Option<u8> {
    let choice = &pod["metadata"]["annotations"][EVICT_DAEMON];
    (!is_daemon(pod) || choice.is_null() || choice == "true").then_some(0)
}

fn karpenter(pod: &Value) -> Option<u8> {
    let tolerates = pod["spec"]["tolerations"].as_array().into_iter().flatten().any(|toleration| {
        (toleration["key"].is_null() || toleration["key"] == "karpenter.sh/disrupted")
            && (toleration["effect"].is_null() || toleration["effect"] == "NoSchedule")
    });
    let class = pod["spec"]["priorityClassName"].as_str().unwrap_or_default();
    let is_critical = ["system-cluster-critical", "system-node-critical"].contains(&class);
    (!tolerates).then_some(2 * u8::from(is_critical) + u8::from(is_daemon(pod)))
}

/// With `shutdownGracePeriod` and `shutdownGracePeriodCriticalPods`.
fn graceful_shutdown(pod: &Value) -> Option<u8> {
    Some((pod["spec"]["priority"].as_i64() >= Some(CRITICAL_PRIORITY)).into())
}

fn id(pod: &Value) -> (&str, &str) {
    (pod["metadata"]["namespace"].as_str().unwrap(), pod["metadata"]["name"].as_str().unwrap())
}

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_no_tool_ends_a_mount_before_its_reader_has_saved() -> Result<()> {
    let Some(scene) = Scene::for_profile("native", "removal")? else { return Ok(()) };
    scene.bucket.put("input", "given")?;
    scene.dataset("ReadWriteMany", &[scene.mount("s3", "")])?;
    scene.runtime("64Mi", json!({}))?;

    start_reader(&scene, "drain")?;
    let flags = ["--dry-run=client", "--ignore-daemonsets", "--delete-emptydir-data", "--force"];
    let plan = eventually("kubectl's plan", || scene.kubectl.run(&[&["drain", NODE], &flags[..]].concat()))?;
    let drain = |pod: &Value| plan.contains(&format!("evicting pod {}/{} ", id(pod).0, id(pod).1)).then_some(0);
    remove_node(&scene, "drain", &drain)?;

    // As the last release left its FUSE pods.
    let fuse = scene.fuse_pod()?;
    scene.kubectl.run(&["annotate", "pod", id(&fuse).1, &format!("{EVICT_DAEMON}-")])?;
    eventually_eq("the annotation", "false", || Ok(scene.fuse_pod()?["metadata"]["annotations"][EVICT_DAEMON].take()))?;

    let tools: [(&str, Rule); 3] =
        [("autoscaler", &cluster_autoscaler), ("karpenter", &karpenter), ("shutdown", &graceful_shutdown)];
    for (tool, rule) in tools {
        start_reader(&scene, tool)?;
        assert_eq!(scene.fuse_pod()?["metadata"]["uid"], fuse["metadata"]["uid"]);
        remove_node(&scene, tool, rule)?;
    }
    // The shutdown's last round has ended the FUSE pod, so nothing holds that back.
    assert_ne!(eventually("a successor", || scene.fuse_pod())?["metadata"]["uid"], fuse["metadata"]["uid"]);
    Ok(())
}

fn start_reader(scene: &Scene, name: &str) -> Result<()> {
    let reader = scene.pod(name, READER).with_spec(|spec| spec["terminationGracePeriodSeconds"] = 60.into());
    reader.start(&scene.kubectl)?;
    eventually("the first read", || scene.exec(name, "test -e /dev/shm/reading")).map(drop)
}

fn remove_node(scene: &Scene, reader: &str, rule: Rule) -> Result<()> {
    let system = scene.cluster.kubectl().in_namespace("forebay-system");
    let on_node = format!("--field-selector=spec.nodeName={NODE}");
    let plugin = system.get(&["pods", "--selector=app.kubernetes.io/component=csi", &on_node])?["items"][0].take();
    let pods = [scene.kubectl.get(&["pod", reader])?, scene.fuse_pod()?];
    let readers_round = rule(&pods[0]).expect("every tool ends the reader");
    assert!(is_daemon(&plugin) && rule(&plugin).is_none_or(|round| round > readers_round), "{reader}: {plugin}");

    let mut rounds = BTreeMap::<u8, Vec<&Value>>::new();
    for pod in &pods {
        rule(pod).into_iter().for_each(|round| rounds.entry(round).or_default().push(pod));
    }
    for round in rounds.values() {
        for (namespace, name) in round.iter().map(|pod| id(pod)) {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
            let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
            scene.kubectl.run_with_input(&["create", "--raw", &path, "-f", "-"], &eviction.to_string())?;
        }
        for (_, name) in round.iter().map(|pod| id(pod)) {
            scene.kubectl.run(&["wait", "--for=delete", "pod", name, "--timeout=300s"])?;
        }
    }
    let saved = scene.text(reader);
    ensure!(saved.as_ref().is_ok_and(|text| text == "0 failed"), "under the rules of {reader}, it saved {saved:?}");
    Ok(())
}
