//! Registers the engine with the operator and the command line.

use forebay_core::catalog::Entry;
use serde_json::Value;

use crate::AlluxioEngine;
use crate::names::ENGINE;

const ENDPOINT: &str = "alluxio.underfs.s3.endpoint";
/// What a store with its own endpoint needs.
const WITH_ENDPOINT: [(&str, &str); 2] =
    [("alluxio.underfs.s3.disable.dns.buckets", "true"), ("alluxio.underfs.s3.inherit.acl", "false")];

const GCS_KEY_ID: &str = "fs.gcs.accessKeyId";
/// Only Alluxio's first GCS client takes HMAC keys.
const WITH_GCS_HMAC: (&str, &str) = ("alluxio.underfs.gcs.version", "1");

/// AlluxioRuntimes.
pub fn entry() -> Entry {
    let mut entry = Entry::cache(ENGINE, "AlluxioRuntime", |_| AlluxioEngine);
    entry.adapt_sidecar = crate::build::fuse::adapt_sidecar;
    entry.starter.option_names = option_names;
    entry.starter.finish_mount = finish_mount;
    entry
}

fn option_names(scheme: &str) -> [String; 4] {
    let names = match scheme {
        "s3" | "s3a" => [ENDPOINT, "alluxio.underfs.s3.region", "s3a.accessKeyId", "s3a.secretKey"],
        "oss" => ["fs.oss.endpoint", "", "fs.oss.accessKeyId", "fs.oss.accessKeySecret"],
        "cos" => ["", "fs.cos.region", "fs.cos.access.key", "fs.cos.secret.key"],
        "obs" => ["fs.obs.endpoint", "", "fs.obs.accessKey", "fs.obs.secretKey"],
        "gs" => ["", "", GCS_KEY_ID, "fs.gcs.secretAccessKey"],
        _ => [""; 4],
    };
    names.map(String::from)
}

fn finish_mount(mount: &mut Value) {
    let has_endpoint = mount.get("options").is_some_and(|options| options.get(ENDPOINT).is_some());
    let has_gcs_keys = mount["encryptOptions"].as_array().into_iter().flatten().any(|key| key["name"] == GCS_KEY_ID);
    let defaults = WITH_ENDPOINT.into_iter().filter(|_| has_endpoint).chain(has_gcs_keys.then_some(WITH_GCS_HMAC));
    for (name, value) in defaults {
        if mount["options"][name].is_null() {
            mount["options"][name] = value.into();
        }
    }
}
