//! The native engine as a sidecar.

use anyhow::Result;
use serde_json::json;

use super::{SIDECAR, apply, await_ready, delete, labelled, outlives_kills, output, run_job, scene, start};

#[test]
fn a_job_reads_in_its_init_container_writes_and_ends_beside_a_reader_that_outlives_kills() -> Result<()> {
    let Some(scene) = scene("sidecar")? else { return Ok(()) };
    scene.bucket.put("in/deep/a", "hello")?;
    scene.dataset("ReadWriteMany", &[scene.mount("s3", "")])?;
    scene.runtime("64Mi", json!({}))?;
    apply(
        &scene,
        "Dataset",
        "part",
        json!({"mounts": [{"mountPoint": format!("dataset://{}/data/s3/in", scene.bucket.name())}]}),
    )?;
    await_ready(&scene, "part")?;

    // It writes a last file well after it was told to stop.
    let script = "trap 'sleep 2; printf last > /data/s3/last; exit 0' TERM; sleep inf & wait";
    let mut reader = labelled(&scene.pod("reader", script), SIDECAR);
    let read_only = json!({"name": "data", "mountPath": "/read-only", "readOnly": true});
    reader["spec"]["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(read_only);
    let first = start(&scene, &reader)?;

    let script = "cat /data/s3/copy /part/deep/a /deep/a; if touch /part/b; then exit 1; fi 2> /dev/null; printf ! > /data/s3/out";
    let mut job = labelled(&scene.pod("job", script).with_claim("part", "/part"), SIDECAR);
    let main = &mut job["spec"]["containers"][0];
    main["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "part", "mountPath": "/deep", "subPath": "deep"}));
    let mut init = main.clone();
    init["name"] = "init".into();
    init["command"] = json!(["cp", "/part/deep/a", "/data/s3/copy"]);
    job["spec"]["initContainers"] = json!([init]);
    let job = run_job(&scene, job)?;
    assert_eq!((output(&scene, &job)?, scene.text("out")?), ("hello".repeat(3), "!".into()));
    delete(&scene, &job, &[])?;
    assert!(scene.fuse_pod().is_err() && !scene.cache().exists(), "the node has a FUSE pod or a cache");

    assert_eq!(scene.exec("reader", "cat /data/s3/in/deep/a")?, "hello");
    delete(&scene, &first, &[])?;
    assert_eq!(scene.text("last")?, "last");

    let second = start(&scene, &reader)?;
    let read = "cat /read-only/s3/in/deep/a; touch /read-only/s3/new 2>&1 || true";
    outlives_kills(&scene, &second, &["forebay-fs"], read, "hellotouch: /read-only/s3/new: Read-only file system\n")?;
    assert_eq!(scene.bucket.list()?, ["copy", "in/deep/a", "last", "out"]);
    Ok(())
}
