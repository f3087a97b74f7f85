//! The release archive: `forebay`, under its own name and as a plugin of kubectl, and `forebay-fs`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use forebay_testkit::bytes::sha256;
use forebay_testkit::command;

use crate::{cargo, image};

#[derive(clap::Args)]
pub struct Options {
    /// The folder for the archive and its checksum
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
    /// The image that this program's `forebay install` installs by default
    #[arg(long, value_name = "NAME:TAG")]
    image: Option<String>,
    /// Build in the dev profile, which is quicker to build and slower to run
    #[arg(long)]
    dev: bool,
}

pub fn run(options: &Options) -> Result<()> {
    fs::create_dir_all(&options.out).with_context(|| format!("cannot make {}", options.out.display()))?;
    let mut build = cargo::build_command(options.dev);
    build.envs(options.image.iter().map(|image| ("FOREBAY_RELEASE_IMAGE", image)));
    let binary = cargo::build(&mut build)?;

    let name = format!("forebay-{}-{}-{}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, image::architecture());
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().join(&name);
    fs::create_dir(&folder)?;
    image::strip_programs(&binary, &folder)?;
    symlink("forebay", folder.join("kubectl-forebay"))?;
    fs::copy(cargo::workspace_root().join("LICENSE"), folder.join("LICENSE"))?;

    // With no owners and no times, so that the same program gives the same archive.
    let mut tar = tar::Builder::new(Vec::new());
    tar.mode(tar::HeaderMode::Deterministic);
    tar.follow_symlinks(false);
    for file in ["LICENSE", "forebay", cargo::FS_PROGRAM, "kubectl-forebay"] {
        tar.append_path_with_name(folder.join(file), format!("{name}/{file}"))?;
    }
    let archive = command::pipe(Command::new("gzip").arg("-n"), &tar.into_inner()?)?;

    let file = options.out.join(format!("{name}.tar.gz"));
    fs::write(&file, &archive).with_context(|| format!("cannot write {}", file.display()))?;
    fs::write(file.with_added_extension("sha256"), format!("{}  {name}.tar.gz\n", sha256(&archive)))?;
    println!("{}", file.display());
    Ok(())
}
