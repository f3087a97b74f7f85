//! What is in use during the upgrade.

mod admission;
mod alluxio;
mod juicefs;
mod nodeconfig;
mod operations;
mod profile;
mod rclone;
mod sharing;
mod unsent;

use std::ffi::OsString;

use anyhow::{Result, bail};
use forebay_testkit::Cluster;

use super::Upgrade;
use crate::image::{self, Image};

pub struct Case {
    pub name: &'static str,
    pub run: fn(&Cluster, Upgrade) -> Result<()>,
    /// Builds an image that it needs beside Forebay's and busybox.
    pub image: Option<fn() -> Result<Image>>,
}

static CASES: [Case; 11] = [
    Case { name: "rclone-read-only", run: rclone::read_only, image: None },
    Case { name: "rclone-writable", run: rclone::writable, image: None },
    Case { name: "rclone-crash", run: rclone::crash, image: None },
    Case { name: "unsent", run: unsent::run, image: None },
    Case { name: "sharing", run: sharing::run, image: None },
    Case { name: "profile", run: profile::run, image: None },
    Case { name: "operations", run: operations::run, image: None },
    Case { name: "admission", run: admission::run, image: None },
    Case { name: "nodeconfig", run: nodeconfig::run, image: None },
    Case { name: "juicefs", run: juicefs::run, image: Some(image::juicefs::build) },
    Case { name: "alluxio", run: alluxio::run, image: Some(image::alluxio::build) },
];

/// The cases with these names. With no name, all.
pub fn choose(names: &[OsString]) -> Result<Vec<&'static Case>> {
    if !names.is_empty() {
        if let Some(name) = names.iter().find(|name| CASES.iter().all(|case| *name != case.name)) {
            let known: Vec<_> = CASES.iter().map(|case| case.name).collect();
            bail!("there is no case {}; the cases are {}", name.display(), known.join(", "));
        }
        return Ok(CASES.iter().filter(|case| names.iter().any(|name| name == case.name)).collect());
    }
    Ok(CASES.iter().collect())
}
