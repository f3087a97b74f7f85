//! Kills the plugin at each step of a pod's coming and going, and the kubelet, under a reader that must not notice.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use forebay_testkit::{Pod, eventually, eventually_eq};
use serde_json::json;

use super::scene::{NODE, Scene};
use super::{TMPFS, plugin_pod};

/// The calls by which the plugin changes its node.
const STEPS: &str =
    "mount,move_mount,mount_setattr,umount2,mkdir,mkdirat,rename,renameat,renameat2,unlink,unlinkat,rmdir";

/// It keeps a file open, opens another again and again, and ends at the first error.
const READ_ON: &str =
    "exec 3</data/in/a; while :; do cat /proc/self/fd/3 /data/out/a >/dev/null; echo >>/count; sleep 0.2; done";

fn with_reader(name: &str, meanwhile: impl FnOnce(&Scene, &Scene) -> Result<()>) -> Result<()> {
    let (Some(steady), Some(other)) = (Scene::new(name)?, Scene::new("comer")?) else { return Ok(()) };
    steady.serve_bucket(json!({}))?;
    Pod::new("reader", &["sh", "-ec", READ_ON]).on_node(NODE).with_claim("data", "/data").start(&steady.kubectl)?;
    let mounts = steady.mounts()?;
    let fuse = steady.fuse_pods(".metadata.uid")?;
    other.serve(TMPFS, json!({"cleanPolicy": "OnDemand"}))?;
    meanwhile(&steady, &other)?;

    let count = || steady.exec("reader", &["wc", "-l", "/count"]);
    let before = eventually("the reader's count", count)?;
    eventually_eq("more reads", true, || Ok(count()? != before))?;
    assert_eq!((steady.mounts()?, steady.fuse_pods(".metadata.uid")?), (mounts, fuse));
    steady.delete_pod("reader")?;
    other.finish().and(steady.finish())
}

/// A pod comes, reads and goes, and its FUSE pod with it.
fn come_and_go(scene: &Scene) -> Result<()> {
    let pod = Pod::new("comer", &["cat", "/data/config.json"]).on_node(NODE).with_claim("data", "/data");
    ensure!(pod.run(&scene.kubectl)?.contains("memo://shelf"));
    eventually_eq("its FUSE pod to go", "", || scene.fuse_pods(".metadata.name"))
}

/// Returns the call after which the plugin was killed, unless it made no more than `steps`.
fn kill_after(scene: &Scene, steps: usize) -> Result<Option<String>> {
    let system = scene.cluster.kubectl().in_namespace("forebay-system");
    system.run(&["rollout", "status", "daemonset/forebay-csi", "--timeout=300s"])?;
    let (pod, plugin) = eventually("the plugin", || {
        let pod = plugin_pod(scene)?;
        let uid = system.run(&["get", "pod", &pod, "--output=jsonpath={.metadata.uid}"])?;
        Ok((pod, scene.process_of(&uid, "csi")?))
    })?;
    // Each such call is held for a moment after its line, which is when to kill the plugin.
    let flags =
        [format!("--trace={STEPS}"), format!("--inject={STEPS}:delay_exit=100ms"), format!("--attach={plugin}")];
    let mut strace = scene.node.command("strace")?.arg("--follow-forks").args(flags).stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(strace.stderr.take().context("no pipe")?).lines().map_while(Result::ok);
    ensure!(lines.next().is_some_and(|line| line.contains("attached")), "strace did not attach");
    let killed = std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let Some(step) = lines.by_ref().filter(|line| line.contains(") = 0")).nth(steps) else { return Ok(None) };
            scene.node.kill(plugin, "KILL")?;
            // The kubelet would restart it later with each round.
            system.run(&["delete", "pod", &pod, "--timeout=300s"]).map(|_| Some(step))
        });
        let outcome = come_and_go(scene);
        for tracer in scene.node.processes()?.iter().filter(|process| process.args[0] == "strace") {
            scene.node.kill(tracer.id, "TERM")?;
        }
        outcome.and(killer.join().unwrap())
    });
    strace.wait()?;
    killed
}

#[test]
#[ignore = "run by `cargo xtask faults`"]
fn the_plugin_is_killed_at_each_step() -> Result<()> {
    with_reader("steps", |_, other| {
        let mut steps = 0;
        while let Some(step) = kill_after(other, steps).with_context(|| format!("at step {steps}"))? {
            println!("killed after {step:.150}");
            steps += 1;
        }
        ensure!(steps > 5, "only {steps} steps were seen");
        Ok(())
    })
}

#[test]
#[ignore = "run by `cargo xtask faults`"]
fn the_kubelet_is_killed_with_pods_mounted_and_arriving() -> Result<()> {
    with_reader("kubelet", |steady, other| {
        let kubelet = || {
            let found = steady.node.processes()?.into_iter().find(|process| process.args[0].ends_with("kubelet"));
            Ok(found.context("no kubelet runs")?.id)
        };
        // Idle, while the FUSE pod starts, and while the volume is mounted.
        for milliseconds in [0, 700, 2000] {
            let old = eventually("the kubelet", kubelet)?;
            std::thread::scope(|scope| {
                let comer = scope.spawn(|| come_and_go(other));
                std::thread::sleep(std::time::Duration::from_millis(milliseconds));
                steady.node.kill(old, "KILL").and(comer.join().unwrap())
            })?;
            eventually_eq("another kubelet", true, || Ok(kubelet()? != old))?;
        }
        Ok(())
    })
}
