//! What the operator sees of a configuration.

use forebay_rclone::{Checked, Error, check};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};
use serde_json::{Value, json};

fn checked(mounts: Value, modes: &[&str], runtime: Value) -> Result<Checked, Error> {
    check(&json!({"mounts": mounts, "accessModes": modes, "runtimeOptions": runtime}).to_string())
}

fn bucket(options: Value) -> Value {
    json!({"mountPoint": "s3://b", "name": "b", "options": options})
}

#[test]
fn writable_takes_a_write_mode_and_a_mount_that_can_be_written() {
    let web = json!({"mountPoint": "https://h/", "name": "w"});
    let read_only = json!({"mountPoint": "s3://b", "name": "r", "readOnly": true});
    for (mounts, mode, runtime, writable) in [
        (json!([bucket(json!({}))]), "ReadOnlyMany", json!({}), false),
        (json!([bucket(json!({})), web]), "ReadWriteOnce", json!({}), true),
        (json!([bucket(json!({}))]), "ReadWriteMany", json!({"ro": ""}), false),
        (json!([read_only, web]), "ReadWriteMany", Value::Null, false),
    ] {
        assert_eq!(checked(mounts, &[mode], runtime).unwrap().writable, writable);
    }
}

#[test]
fn options_that_do_nothing_are_named() {
    let options = json!({"alluxio.underfs.s3.inherit.acl": "false", "region": "r"});
    let runtime = json!({"kernel_cache": "", "allow_other": "", "dir-cache-time": "1s"});
    assert_eq!(
        checked(json!([bucket(options)]), &[], runtime).unwrap().ignored,
        [
            r#"option "alluxio.underfs.s3.inherit.acl" of spec.mounts[0]"#,
            r#"option "kernel_cache" of the runtime's spec.fuse.options"#,
        ]
    );
}

#[test]
fn a_refusal_names_the_field_and_quotes_no_value() {
    let at = |url: &str| json!({"mountPoint": url, "name": "b"});
    let first = json!({"mountPoint": "s3://a", "name": "a"});
    for (second, words) in [
        (at("s3://key:CANARY@b"), "spec.mounts[1].mountPoint must not hold a user"),
        (at("https://h/?token=CANARY"), "spec.mounts[1].mountPoint must be a folder"),
        (at("hdfs://CANARY/"), "spec.mounts[1].mountPoint must start with"),
        (at("oss://b"), r#"spec.mounts[1] needs the server's address"#),
        (at("az://c"), r#"spec.mounts[1] needs its storage account"#),
        (json!({"mountPoint": "s3://b"}), "spec.mounts[1].name is empty"),
        (json!({"mountPoint": "s3://b", "path": "/k=v"}), "spec.mounts[1].path holds ="),
        (json!({"mountPoint": "s3://b", "path": "/a/b"}), "spec.mounts[1].path is at or inside"),
        (bucket(json!({"secret-key": "CANARY"})), "spec.mounts[1] has a secret key but no"),
        (bucket(json!({"url": "http://u:CANARY@h"})), r#"option "url" of spec.mounts[1] must"#),
        (bucket(json!({"chunk_size": "CANARY"})), r#"option "chunk_size" of spec.mounts[1] must"#),
        (bucket(json!({"region": "CANARY", "fs.s3.region": "x"})), "both set region"),
        (bucket(json!({"global.password_command": "CANARY"})), "could run a program"),
        (bucket(json!("CANARY")), "config.json is malformed"),
    ] {
        let error = checked(json!([first, second]), &[], json!({})).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("CANARY"), "{error}");
    }
}

/// Text made of the characters that the parsers split on.
fn tricky() -> impl Strategy<Value = String> {
    let pieces = ["/", "://", ":", "@", ".", "..", "=", " ", "\"", "\n", "é", "1", "a", "s", "M", "["];
    vec(select(pieces.to_vec()), 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_input_passes_or_is_refused_by_field(
        scheme in select(vec!["s3://", "s3://b/", "gs://b", "wasbs://c@a.blob.", "http://", ""]),
        rest in tricky(),
        path in tricky(),
        options in btree_map(select(vec!["endpoint", "bucket", "chunk_size", "x"]), tricky(), 0..2),
        runtime in btree_map(select(vec!["timeout", "bwlimit", "umask", "x"]), tricky(), 0..2),
    ) {
        let url = format!("{scheme}{rest}");
        let mount = json!({"mountPoint": url, "name": "m", "path": path, "options": options});
        match checked(json!([mount]), &["ReadWriteMany"], json!(runtime)) {
            Ok(checked) => {
                let unknown = [&options, &runtime].iter().filter(|o| o.contains_key("x")).count();
                let named = checked.ignored.iter().filter(|field| field.contains("\"x\"")).count();
                prop_assert_eq!(named, unknown);
            }
            Err(error) => {
                let error = error.to_string();
                prop_assert!(error.contains("spec.mounts[0]") || error.contains("spec.fuse.options"));
            }
        }
    }

    #[test]
    fn a_password_in_a_url_is_refused_and_never_quoted(
        scheme in select(vec!["s3", "gs", "az", "wasbs", "https"]),
        tail in tricky(),
    ) {
        let url = format!("{scheme}://user:CANARY{tail}@host.blob.example/x");
        for mount in [json!({"mountPoint": url, "name": "m"}), bucket(json!({"endpoint": url}))] {
            let error = checked(json!([mount]), &[], json!({})).unwrap_err();
            prop_assert!(!error.to_string().contains("CANARY"));
        }
    }
}

#[test]
fn only_what_a_running_pod_cannot_follow_is_fixed() {
    let (id, key) = ("/etc/fluid/secrets/s/id", "/etc/fluid/secrets/s/key");
    let of = |mounts: Value, runtime: Value| checked(mounts, &[], runtime).unwrap();
    let azure = json!({"mountPoint": "az://c", "name": "c", "options": {"account": "a", "key": key}});
    let before = of(json!([bucket(json!({})), azure]), json!({}));
    assert_eq!(before.fixed_secrets, [key]);
    assert_eq!(
        of(json!([azure, bucket(json!({"akId": id, "akSecret": id, "unknown": ""}))]), json!({})).fixed,
        before.fixed
    );
    for (mounts, runtime) in [
        (json!([azure]), json!({})),
        (json!([bucket(json!({"endpoint": "h"})), azure]), json!({})),
        (json!([bucket(json!({})), azure]), json!({"transfers": "2"})),
    ] {
        assert_ne!(of(mounts, runtime).fixed, before.fixed);
    }
}
