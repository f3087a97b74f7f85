//! The file system testers that are published as crates.

use std::path::Path;

use anyhow::{Context, Result};
use forebay_testkit::command;

use super::{Tools, keep};
use crate::cargo;

const FSX: &str = "fsx@0.3.2";
const PJDFSTEST: &str = "pjdfstest@0.2.2";

pub fn install_fsx(tools: &Tools) -> Result<()> {
    let _lock = tools.lock()?;
    tools.provide("fsx", FSX, |scratch, output| build(FSX, scratch, output))
}

/// Only a slow test needs it.
pub fn install_pjdfstest(tools: &Tools) -> Result<()> {
    let _lock = tools.lock()?;
    tools.provide("pjdfstest", PJDFSTEST, |scratch, output| build(PJDFSTEST, scratch, output))
}

/// Unoptimized, since both spend their time in the file system.
fn build(package: &str, scratch: &Path, output: &Path) -> Result<()> {
    let (name, _) = package.split_once('@').context("a crate has no version")?;
    let mut install = cargo::command();
    install.args(["install", package, "--locked", "--debug", "--config=profile.dev.debug=false"]);
    install.arg("--root").arg(scratch).arg("--target-dir").arg(scratch.join("target"));
    command::run(&mut install)?;
    keep(&scratch.join("bin").join(name), &output.join("bin"))
}
