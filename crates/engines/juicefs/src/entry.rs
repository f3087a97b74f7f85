//! Registers the engine with the operator and the command line.

use clap::Parser;
use forebay_core::cache::literal;
use forebay_core::catalog::Entry;
use forebay_launcher::plan::{SIDECAR_VARIABLE, key};
use forebay_launcher::{Host, Launcher, address};
use serde_json::{Value, json};

use crate::engine::JuiceFsEngine;
use crate::http_client;
use crate::names::{ENGINE, launcher};

/// JuiceFSRuntimes, and the launcher in their pods.
pub fn entry() -> Entry {
    let mut entry = Entry::cache(ENGINE, "JuiceFSRuntime", |image| JuiceFsEngine::new(image));
    entry.program = Some(|args, shutdown| {
        let host = Host { command: launcher(&[]), http_head: http_client::head };
        Box::pin(Launcher::parse_from(args).run(host, shutdown))
    });
    entry.adapt_sidecar = |fuse, _, _| fuse.env.get_or_insert_default().push(literal(SIDECAR_VARIABLE, "true"));
    entry.starter.mounts_at_root = true;
    entry.starter.finish_mount = finish_mount;
    entry.starter.caveat =
        "JuiceFS keeps files in the bucket in its own format, so those that are there now do not show.";
    entry
}

/// `s3://BUCKET` stands for a volume in that bucket. The Secret with its credentials has the `metaurl` too.
fn finish_mount(mount: &mut Value) {
    let address = mount["mountPoint"].as_str().unwrap_or_default().trim_end_matches('/');
    if let Some(bucket) = address.strip_prefix("s3://").filter(|name| !name.contains('/')).map(String::from) {
        let mut take = |name: &str| Some(mount["options"].as_object_mut()?.remove(name)?.as_str()?.to_owned());
        let (storage, url) = address::options(&bucket, take("endpoint").as_deref(), take("region").as_deref());
        mount["options"][key::STORAGE] = storage.into();
        mount["options"][key::BUCKET] = url.into();
        mount["mountPoint"] = "juicefs:///".into();
    }
    let has_database = !mount["options"][key::META_URL].is_null();
    let Some(secret_options) = mount.get_mut("encryptOptions").and_then(Value::as_array_mut) else { return };
    if let Some(first) = secret_options.first().filter(|_| {
        !has_database
            && secret_options.iter().all(|option| option["name"] != key::META_URL && option["name"] != key::TOKEN)
    }) {
        let secret = json!({"name": first["valueFrom"]["secretKeyRef"]["name"], "key": key::META_URL});
        secret_options.push(json!({"name": key::META_URL, "valueFrom": {"secretKeyRef": secret}}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_becomes_a_volume_in_it() {
        let secret = |name: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "jfs", "key": name}}});
        for (options, storage, bucket) in [
            (json!({"endpoint": "http://minio:9000/"}), "minio", "http://minio:9000/data"),
            (json!({"region": "eu-west-1"}), "s3", "https://data.s3.eu-west-1.amazonaws.com"),
        ] {
            let mut mount =
                json!({"mountPoint": "s3://data", "options": options, "encryptOptions": [secret("access-key")]});
            finish_mount(&mut mount);
            let options = json!({"storage": storage, "bucket": bucket});
            let secret_options = ["access-key", "metaurl"].map(secret);
            assert_eq!(
                mount,
                json!({"mountPoint": "juicefs:///", "options": options, "encryptOptions": secret_options})
            );
        }
    }
}
