//! Which network masters and workers are on, and who may call them.

use anyhow::Result;
use serde_json::{Value, json};

use super::scene::{Kind, Scene, in_scene};
use crate::world::sharing::reader;
use crate::world::{bucket, with};
use crate::{eventually, eventually_eq};

pub const POLICY: &str = "networkpolicy/pics-servers";

/// The fields of a runtime that put all of its pods on a network.
pub(super) fn on_network(kind: &Kind, mode: &str) -> Value {
    let part = json!({"networkMode": mode});
    if kind.infix.is_empty() {
        json!({"master": part, "worker": part, "fuse": part})
    } else {
        json!({"networkmode": mode})
    }
}

pub fn fuse(scene: &Scene) -> String {
    format!("daemonset/pics-{}fuse", scene.kind.infix)
}

pub fn await_network(scene: &Scene, is_on_host: bool) -> Result<()> {
    for workload in [scene.set("master"), scene.set("worker"), fuse(scene)] {
        scene.until(&workload, |set| (set["spec"]["template"]["spec"]["hostNetwork"] == true) == is_on_host)?;
    }
    eventually_eq("the NetworkPolicy", !is_on_host, || scene.exists(POLICY))
}

fn selected(scene: &Scene, selector: &Value) -> Result<Vec<String>> {
    let labels = selector["matchLabels"].as_object().unwrap().iter();
    let mut terms: Vec<String> = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
    for term in selector["matchExpressions"].as_array().into_iter().flatten() {
        let values: Vec<&str> = term["values"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        terms.push(format!("{} in ({})", term["key"].as_str().unwrap(), values.join(",")));
    }
    let names = scene.run(&["get", "pods", "-o=jsonpath={.items[*].metadata.name}", "-l", &terms.join(",")])?;
    Ok(names.split_whitespace().map(String::from).collect())
}

pub fn servers_admit_only_their_own_pods_unless_the_host_network_is_chosen(kind: &'static Kind) -> Result<()> {
    in_scene(kind, "policy", |scene| {
        scene.apply_pair(bucket(), json!({}))?;
        scene.bind()?;
        await_network(scene, false)?;
        scene.pod_of(&fuse(scene), "fuse", "node", json!({}))?;
        scene.run(&["run", "stranger", "--image=busybox"])?;
        let policy = scene.get(&[POLICY])?["spec"].take();
        let servers = [scene.pod("master", 0), scene.pod("worker", 0)];
        assert_eq!(selected(scene, &policy["podSelector"])?, servers);
        let callers = selected(scene, &policy["ingress"][0]["from"][0]["podSelector"])?;
        assert_eq!(callers, ["fuse", &servers[0], &servers[1]]);
        assert_eq!(policy["ingress"][1], json!({"ports": [{"port": "metrics", "protocol": "TCP"}]}));

        let mut with_sidecar = reader("pics");
        with_sidecar["metadata"]["labels"] = json!({"serverless.fluid.io/inject": "true"});
        eventually("the webhook", || scene.create(&with_sidecar))?;
        assert_eq!(selected(scene, &policy["ingress"][0]["from"][1]["podSelector"])?, ["reader"]);
        scene.remove_pod("reader")?;
        with_sidecar["spec"]["hostNetwork"] = true.into();
        let refusal = format!("{:#}", scene.create(&with_sidecar).unwrap_err());
        assert!(refusal.contains("admit no caller on the host network"), "{refusal}");

        scene.apply_pair(bucket(), on_network(kind, "HostNetwork"))?;
        await_network(scene, true)?;
        assert!(!scene.get(&["statefulsets"])?.to_string().contains("peer-proxy"));
        Ok(())
    })
}

pub fn a_runtime_of_the_last_release_moves_once_it_has_no_fuse_pod(kind: &'static Kind) -> Result<()> {
    in_scene(kind, "former", |scene| {
        let on_host = on_network(kind, "HostNetwork");
        scene.apply_pair(bucket(), on_host.clone())?;
        scene.bind()?;
        scene.pod_of(&fuse(scene), "old-fuse", "node", json!({}))?;
        let pods = || {
            let pod = |part: &str| anyhow::Ok(scene.get(&[&scene.set(part)])?["spec"]["template"].take());
            anyhow::Ok([pod("master")?, pod("worker")?])
        };
        let before = pods()?;

        // While the spec is refused, the objects become as the last release made them for a spec with no network.
        scene.apply_pair(bucket(), with(on_host, json!({"serviceAccountName": "absent"})))?;
        scene.unready(&scene.runtime(), "does not exist")?;
        scene.run(&["annotate", "statefulsets", "--all", "forebay.io/network-"])?;
        scene.apply_pair(bucket(), json!({}))?;
        scene.ready(&scene.runtime())?;
        assert_eq!(pods()?, before);
        await_network(scene, true)?;
        let volume = format!("pv/{}-pics", scene.name);
        let leaves_idle_nodes = |pv: &Value| pv["metadata"]["annotations"].to_string().contains("OnDemand");
        scene.until(&volume, leaves_idle_nodes)?;

        scene.remove_pod("old-fuse")?;
        await_network(scene, false)?;
        let ports = |pods: &[Value; 2]| pods.clone().map(|mut pod| pod["spec"]["containers"][0]["ports"].take());
        assert_eq!(ports(&pods()?), ports(&before));
        scene.until(&volume, |pv| !leaves_idle_nodes(pv))?;
        scene.pod_of(&fuse(scene), "new-fuse", "node", json!({}))?;
        scene.await_polls()?;
        await_network(scene, false)
    })
}
