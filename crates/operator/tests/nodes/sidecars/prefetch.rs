//! The prefetcher, in pods that mount through the CSI plugin and through a sidecar.

use anyhow::Result;
use forebay_testkit::bytes;
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::world::webhook::SCHEDULE;
use serde_json::{Value, json};

use super::{SIDECAR, await_ready, labelled, output, run_job, start};

const SIZE: usize = 2 << 20;
const STATUS: &str = "/tmp/fluid-file-prefetcher/status/prefetcher.status";

fn prefetching(scene: &Scene, name: &str, label: &str, script: &str, settings: &[(&str, &str)]) -> Value {
    let mut pod = labelled(&scene.pod(name, script), label);
    for (key, value) in [("inject", "true")].iter().chain(settings) {
        pod["metadata"]["annotations"][format!("file-prefetcher.fluid.io/{key}")] = json!(value);
    }
    pod
}

/// Starts a pod that prefetches the models. It must have downloaded those, and download nothing to read them.
fn starts_warm(scene: &Scene, name: &str, label: &str) -> Result<()> {
    let downloaded = || scene.relay.traffic().downloaded as usize;
    let before = downloaded();
    start(scene, &prefetching(scene, name, label, "sleep inf", &[("file-list", "pvc://data/s3/**/*.model")]))?;
    let prefetched = downloaded();
    assert_eq!((prefetched - before) / SIZE, 2);
    assert_eq!(scene.exec(name, "cat /data/s3/a.model /data/s3/d/b.model | wc -c")?.trim(), (2 * SIZE).to_string());
    assert!(downloaded() - prefetched < SIZE / 10);
    scene.kubectl.run(&["delete", "pod", name, "--grace-period=1", "--wait=false"]).map(drop)
}

#[test]
fn files_are_cached_before_or_beside_the_containers_and_jobs_end() -> Result<()> {
    let Some(scene) = Scene::for_profile("native", "prefetch")? else { return Ok(()) };
    for key in ["a.model", "d/b.model", "d/other", "slow"] {
        scene.bucket.put(key, bytes::random(SIZE)?)?;
    }
    scene.dataset("ReadOnlyMany", &[scene.mount("s3", "")])?;
    scene.runtime("64Mi", json!({}))?;
    await_ready(&scene, "data")?;
    starts_warm(&scene, "csi", SCHEDULE)?;

    let script = format!("until [ -e {STATUS} ]; do usleep 100000; done; cat {STATUS}");
    let beside = [("async-prefetch", "true"), ("file-list", "pvc://data/s3/d")];
    let job = run_job(&scene, prefetching(&scene, "beside", SCHEDULE, &script, &beside))?;
    assert_eq!(output(&scene, &job)?, "prefetch_result=success\n");

    let failure = |name, settings: &[_]| {
        let status = run_job(&scene, prefetching(&scene, name, SCHEDULE, "true", settings))?["status"].take();
        assert_eq!(status["phase"], "Failed");
        anyhow::Ok(status["initContainerStatuses"][0]["state"]["terminated"]["message"].to_string())
    };
    assert!(failure("typo", &[("file-list", "pvc://data/s3/*.modle")])?.contains("no file matches"));

    scene.enforce("privileged")?;
    starts_warm(&scene, "sidecar", SIDECAR)?;

    scene.relay.throttle(Some(SIZE / 100));
    let settings = [("file-list", "pvc://data/s3/slow"), ("prefetch-timeout-seconds", "1")];
    assert!(failure("late", &settings)?.contains("it took over 1 s"));
    Ok(())
}
