//! An image that runs Vineyard in tests. Like its makers', it has both vineyardd and etcd.

use anyhow::Result;
use forebay_testkit::cluster::layout::VINEYARD_IMAGE;
use forebay_testkit::programs;
use serde_json::json;

use super::{BIN, Image, add_programs, busybox_as};
use crate::{progress, tools};

/// Call it before entering a cluster, which has no way to a registry. Pods get the Python client from their node.
pub fn build() -> Result<Image> {
    progress::step("Building an image with Vineyard and etcd")?;
    let tools = tools::install()?;
    let vineyardd = tools::vineyard::install(&tools)?;
    let mut image = busybox_as(&tools, VINEYARD_IMAGE, json!({"Env": ["PATH=/usr/local/bin:/bin"]}))?;
    add_programs(&mut image, &tools, BIN, &[vineyardd, programs::find("etcd")?])?;
    Ok(image)
}
