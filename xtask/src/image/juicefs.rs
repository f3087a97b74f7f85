//! An image that runs JuiceFS in tests, and Valkey too.

use anyhow::Result;
use forebay_testkit::cluster::layout::JUICEFS_IMAGE;
use forebay_testkit::programs;
use serde_json::json;

use super::{BIN, Image, add_programs, busybox_as};
use crate::{progress, tools};

/// Call it before entering a cluster, which has no way to a registry.
pub fn build() -> Result<Image> {
    progress::step("Building an image with JuiceFS and Valkey")?;
    let tools = tools::install()?;
    let bin = tools::juicefs::install(&tools)?.join("bin");
    // Tests must not ask a cloud for keys.
    let config = json!({"Env": ["PATH=/usr/local/bin:/bin", "AWS_EC2_METADATA_DISABLED=true"]});
    let mut image = busybox_as(&tools, JUICEFS_IMAGE, config)?;
    add_programs(
        &mut image,
        &tools,
        BIN,
        &[bin.join("juicefs"), bin.join("valkey-server"), programs::find("fusermount3")?],
    )?;
    image.add_link(std::path::Path::new("/etc/mtab"), "/proc/mounts")?;
    Ok(image)
}
