//! The engine, as a program knows it.

use forebay_core::catalog::{Entry, hadoop_names};

use crate::AlluxioEngine;
use crate::engine::ENGINE;

const ENDPOINT: &str = "alluxio.underfs.s3.endpoint";
/// What a store with its own endpoint needs.
const WITH_ENDPOINT: [(&str, &str); 2] =
    [("alluxio.underfs.s3.disable.dns.buckets", "true"), ("alluxio.underfs.s3.inherit.acl", "false")];

/// AlluxioRuntimes.
pub fn entry() -> Entry {
    let mut entry = Entry::cache(ENGINE, "AlluxioRuntime", |_| AlluxioEngine);
    entry.starter.option_names = |scheme| match scheme {
        "s3" | "s3a" => [ENDPOINT, "alluxio.underfs.s3.region", "s3a.accessKeyId", "s3a.secretKey"].map(String::from),
        _ => hadoop_names(scheme),
    };
    entry.starter.finish_mount = |mount| {
        let options = mount.get_mut("options").and_then(|it| it.as_object_mut());
        if let Some(options) = options.filter(|it| it.contains_key(ENDPOINT)) {
            for (name, value) in WITH_ENDPOINT {
                options.entry(name).or_insert(value.into());
            }
        }
    };
    entry
}
