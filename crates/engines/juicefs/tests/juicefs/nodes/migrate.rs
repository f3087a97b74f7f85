//! DataMigrate into a real JuiceFS, and from there into a native Dataset.

use anyhow::Result;
use forebay_testkit::nodes::migrations::{in_dataset, migrate};
use forebay_testkit::nodes::scene::{Scene, from_secret};
use forebay_testkit::{bytes, valkey};
use serde_json::json;

use super::{apply_pair, on};

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_a_bucket_is_copied_in_by_two_pods_and_the_volume_out_to_another_engine() -> Result<()> {
    let Some(scene) = Scene::for_profile("native", "from-juicefs")? else { return Ok(()) };
    scene.enforce("privileged")?;
    let kubectl = &scene.kubectl;
    let s3 = scene.cluster.s3();
    let meta_url = valkey::start(kubectl, "CANARY")?;
    scene.secret("jfs", json!({"metaurl": meta_url, "access-key": s3.access_key, "secret-key": s3.secret_key}))?;
    let bucket = format!("{}/{}", scene.relay.endpoint(), scene.bucket.name());
    apply_pair(kubectl, "ReadWriteMany", &json!({"storage": "minio", "bucket": bucket}), 1)?;
    scene.dataset("ReadWriteMany", &[scene.mount("out", "out")])?;
    scene.runtime("64Mi", json!({}))?;
    let large = bytes::random(9 << 20)?;
    scene.bucket.put("in/deep/large", &large)?;
    for name in ["a", "b", "c"] {
        scene.bucket.put(&format!("in/{name}"), name)?;
    }

    let secrets = [from_secret("access-key", "s3", "id"), from_secret("secret-key", "s3", "key")];
    let uri = format!("{}/in/", bucket.replace("http://", "minio://"));
    let source = json!({"externalStorage": {"uri": uri, "encryptOptions": secrets}});
    let copy_in = |name, rest| migrate(kubectl, name, source.clone(), in_dataset("fs", "/copy/"), rest);
    let _reserved = scene.cluster.reserve_csi_plugin()?;
    let outcome = copy_in("first", json!({"parallelism": 2, "runtimeType": "juicefs"}))?;
    assert_eq!(outcome, "Migrated: Copied 4 files (9.00MiB); 0 unchanged, 0 deleted.");
    scene.bucket.put("in/a", "A")?;
    scene.bucket.delete("in/b")?;
    let outcome = copy_in("second", json!({"options": {"delete-dst": ""}}))?;
    assert!(
        outcome.starts_with("Migrated: Copied 1 file ") && outcome.ends_with("2 unchanged, 1 deleted."),
        "{outcome}"
    );
    assert_eq!(on("node1", &["sh", "-c", "cd /mnt/copy; cat a; ls -A"]).run(kubectl)?, "Aa\nc\ndeep\n");

    // From the mount's root, where JuiceFS also lists its control files.
    let outcome = migrate(kubectl, "out", in_dataset("fs", ""), in_dataset("data", "/out"), json!({}))?;
    assert_eq!(outcome, "Migrated: Copied 3 files (9.00MiB); 0 unchanged, 0 deleted.");
    assert!(scene.bucket.get("out/copy/deep/large")? == large && scene.text("out/copy/a")? == "A");
    let objects = kubectl.get(&["datamigrates,jobs,configmaps,events"])?.to_string();
    assert!(!objects.contains("CANARY") && !objects.contains(&s3.secret_key));
    Ok(())
}
