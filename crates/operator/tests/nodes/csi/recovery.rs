//! Running pods get a new mount when theirs has ended.

use std::fs;

use anyhow::{Context, Result, ensure};
use forebay_testkit::{Pod, cluster::layout::BUSYBOX_IMAGE, eventually, eventually_eq, mounts};
use serde_json::{Value, json};

use super::scene::{NODE, Scene};

/// What a container checks after each round. It fails on a dead mount, whatever the kernel has cached.
const CHECK: &str = r#"for folder in /data /view /in /shared; do stat -f $folder >/dev/null; done
    cat /data/in/a /view/in/a /in/a /file /shared/a
    for file in /data/in/x /view/out/x /in/x /shared/x; do touch $file 2>&1 | grep -q Read-only; done
    printf $0 > /data/out/$0"#;

#[derive(Clone, Copy, Debug)]
enum Disruption {
    Abort,
    /// The FUSE pod's container and the plugin, so that nothing holds the mount.
    KillBoth,
}

/// A pod that sees the Dataset in every way. `spares` more containers each restart once, which costs no back-off.
fn reader(scene: &Scene, spares: usize) -> Pod {
    let mount = |name: &str, path: &str, sub_path: &str, read_only: bool| json!({"name": name, "mountPath": path, "subPath": sub_path, "readOnly": read_only, "mountPropagation": "HostToContainer"});
    let mounts = [
        mount("data", "/data", "", false),
        mount("data", "/view", "", true),
        mount("data", "/in", "in", false),
        mount("data", "/file", "out/a", true),
        mount("shared", "/shared", "", false),
    ];
    let container = |index| -> Value {
        let command = ["sleep", &format!("{}", 100_000 + index)];
        json!({"name": format!("c{index}"), "image": BUSYBOX_IMAGE, "command": command, "volumeMounts": mounts})
    };
    scene.reader("reader").with_claim("shared", "/shared").with_spec(|spec| {
        (spec["containers"], spec["restartPolicy"]) = ((0..=spares).map(container).collect(), "Always".into());
        spec["volumes"][1]["persistentVolumeClaim"]["readOnly"] = true.into();
    })
}

impl Scene {
    pub fn process_of(&self, pod_uid: &str, last_argument: &str) -> Result<u32> {
        let processes = self.node.pod_processes(pod_uid)?;
        let process = processes.iter().find(|process| process.args.last().is_some_and(|arg| arg == last_argument));
        Ok(process.with_context(|| format!("no process has {last_argument}"))?.id)
    }

    fn container_process(&self, index: usize) -> Result<u32> {
        self.process_of(&self.field("pod/reader", ".metadata.uid")?, &format!("{}", 100_000 + index))
    }

    fn mounts_in_container(&self, index: usize) -> Result<usize> {
        Ok(mounts::read(&self.node.path(format!("/proc/{}/mountinfo", self.container_process(index)?)))?.len())
    }

    fn kill_supervisor(&self) -> Result<()> {
        let processes = self.node.pod_processes(&self.fuse_pods(".metadata.uid")?)?;
        let launcher = processes
            .iter()
            .find(|process| process.args[0].ends_with("forebay-fs") && process.args.contains(&"serve".into()));
        self.node.kill(launcher.context("the FUSE program does not run")?.id, "KILL")
    }

    fn disrupt(&self, disruption: Disruption) -> Result<()> {
        if let Disruption::Abort = disruption {
            return self.node.abort_fuse_mount(&self.namespace, "data");
        }
        let system = self.cluster.kubectl().in_namespace("forebay-system");
        let (pod, plugin) = eventually("the plugin", || {
            let pod = super::plugin_pod(self)?;
            let uid = system.run(&["get", "pod", &pod, "--output=jsonpath={.metadata.uid}"])?;
            Ok((pod, self.process_of(&uid, "csi")?))
        })?;
        let fuse_pod = self.fuse_pods(".metadata.name")?;
        // Stopped first, or the kubelet might restart it in time to get the mount back.
        self.node.kill(plugin, "STOP")?;
        self.kill_supervisor().and(self.node.kill(plugin, "KILL"))?;
        // The kubelet would restart each of them later with each round.
        system.run(&["delete", "pod", &pod, "--timeout=300s"])?;
        self.delete_pod(&fuse_pod)
    }

    /// With no label, FUSE stays dead.
    pub fn stop_fuse(&self) -> Result<()> {
        self.kubectl.run(&["label", "node", NODE, &format!("fluid.io/f-{}-data-", self.namespace)])?;
        eventually_eq("FUSE to be gone", "", || self.fuse_pods(".metadata.name"))
    }

    pub fn count_events(&self, object: &str, reason: &str) -> Result<usize> {
        let selector = format!("--field-selector=involvedObject.name={object},reason={reason}");
        Ok(self.kubectl.run(&["get", "events", &selector, "--output=name"])?.lines().count())
    }
}

fn survives(name: &str, disruptions: &[Disruption]) -> Result<()> {
    let Some(scene) = Scene::new(name)? else { return Ok(()) };
    let bucket = scene.serve_bucket(json!({}))?;
    scene.share("shared", "out")?;
    reader(&scene, disruptions.len() - 1).start(&scene.kubectl)?;
    let unaware = scene
        .reader("unaware")
        .with_spec(|spec| spec["containers"][0]["volumeMounts"][0]["mountPropagation"] = "None".into());
    unaware.start(&scene.kubectl)?;
    scene.await_event("unaware", "MountPropagationMissing", "HostToContainer on /data in container main")?;
    let check = |index: usize, word: &str| {
        scene.kubectl.run(&["exec", "reader", "-c", &format!("c{index}"), "--", "sh", "-ec", CHECK, word])
    };
    let read = "inputinputinputoutputoutput";
    eventually_eq("the first reads", read, || check(0, "first"))?;
    let on_node = scene.mounts()?.len();
    let in_reader = scene.mounts_in_container(0)?;
    let first_process = scene.container_process(0)?;

    for (round, disruption) in disruptions.iter().enumerate() {
        let repaired = scene.count_events("reader", "FuseRecoverSucceed")?;
        let reserved = scene.cluster.reserve_csi_plugin()?;
        scene.disrupt(*disruption)?;
        eventually(&format!("both volumes to be repaired after {disruption:?}"), || {
            // As a busy reader would, this makes the kernel give up the dead mount's names.
            let _ = fs::metadata(scene.node.path(format!("/proc/{first_process}/root/view/out/a")));
            ensure!(scene.count_events("reader", "FuseRecoverSucceed")? >= repaired + 2, "not yet");
            Ok(())
        })?;
        drop(reserved);
        // No second try: the events report that the repair is complete. Container `round` has restarted since the round before.
        for index in [0, round] {
            assert_eq!(check(index, &format!("round{round}"))?, read, "{disruption:?}");
            assert_eq!(scene.mounts_in_container(index)?, in_reader, "{disruption:?}");
        }
        assert_eq!(scene.mounts()?.len(), on_node, "{disruption:?}");
        if round + 1 < disruptions.len() {
            let old = eventually("a spare container", || scene.container_process(round + 1))?;
            scene.node.kill(old, "KILL")?;
            eventually_eq("its successor", true, || Ok(scene.container_process(round + 1)? != old))?;
            eventually_eq("its reads", read, || check(round + 1, "restarted"))?;
        }
    }
    assert_eq!(scene.container_process(0)?, first_process);
    assert_eq!(scene.count_events("reader", "MountPropagationMissing")?, 0);
    scene.await_event("data", "FuseRecoverSucceed", "/reader on node")?;
    scene.await_event("data", "FuseRecoverFailed", "/data is mounted without mountPropagation")?;
    assert_eq!(scene.count_events("unaware", "FuseRecoverSucceed")?, 0);

    scene.stop_fuse()?;
    assert!(check(0, "dead").is_err());
    scene.kubectl.run(&["delete", "pod", "reader", "unaware", "--timeout=300s"])?;
    scene.unshare("shared")?;
    scene.finish()?;
    for word in (0..disruptions.len()).map(|round| format!("round{round}")) {
        assert_eq!(bucket.get(&format!("out/{word}"))?, word.as_bytes());
    }
    Ok(())
}

#[test]
fn a_reader_outlives_its_mount() -> Result<()> {
    survives("recovery", &[Disruption::Abort, Disruption::KillBoth])
}

#[test]
#[ignore = "slow"]
fn slow_twenty_rounds_leave_the_mount_tables_as_they_were() -> Result<()> {
    let round = [Disruption::Abort, Disruption::Abort, Disruption::Abort, Disruption::KillBoth];
    survives("twenty", &round.repeat(5))
}
