//! Whole conda environments, for programs that cannot be moved alone. Each is installed only on demand.

use std::fs;
use std::path::Path;

use anyhow::Result;
use forebay_testkit::programs;

use super::{Tools, conda};

const CLIENTS: &[&str] =
    &["python=3.12", "python-duckdb=1.5.1", "safetensors=0.8.0", "numpy=2.5.4", "git=2.56.0", "tar=1.35"];
const S3FS: &[&str] = &["s3fs-fuse=1.97"];

/// Puts the slow tests' clients, with a Python, in the cache's `share/clients`.
pub fn install_clients(tools: &Tools) -> Result<()> {
    let _lock = tools.lock()?;
    tools.provide("clients", &format!("{CLIENTS:?}"), |scratch, output| fetch(scratch, output, "clients", CLIENTS))
}

/// Puts s3fs, a peer in the benchmarks, in the cache's `share/s3fs`.
pub fn install_s3fs(tools: &Tools) -> Result<()> {
    let _lock = tools.lock()?;
    tools.provide("s3fs", &format!("{S3FS:?}"), |scratch, output| fetch(scratch, output, "s3fs", S3FS))
}

pub(super) fn fetch(scratch: &Path, output: &Path, name: &str, packages: &[&str]) -> Result<()> {
    let prefix = conda::create(&programs::find("micromamba")?, scratch, packages)?;
    fs::create_dir_all(output.join("share"))?;
    Ok(fs::rename(prefix, output.join("share").join(name))?)
}
