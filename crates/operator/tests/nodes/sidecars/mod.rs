//! FUSE sidecars and the prefetcher in users' pods.

mod engines;
mod native;
mod prefetch;

use anyhow::{Context, Result, ensure};
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::{Pod, Wait};
use serde_json::{Value, json};

const LONG_WAIT: Wait = Wait::seconds(400);
const SIDECAR: &str = "serverless.fluid.io/inject";

fn scene(name: &str) -> Result<Option<Scene>> {
    let Some(scene) = Scene::for_profile("native", name)? else { return Ok(None) };
    scene.enforce("privileged")?;
    Ok(Some(scene))
}

fn apply(scene: &Scene, kind: &str, name: &str, spec: Value) -> Result<()> {
    scene.kubectl.apply(forebay_testkit::world::object(kind, name, spec)).map(drop)
}

fn await_ready(scene: &Scene, dataset: &str) -> Result<()> {
    let wait = ["wait", "--for=condition=Ready", "dataset", dataset, "--timeout=20s"];
    LONG_WAIT.until("the Dataset", || scene.kubectl.run(&wait)).map(drop)
}

/// The pod with this label, and time for its sidecars to stop.
fn labelled(pod: &Pod, label: &str) -> Value {
    let mut pod = pod.manifest().clone();
    pod["metadata"]["labels"] = json!({label: "true"});
    pod["spec"]["terminationGracePeriodSeconds"] = 30.into();
    pod
}

/// A Job with no retries, named as the pod.
fn job(mut pod: Value) -> Value {
    let name = pod["metadata"].as_object_mut().unwrap().remove("name");
    let template = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": template}})
}

/// The pod that `selector` finds, once it is in one of these phases.
fn await_phase(scene: &Scene, selector: &str, phases: &[&str]) -> Result<Value> {
    let found = LONG_WAIT.until(selector, || {
        let pod = scene.kubectl.get(&["pods", selector])?["items"].get(0).cloned().context("there is no pod")?;
        ensure!(phases.iter().any(|phase| pod["status"]["phase"] == *phase), "it has {}", pod["status"]);
        Ok(pod)
    });
    found.with_context(|| scene.kubectl.run(&["events", "--types=Warning"]).unwrap_or_default())
}

fn start(scene: &Scene, pod: &Value) -> Result<Value> {
    LONG_WAIT.until("the webhook", || scene.kubectl.create(pod))?;
    await_phase(scene, &format!("--field-selector=metadata.name={}", text(&pod["metadata"]["name"])), &["Running"])
}

/// Runs the pod as a Job, and returns it once the Job has ended.
fn run_job(scene: &Scene, pod: Value) -> Result<Value> {
    let name = text(&pod["metadata"]["name"]).to_owned();
    scene.kubectl.create(job(pod))?;
    await_phase(scene, &format!("--selector=job-name={name}"), &["Succeeded", "Failed"])
}

/// The log of the main container of a pod that has succeeded, and whose sidecars did not have to be killed.
fn output(scene: &Scene, pod: &Value) -> Result<String> {
    let name = text(&pod["metadata"]["name"]);
    let mut init = pod["status"]["initContainerStatuses"].as_array().into_iter().flatten();
    let ended_well = init.all(|status| [0, 143].iter().any(|code| status["state"]["terminated"]["exitCode"] == *code));
    if pod["status"]["phase"] != "Succeeded" || !ended_well {
        anyhow::bail!("{}\n{}", pod["status"], scene.kubectl.run(&["logs", name, "--all-containers", "--prefix"])?);
    }
    scene.kubectl.run(&["logs", name, "--container=main"])
}

/// Signals each of the pod's processes that has one of these words in its arguments.
fn signal(scene: &Scene, pod: &Value, words: &[&str], signal: &str) -> Result<()> {
    let mut processes = scene.node.pod_processes(text(&pod["metadata"]["uid"]))?;
    processes.retain(|process| process.args.iter().any(|arg| words.iter().any(|word| arg.contains(word))));
    // One may have exited with its parent.
    let signalled = processes.iter().filter(|process| scene.node.kill(process.id, signal).is_ok()).count();
    ensure!(signalled > 0, "the pod runs none of {words:?}");
    Ok(())
}

/// Deletes the pod, and requires that none of its mounts or files stays on the node.
fn delete(scene: &Scene, pod: &Value, flags: &[&str]) -> Result<()> {
    let uid = text(&pod["metadata"]["uid"]);
    scene.kubectl.run(&[&["delete", "pod", text(&pod["metadata"]["name"]), "--timeout=240s"], flags].concat())?;
    LONG_WAIT.until("the pod's mounts and files to go", || {
        let mut mounts = scene.node.mounts()?.into_iter().map(|mount| mount.point);
        let left = mounts.find(|point| point.to_string_lossy().contains(uid));
        ensure!(left.is_none(), "{left:?} is mounted");
        ensure!(!scene.node.path(format!("/var/lib/kubelet/pods/{uid}")).exists(), "its directory is there");
        Ok(())
    })
}

/// Kills the engine, whose processes have one of the words of `engine`: first under the reader, which must read again,
/// and then together with the binder, so that nothing unmounts.
fn outlives_kills(scene: &Scene, reader: &Value, engine: &[&str], read: &str, expected: &str) -> Result<()> {
    let name = text(&reader["metadata"]["name"]);
    let script = format!("stat -f /data > /dev/null; {read}");
    let read = || scene.kubectl.run(&["exec", name, "--container=main", "--", "sh", "-ec", &script]);
    assert_eq!(read()?, expected);
    signal(scene, reader, engine, "KILL")?;
    LONG_WAIT.until("the sidecar's restart", || {
        let statuses = scene.kubectl.get(&["pod", name])?["status"]["initContainerStatuses"].take();
        ensure!(statuses.as_array().unwrap().iter().any(|status| status["restartCount"] != 0), "{statuses}");
        Ok(())
    })?;
    LONG_WAIT.until_eq("a read after it", expected, read)?;

    signal(scene, reader, &[engine, &["--source="]].concat(), "STOP")?;
    delete(scene, reader, &["--grace-period=1"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
