//! How long a running pod cannot read when the process that serves it is killed, or its FUSE pod is replaced.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use forebay_testkit::{Pod, eventually};
use serde_json::Value;

use super::Engine;
use super::fixture::{Dataset, Fixture, NODE};
use crate::table::{head, median, row, target};

const RUNS: usize = 9;
const READ_PERIOD: Duration = Duration::from_millis(2);
/// The native engine's pod gives up on an engine that ends ten times in a minute.
const REST: Duration = Duration::from_secs(7);
const FUSE_PODS: &str = "--selector=app.kubernetes.io/component=fuse";

type Disturb = fn(&Fixture) -> Result<()>;

pub fn run() -> Result<()> {
    head(&["A reader's pause when", "Median", "Slowest", "Failed reads", "Target"]);
    let native: [(&str, Disturb, Option<f64>); 3] = [
        ("its process is killed", kill_engine, Some(1.0)),
        ("its pod is deleted", delete_pod, Some(5.0)),
        ("an edit replaces its pod", edit, Some(5.0)),
    ];
    measure(Engine::Native, &native)?;
    measure(Engine::Juicefs, &[("its pod is deleted", delete_pod, None)])
}

fn measure(engine: Engine, cases: &[(&str, Disturb, Option<f64>)]) -> Result<()> {
    let fixture = Fixture::with_one_file(engine)?;
    fixture.create(&Dataset::new("data", engine))?;
    Pod::new("reader", &["sleep", "infinity"]).on_node(NODE).with_claim("data", "/data").start(&fixture.kubectl)?;
    let reader = find_process(&fixture, &fixture.kubectl.get(&["pod/reader"])?, "infinity")?;
    // Through the reader's own mount, from here, so that no process starts between two reads.
    let volume = fixture.cluster.node(NODE)?.path(format!("/proc/{reader}/root/data"));
    for (name, disturb, limit) in cases {
        let mut pauses = Vec::new();
        let mut failed = 0;
        for _ in 0..RUNS {
            thread::sleep(REST);
            let (pause, failures) = longest_pause(&volume, || disturb(&fixture))?;
            pauses.push(pause.as_secs_f64());
            failed += failures;
        }
        let slowest = pauses.iter().copied().fold(0.0, f64::max);
        let verdict = limit.map(|limit| target(&format!("under {limit} s"), slowest < limit && failed == 0));
        let [typical, slowest] = [median(pauses), slowest].map(|seconds| format!("{seconds:.2} s"));
        row(&[&format!("{engine:?}: {name}"), &typical, &slowest, &failed, &verdict.unwrap_or_default()]);
    }
    fixture.kubectl.run(&["delete", "pod", "reader", "--timeout=120s"])?;
    fixture.delete_dataset("data")
}

/// The longest time between two good reads from before `disturb` until after it, and the number of failed ones.
fn longest_pause(volume: &Path, disturb: impl FnOnce() -> Result<()>) -> Result<(Duration, usize)> {
    let is_over = AtomicBool::new(false);
    let read = || {
        let mut last = Instant::now();
        let mut longest = Duration::ZERO;
        let mut failed = 0;
        loop {
            let is_last = is_over.load(Ordering::SeqCst);
            // The kernel's cache never answers a `statfs`.
            if rustix::fs::statfs(volume).is_ok() && fs::read(volume.join("file")).is_ok_and(|text| text == b"x\n") {
                longest = longest.max(last.elapsed());
                last = Instant::now();
                if is_last {
                    return Ok((longest, failed));
                }
            } else {
                ensure!(last.elapsed() < Duration::from_secs(120), "the mount does not return");
                failed += 1;
            }
            thread::sleep(READ_PERIOD);
        }
    };
    thread::scope(|scope| {
        let reader = scope.spawn(read);
        let outcome = disturb();
        is_over.store(true, Ordering::SeqCst);
        outcome.and(reader.join().map_err(|_| anyhow!("the reader panicked"))?)
    })
}

fn fuse_pod(fixture: &Fixture) -> Result<Value> {
    fixture.kubectl.get(&["pods", FUSE_PODS])?["items"].get(0).cloned().context("there is no FUSE pod")
}

fn find_process(fixture: &Fixture, pod: &Value, argument: &str) -> Result<u32> {
    let processes = fixture.cluster.node(NODE)?.pod_processes(pod["metadata"]["uid"].as_str().unwrap_or_default())?;
    let process = processes.iter().find(|process| process.args.get(1).is_some_and(|first| first == argument));
    Ok(process.with_context(|| format!("no process runs `{argument}`"))?.id)
}

fn kill_engine(fixture: &Fixture) -> Result<()> {
    let pod = fuse_pod(fixture)?;
    let engine = find_process(fixture, &pod, "engine")?;
    fixture.cluster.node(NODE)?.kill(engine, "KILL")?;
    eventually("the next engine", || {
        ensure!(find_process(fixture, &pod, "engine")? != engine, "it has not ended");
        Ok(())
    })
}

fn delete_pod(fixture: &Fixture) -> Result<()> {
    fixture.kubectl.run(&["delete", "pods", FUSE_PODS, "--timeout=120s"]).map(drop)
}

fn edit(fixture: &Fixture) -> Result<()> {
    let pod = fuse_pod(fixture)?;
    let name = pod["metadata"]["name"].as_str().unwrap_or_default();
    let patch = serde_json::json!({"spec": {"fuse": {"env": [{"name": "PREDECESSOR", "value": name}]}}});
    fixture.kubectl.run(&["patch", "thinruntime/data", "--type=merge", "--patch", &patch.to_string()])?;
    fixture.kubectl.run(&["wait", "--for=delete", "pod", name, "--timeout=120s"]).map(drop)
}
