//! Vineyard's server and its Python client, as their makers publish them on PyPI.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use forebay_testkit::command;

use super::{Tools, environments};

const PYTHON: &[&str] = &["pip", "python=3.11"];
/// Only what the client imports. It needs `pkg_resources`, which later versions of setuptools lack.
const WHEELS: &[&str] = &[
    "makefun==1.16.0",
    "numpy==2.4.6",
    "pandas==3.1.2",
    "psutil==7.2.2",
    "pyarrow==27.0.0",
    "python-dateutil==4.0.0",
    "pyyaml==6.0.5",
    "setuptools==80.9.0",
    "six==1.17.0",
    "sortedcontainers==2.4.0",
    "vineyard-bdist==0.24.2",
    "vineyard==0.24.2",
];
const FOLDER: &str = "share/vineyard";

/// Puts a Python with the client in the cache's `share/vineyard`, and returns the path of `vineyardd`.
pub fn install(tools: &Tools) -> Result<PathBuf> {
    let _lock = tools.lock()?;
    tools.provide("vineyard", &format!("{PYTHON:?} {WHEELS:?}"), fetch)?;
    Ok(tools.dir().join(FOLDER).join("lib/python3.11/site-packages/vineyard/bdist/vineyardd"))
}

fn fetch(scratch: &Path, output: &Path) -> Result<()> {
    environments::fetch(scratch, output, "vineyard", PYTHON)?;
    let mut pip = Command::new(output.join(FOLDER).join("bin/python"));
    pip.args(["-m", "pip", "install", "--no-cache-dir", "--no-deps", "--only-binary=:all:"]);
    command::run(pip.args(WHEELS)).map(drop)
}
