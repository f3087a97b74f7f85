//! Edits roll through the FUSE pods of three stand-in nodes, under the real DaemonSet controller.

use std::cell::Cell;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use forebay_testkit::faults::{Fault, Rig, Verb};
use forebay_testkit::world::{self, Lab, bucket, condition};
use forebay_testkit::{
    ControlPlane, Options, Shared, StandInChecks, StandInNodes, block_on, eventually, eventually_eq,
};
use serde_json::{Value, json};

const DATASET: &str = "dataset/pics";
const RUNTIME: &str = "thinruntime/pics";
const FUSE: &str = "daemonset/pics-fuse";
const NODES: [&str; 3] = ["a", "b", "c"];
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

static PLANE: Shared<(ControlPlane, StandInNodes, StandInChecks)> = Shared::new(|| {
    let plane = world::plane_with(Options { workloads: true, ..Options::default() })?;
    world::install_crds(&plane)?;
    let nodes = StandInNodes::start_with(&plane.client()?, status_by_image)?;
    let checks = world::pass_checks(&plane)?;
    Ok((plane, nodes, checks))
});

/// Each pod that a node has tried to run: its UID, and `NODE COMPONENT IMAGE`.
static STARTED: Mutex<Vec<(Value, String)>> = Mutex::new(Vec::new());

/// An image's name says what becomes of its pods. `None` is success.
fn status_by_image(pod: &Value) -> Option<Value> {
    let component = pod["metadata"]["labels"]["app.kubernetes.io/component"].as_str()?;
    let image = pod["spec"]["containers"][0]["image"].as_str()?;
    let node = pod["spec"]["nodeName"].as_str()?;
    let entry = (pod["metadata"]["uid"].clone(), format!("{node} {component} {image}"));
    let mut started = STARTED.lock().unwrap();
    if !started.contains(&entry) {
        started.push(entry);
    }
    let with_state = |phase: &str, state: Value| {
        let container = json!({"name": "thin-fuse", "image": image, "state": state});
        Some(json!({"phase": phase, "startTime": LONG_AGO, "containerStatuses": [container]}))
    };
    match (image, component) {
        ("missing", _) => with_state("Pending", json!({"waiting": {"reason": "ImagePullBackOff"}})),
        ("crashes-on-b", "fuse") if node.ends_with("-b") => {
            with_state("Running", json!({"terminated": {"exitCode": 1, "message": "no such flag"}}))
        }
        ("hangs", "fuse") => with_state("Running", json!({"running": {}})),
        ("held", "fuse" | "csi") => Some(json!({})),
        _ => None,
    }
}

struct Scene<'a> {
    lab: Lab<'a>,
    rig: Rig,
    /// How much of [`STARTED`] has been taken.
    taken: Cell<usize>,
    markers: Cell<usize>,
}

impl Scene<'_> {
    /// A Dataset whose FUSE pods run the image `old`, and a plugin, on each node.
    fn start(name: &str) -> Result<Option<Self>> {
        let Some((plane, ..)) = PLANE.get()? else { return Ok(None) };
        let lab = Lab::new(plane, name)?;
        for node in NODES {
            let labels = json!({"plugin": name, format!("fluid.io/f-{name}-pics"): "true"});
            block_on(StandInNodes::add_node(&plane.client()?, &format!("{name}-{node}"), labels, 1))?;
        }
        let labels = json!({
            "app.kubernetes.io/name": "forebay", "app.kubernetes.io/component": "csi",
            "app.kubernetes.io/managed-by": "forebay",
        });
        let pod = json!({"hostPID": true, "nodeSelector": {"plugin": name}, "containers": [{"name": "plugin", "image": "old"}]});
        let spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        });
        lab.create(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "csi"}, "spec": spec}))?;
        let scene = Self { rig: lab.start_operator("thin")?, lab, taken: Cell::new(0), markers: Cell::new(0) };
        scene.lab.pair("pics", bucket(), json!({"profileName": "native", "fuse": {"image": "old"}}))?;
        scene.lab.ready(DATASET)?;
        scene.await_images("old old old")?;
        scene.take_started();
        Ok(Some(scene))
    }

    fn edit(&self, fuse: Value) -> Result<()> {
        self.lab.patch(RUNTIME, json!({"spec": {"fuse": fuse}}))
    }

    fn kill_operator_after_each_write(&self) {
        self.rig.set_plan(Box::new(|call| (call.verb == Verb::Write).then_some(Fault::KillAfter)));
    }

    /// By node.
    fn fuse_pods(&self) -> Result<Vec<Value>> {
        let pods =
            self.lab.get(&["pods", "--selector=app.kubernetes.io/component=fuse", "--sort-by=.spec.nodeName"])?;
        Ok(pods["items"].as_array().unwrap().clone())
    }

    fn fuse_pod(&self, index: usize) -> Result<String> {
        Ok(format!("pod/{}", self.fuse_pods()?[index]["metadata"]["name"].as_str().unwrap()))
    }

    /// Waits until the ready FUSE pods have these images, by node.
    fn await_images(&self, expected: &str) -> Result<()> {
        eventually_eq("the images", expected, || {
            let mut pods = self.fuse_pods()?;
            pods.retain(|pod| condition(pod, "Ready")["status"] == "True");
            Ok(Vec::from_iter(pods.iter().filter_map(|pod| pod["spec"]["containers"][0]["image"].as_str())).join(" "))
        })
    }

    /// The trial and FUSE pods since the last call, in order.
    fn take_started(&self) -> Vec<String> {
        let prefix = format!("{}-", self.lab.name);
        let started = STARTED.lock().unwrap();
        let new = started[self.taken.replace(started.len())..].iter().filter(|(_, entry)| !entry.contains(" csi "));
        new.filter_map(|(_, entry)| entry.strip_prefix(&prefix).map(String::from)).collect()
    }

    fn await_message(&self, type_: &str, text: &str) -> Result<()> {
        let has_text =
            |dataset: &Value| condition(dataset, type_)["message"].as_str().is_some_and(|found| found.contains(text));
        self.lab.until(DATASET, has_text).map(drop)
    }

    /// Waits until nothing is left of a rollout.
    fn await_end(&self) -> Result<()> {
        let is_clear = |dataset: &Value| {
            ["FusesOutdated", "FusesRolledBack"].iter().all(|type_| condition(dataset, type_).is_null())
        };
        self.lab.until(DATASET, is_clear)?;
        self.lab.until(FUSE, |set| set["metadata"]["annotations"]["forebay.io/rollout"].is_null())?;
        self.lab.ready(DATASET).map(drop)
    }

    /// Once the operator is idle, a restart of it writes nothing for this Dataset.
    fn ensure_idle(&self) -> Result<()> {
        self.rig.set_plan(Box::new(|_| None));
        eventually("a restart with no write", || {
            self.rig.take_calls();
            self.rig.restart()?;
            // The queue is first in, first out, so this Dataset's status comes after the first reconcile of the other.
            let marker = format!("marker{}", self.markers.replace(self.markers.get() + 1));
            self.lab.create(world::object("Dataset", &marker, bucket()))?;
            self.lab.unready(&format!("dataset/{marker}"), "")?;
            let mut calls = self.rig.take_calls();
            calls
                .retain(|call| call.verb == Verb::Write && call.rest.first().is_some_and(|name| name.contains("pics")));
            ensure!(calls.is_empty(), "it wrote {calls:?}");
            Ok(())
        })
    }
}

#[test]
fn an_edit_reaches_one_node_at_a_time_though_the_operator_dies_at_each_write() -> Result<()> {
    let Some(scene) = Scene::start("rolls")? else { return Ok(()) };
    scene.kill_operator_after_each_write();
    scene.edit(json!({"image": "held"}))?;
    let ready = json!({
        "phase": "Running", "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [{"name": "thin-fuse", "ready": true, "state": {"running": {}}}],
    });
    for (index, node) in NODES.iter().enumerate() {
        let mut started = Vec::new();
        eventually("the successor", || {
            started.extend(scene.take_started());
            ensure!(started.len() >= 2, "{started:?} have started");
            Ok(())
        })?;
        if index == 0 {
            scene.await_message("FusesOutdated", "2 FUSE pods run older settings, and each is replaced under its")?;
            scene.ensure_idle()?;
            scene.kill_operator_after_each_write();
            assert_eq!(scene.lab.run(&["get", "pods", "--selector=forebay.io/outdated", "-o=name"])?, "");
        }
        started.extend(scene.take_started());
        assert_eq!(started, [format!("{node} trial held"), format!("{node} fuse held")]);
        scene.lab.set_status(&scene.fuse_pod(index)?, ready.clone())?;
    }
    scene.await_end()?;
    scene.ensure_idle()?;
    assert_eq!(scene.lab.names("pods")?.len(), 2 * NODES.len());
    Ok(())
}

#[test]
fn a_successor_that_crashes_stops_the_rollout_and_its_node_goes_back() -> Result<()> {
    let Some(scene) = Scene::start("crash")? else { return Ok(()) };
    let before = scene.fuse_pods()?[1]["spec"]["containers"][0]["env"].take();
    scene.kill_operator_after_each_write();
    scene.edit(json!({"image": "crashes-on-b", "options": {"uid": "77", "timeout": "9s"}}))?;
    scene.await_message("FusesRolledBack", "on node crash-b crashed (exit code 1): no such flag")?;
    scene.await_images("crashes-on-b old old")?;
    scene.ensure_idle()?;
    let new = |pod: &str| format!("{pod} crashes-on-b");
    let expected = [new("a trial"), new("a fuse"), new("b trial"), new("b fuse"), "b fuse old".into()];
    assert_eq!(scene.take_started(), expected);

    // The settings that need a restart went back with the pod, and the live ones did not.
    let pods = scene.fuse_pods()?;
    assert_eq!(pods[1]["spec"]["containers"][0]["env"], before);
    assert_ne!(pods[0]["spec"]["containers"][0]["env"], before);
    assert!(scene.lab.get(&["configmap/pics-native-conf"])?["data"].to_string().contains("9s"));
    scene.lab.ready(DATASET)?;

    scene.edit(json!({"image": "new"}))?;
    scene.await_images("new new new")?;
    scene.await_end()
}

#[test]
fn each_kind_of_failure_is_named_and_undone() -> Result<()> {
    let Some(scene) = Scene::start("fails")? else { return Ok(()) };
    scene.edit(json!({"image": "missing"}))?;
    scene.await_message("FusesRolledBack", "on node fails-a cannot pull image missing")?;
    assert_eq!(scene.take_started(), ["a trial missing"]);
    scene.lab.run(&["annotate", FUSE, "forebay.io/rollout-"])?;
    eventually_eq("a second try", ["a trial missing"], || Ok(scene.take_started()))?;

    scene.edit(json!({"image": "hangs"}))?;
    scene.await_message("FusesRolledBack", "on node fails-a was not ready within 60 s")?;
    scene.await_images("old old old")?;
    assert_eq!(scene.take_started(), ["a trial hangs", "a fuse hangs", "a fuse old"]);

    scene.lab.run(&["label", "namespace/fails", "pod-security.kubernetes.io/enforce=restricted"])?;
    scene.edit(json!({"image": "new", "ports": [{"containerPort": 80, "hostPort": 80}]}))?;
    scene.await_message("FusesRolledBack", "violates PodSecurity")?;
    scene.await_images("old old old")?;

    scene.edit(json!({"image": "old", "ports": null}))?;
    scene.await_end()
}

#[test]
fn a_node_goes_back_even_while_the_spec_is_invalid() -> Result<()> {
    let Some(scene) = Scene::start("invalid")? else { return Ok(()) };
    scene.edit(json!({"image": "held"}))?;
    eventually_eq("the successor", true, || Ok(scene.take_started().contains(&"a fuse held".into())))?;
    scene.edit(json!({"options": {"uid": "nobody"}}))?;
    scene.lab.unready(DATASET, "spec.fuse.options.uid")?;
    let container = json!({"name": "thin-fuse", "state": {"terminated": {"exitCode": 3}}});
    scene.lab.set_status(&scene.fuse_pod(0)?, json!({"phase": "Running", "containerStatuses": [container]}))?;
    scene.await_images("old old old")?;
    scene.await_message("FusesRolledBack", "exit code 3")?;
    scene.ensure_idle()?;

    scene.edit(json!({"image": "new", "options": null}))?;
    scene.await_images("new new new")?;
    scene.await_end()
}

#[test]
fn a_node_is_passed_over_while_it_or_its_plugin_is_down() -> Result<()> {
    let Some(scene) = Scene::start("down")? else { return Ok(()) };
    let set_plugin = |image: &str| scene.lab.run(&["set", "image", "daemonset/csi", &format!("plugin={image}")]);
    let conditions = json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]);
    scene.lab.set_status(&scene.fuse_pod(0)?, json!({"conditions": conditions}))?;
    scene.lab.patch("node/down-b", json!({"metadata": {"labels": {"plugin": null}}}))?;
    // The plugin of the third node runs, and is about to be replaced.
    set_plugin("held")?;
    scene.edit(json!({"image": "new"}))?;
    scene.await_message("FusesOutdated", "once its node's CSI plugin is up and not being replaced")?;
    scene.ensure_idle()?;
    assert_eq!(scene.take_started(), [""; 0]);

    set_plugin("new")?;
    scene.await_images("old new")?;
    scene.lab.patch("node/down-b", json!({"metadata": {"labels": {"plugin": "down"}}}))?;
    scene.await_images("new new")?;
    scene.lab.set_status(&scene.fuse_pod(0)?, json!({"conditions": [{"type": "Ready", "status": "True"}]}))?;
    scene.await_images("new new new")?;
    scene.await_end()
}

#[test]
fn an_edit_that_needs_a_new_mount_waits_for_an_idle_node() -> Result<()> {
    let Some(scene) = Scene::start("remount")? else { return Ok(()) };
    scene.edit(json!({"options": {"file-mode": "0400"}}))?;
    scene.await_message("FusesOutdated", "3 FUSE pods run older settings, and each is replaced once no pod on its")?;
    let labelled = || scene.lab.run(&["get", "pods", "--selector=forebay.io/outdated", "-o=name"]);
    eventually_eq("the labels", NODES.len(), || Ok(labelled()?.lines().count()))?;
    scene.ensure_idle()?;
    assert_eq!(scene.take_started(), [""; 0]);
    Ok(())
}
