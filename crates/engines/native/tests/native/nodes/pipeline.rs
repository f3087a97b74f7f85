//! The example pipeline, from one bucket to another.

use anyhow::Result;
use forebay_testkit::bytes;
use forebay_testkit::nodes::migrations::ended;
use forebay_testkit::nodes::scene::LEVEL_PATH;
use forebay_testkit::world::DEPLOY;

use super::{MIB, scene};

#[test]
fn the_example_migrates_loads_processes_and_migrates_out() -> Result<()> {
    let Some(scene) = scene("pipeline")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    kubectl.apply(scene.cluster.s3().secret("s3-keys"))?;
    let files = [
        ("day 1/a&b.txt", b"alpha\n".to_vec()),
        ("day 1/deep/empty", Vec::new()),
        ("large", bytes::random_hex(9 * MIB / 2)?.into_bytes()),
    ];
    for (path, content) in &files {
        scene.bucket.put(&format!("incoming/{path}"), content)?;
    }
    // Only the places are this test's own. The disk may be under the default `min-free-space`.
    let example = std::fs::read_to_string(format!("{DEPLOY}/examples/pipeline.yaml"))?
        .replace("s3://", &format!("s3://{}/", scene.bucket.name()))
        .replace("busybox:1", "localhost/busybox:1")
        .replace("/var/cache/forebay", LEVEL_PATH)
        .replace("profileName: native", "profileName: native, fuse: {options: {min-free-space: 256Mi}}");
    let _reserved = scene.cluster.reserve_csi_plugin()?;
    kubectl.apply(example)?;

    let copied = "Migrated: Copied 3 files (9.00MiB); 0 unchanged, 0 deleted.";
    assert_eq!(ended(kubectl, "datamigrate/fetch")?, copied);
    let loaded = ended(kubectl, "dataload/warm")?;
    assert!(loaded.starts_with("Loaded: Loaded 9.00MiB of 9.00MiB (3 of 3 files)"), "{loaded}");
    let processed = ended(kubectl, "dataprocess/convert")?;
    assert!(
        processed.starts_with("Processed") && processed.rsplit(' ').next() == loaded.rsplit(' ').next(),
        "{processed}"
    );
    assert_eq!(ended(kubectl, "datamigrate/publish")?, copied);

    let published = scene.bucket.list()?.into_iter().filter(|key| key.starts_with("outgoing/"));
    assert_eq!(published.count(), files.len());
    for (path, content) in files {
        assert!(scene.bucket.get(&format!("outgoing/{path}"))? == content.to_ascii_uppercase(), "{path}");
    }
    let objects = kubectl.get(&["datamigrates,jobs,pods,configmaps,events"])?.to_string();
    assert!(!objects.contains(&scene.cluster.s3().secret_key));
    Ok(())
}
