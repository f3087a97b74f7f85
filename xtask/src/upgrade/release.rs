//! The last release, built from this repository's history by its own tasks.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use forebay_testkit::command;

use crate::{cargo, progress};

const COMMIT: &str = "3d3297a4f2473dd4761eeab495fc4061c70672e9";
pub const IMAGE: &str = "localhost/forebay:last-release";

pub struct Release {
    /// Its `forebay`.
    pub program: PathBuf,
    /// Holds [`IMAGE`].
    pub archive: PathBuf,
}

/// Builds it unless an earlier run has. Call it before entering a cluster, which has no way to a registry.
pub fn build() -> Result<Release> {
    let source = cargo::workspace_root().join("target/upgrade").join(COMMIT);
    let target = source.join("target");
    let release = Release { program: target.join("debug/forebay"), archive: target.join("image.tar") };
    if release.program.exists() && release.archive.exists() {
        return Ok(release);
    }

    progress::step(&format!("Building the last release in {}", source.display()))?;
    let mut git = Command::new("git");
    let files = command::pipe(git.current_dir(cargo::workspace_root()).args(["archive", COMMIT]), &[])
        .with_context(|| format!("cannot read commit {COMMIT}; in a shallow clone, run `git fetch --unshallow`"))?;
    fs::create_dir_all(&source)?;
    command::pipe(Command::new("tar").arg("-xf-").current_dir(&source), &files)?;

    let draft = release.archive.with_extension("part");
    let mut image = cargo::command();
    image.current_dir(&source).env("CARGO_TARGET_DIR", &target).env("CARGO_INCREMENTAL", "0");
    cargo::show(image.args(["xtask", "image", "--dev", "--tag", IMAGE]).arg(&draft))?;
    fs::rename(draft, &release.archive)?;
    Ok(release)
}
