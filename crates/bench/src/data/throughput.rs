//! Each pattern, cold and warm, through each way to the same files.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use forebay_testkit::cluster::layout::FOREBAY_IMAGE;

use super::Engine;
use super::reader::Pattern;
use super::scene::{BYTES_PER_SECOND, LATENCY, NODE, Scene};
use crate::table::{head, median, row, target};

const CLAIM: &str = "/claim";

pub fn run(engine: Engine) -> Result<()> {
    let scene = Scene::new(engine)?;
    let (node, program, local) = (scene.cluster.node(NODE)?, scene.folder("bench"), scene.folder("local"));
    fs::create_dir_all(node.path(scene.folder("caches")))?;
    fs::copy(std::env::current_exe()?, node.path(&program))?;
    let pod = |name: &str, args: &[&str]| scene.pod(name, FOREBAY_IMAGE, &[&[&program, "reader"], args].concat());
    eprintln!("Writing the files");
    pod("local", &["write", &local]).run(&scene.kubectl)?;
    // The bucket gets plain files for JuiceFS too, as the way to read with no engine.
    scene.cluster.s3().bucket(&scene.name)?.put_folder(&node.path(&local))?;
    scene.dataset("data", "ReadOnlyMany")?;
    if engine == Engine::Alluxio {
        scene.await_alluxios_survey()?;
    }
    if engine == Engine::Juicefs {
        scene.dataset("writer", "ReadWriteMany")?;
        pod("writer", &["write", CLAIM]).with_claim("writer", CLAIM).run(&scene.kubectl)?;
        scene.delete_dataset("writer")?;
    }
    pod("reader", &["wait"]).with_claim("data", CLAIM).start(&scene.kubectl)?;
    scene.mount_by_hand("same", true)?;
    scene.mount_by_hand("plain", false)?;
    scene.throttle();

    let exec = |args: &[&str]| scene.kubectl.run(&[&["exec", "reader", "--", &program, "reader"], args].concat());
    let cache = |name: &str| scene.folder(&format!("caches/{}", if engine == Engine::Alluxio { "data" } else { name }));
    let ways = [
        (CLAIM.into(), cache("data")),
        (scene.folder("same"), cache("same")),
        (scene.folder("plain"), cache("plain")),
        (local.clone(), local.clone()),
    ];
    let title = format!("{engine:?}, {} MiB/s, {} ms", BYTES_PER_SECOND >> 20, LATENCY.as_millis());
    head(&[
        &title,
        "Claim",
        "By hand, same options",
        "By hand, its own defaults",
        "Bucket; local disk",
        "Claim to by hand",
        "Claim to bucket",
    ]);
    for pattern in Pattern::value_variants() {
        let read = |root: &str| anyhow::Ok(exec(&["read", &pattern.name(), root])?.trim().parse::<f64>()?);
        let bucket = read(&format!("{}/{}", scene.endpoint(), scene.name))?;
        let mut cold = Vec::new();
        for (root, cache) in &ways[..3] {
            if engine == Engine::Alluxio {
                scene.free_alluxio(&pattern.name())?;
            }
            exec(&["evict", cache])?;
            let before = scene.relay.traffic().downloaded;
            cold.push(read(root)?);
            await_quiet(&scene);
            let fetched = scene.relay.traffic().downloaded - before;
            ensure!(fetched >= pattern.bytes(), "a cold read of {root} took only {fetched} bytes from the bucket");
        }
        let runs = if *pattern == Pattern::Small { 3 } else { 31 };
        let (before, mut warm) = (scene.relay.traffic().downloaded, BTreeMap::<_, Vec<f64>>::new());
        // In turns, so that the machine's moods hit all alike, and shuffled, since a read is slowed by the one before.
        let (mut order, mut random) = (Vec::from_iter(ways.iter().enumerate()), fastrand::Rng::with_seed(1));
        for _ in 0..runs {
            random.shuffle(&mut order);
            for (way, (root, cache)) in &order {
                exec(&["evict", cache])?;
                warm.entry(*way).or_default().push(read(root)?);
            }
        }
        let fetched = scene.relay.traffic().downloaded - before;
        ensure!(fetched < runs as u64 * pattern.bytes(), "the warm reads took {fetched} bytes from the bucket");
        let warm: Vec<f64> = warm.into_values().map(median).collect();
        for (state, seconds, limit) in [("cold", &cold, bucket), ("warm", &warm, warm[3])] {
            let [claim, same, plain, limit] = [seconds[0], seconds[1], seconds[2], limit].map(|it| rate(*pattern, it));
            let (share, gain) = (seconds[1] / seconds[0], bucket / seconds[0]);
            let share = target(&format!("{:.0}%", 100.0 * share), share >= 0.95);
            let gain = target(&format!("{gain:.1} ×"), state == "cold" || gain >= 5.0);
            row(&[&format!("{pattern:?}, {state}"), &claim, &same, &plain, &limit, &share, &gain]);
        }
    }
    scene.kubectl.run(&["delete", "pods", "reader", "same", "plain", "--timeout=120s"])?;
    scene.delete_dataset("data")
}

/// An engine may go on reading ahead after its reader has ended.
fn await_quiet(scene: &Scene) {
    let mut before = None;
    while before.replace(scene.relay.traffic()) != Some(scene.relay.traffic()) {
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
}

fn rate(pattern: Pattern, seconds: f64) -> String {
    match pattern {
        Pattern::Small => format!("{:.0} files/s", pattern.count() as f64 / seconds),
        _ => format!("{:.0} MiB/s", (pattern.bytes() >> 20) as f64 / seconds),
    }
}
