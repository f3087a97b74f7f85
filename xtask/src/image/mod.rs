//! What goes into each image.

pub mod alluxio;
mod archive;
#[cfg(all(test, target_os = "linux"))]
mod dockerfile;
pub mod juicefs;
pub mod vineyard;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use forebay_testkit::cluster::layout::{BUSYBOX_IMAGE, FOREBAY_IMAGE};
use forebay_testkit::{command, programs};
use serde_json::json;

pub use self::archive::{Image, architecture, save};
use crate::tools::{self, Tools};
use crate::{cargo, libraries};

pub const MINIO_IMAGE: &str = "localhost/minio:1";
const RCLONE_IMAGE: &str = "docker.io/rclone/rclone:1.73.3";
const BIN: &str = "/usr/local/bin";
/// What the node agent runs.
const DISK_TOOLS: [&str; 7] = ["blkid", "findmnt", "losetup", "mdadm", "mke2fs", "mkfs.xfs", "mount"];

#[derive(clap::Args)]
pub struct Options {
    /// The file to write
    #[arg(default_value = "target/forebay-image.tar")]
    archive: PathBuf,
    /// The image's name in the archive
    #[arg(long, value_name = "NAME:TAG", default_value = FOREBAY_IMAGE)]
    tag: String,
    /// Build in the dev profile, which is quicker to build and slower to run
    #[arg(long)]
    dev: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { archive, tag, dev } = options;
    let has_tag = tag.rsplit_once(':').is_some_and(|(_, tag)| !tag.is_empty() && !tag.contains('/'));
    ensure!(has_tag, "--tag {tag} has no tag; write it like {FOREBAY_IMAGE}");
    // Now, not after minutes of work.
    let folder = std::path::absolute(archive)?.with_file_name("");
    std::fs::create_dir_all(folder).with_context(|| format!("cannot write {}", archive.display()))?;

    let mut image = forebay(&tools::install()?, &cargo::build(&mut cargo::build_command(*dev))?)?;
    image.name.clone_from(tag);
    save(vec![image], archive)?;
    println!("Saved {tag} for linux/{} as {}", architecture(), archive.display());
    Ok(())
}

/// Saves every image that the demo needs on a cluster of the user's.
pub fn save_all(tools: &Tools, binary: &Path, archive: &Path) -> Result<()> {
    let forebay = forebay(tools, binary)?;
    save(vec![forebay, busybox(tools)?, minio(tools)?], archive)
}

/// Forebay's one image: the operator, the CSI plugin, the node agent, and the native engine.
///
/// `binary` is `forebay`, and has `forebay-fs` beside it. The Dockerfile makes the same files, which a test holds.
pub fn forebay(tools: &Tools, binary: &Path) -> Result<Image> {
    let scratch = tempfile::tempdir()?;
    let own = strip_programs(binary, scratch.path())?;

    let config = json!({"Env": ["PATH=/usr/local/bin"], "Entrypoint": ["forebay"]});
    let mut image = Image::new(FOREBAY_IMAGE, config);
    let others = DISK_TOOLS.into_iter().map(programs::find);
    let programs = own.into_iter().map(Ok).chain(others).collect::<Result<Vec<_>>>()?;
    add_programs(&mut image, tools, BIN, &programs)?;
    add_system_files(&mut image)?;
    let roots = Path::new("/etc/ssl/certs/ca-certificates.crt");
    image.copy_file(roots, 0o644, &tools.ca_roots())?;
    // mke2fs looks here to refuse a device that is mounted.
    image.add_link(Path::new("/etc/mtab"), "/proc/mounts")?;
    Ok(image)
}

/// Copies `binary`, which is `forebay`, and the `forebay-fs` beside it to `folder`, without their symbols.
pub fn strip_programs(binary: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let strip = |name: &str| {
        let stripped = folder.join(name);
        command::run(Command::new("strip").arg("-o").arg(&stripped).arg(binary.with_file_name(name)))?;
        Ok(stripped)
    };
    ["forebay", cargo::FS_PROGRAM].into_iter().map(strip).collect()
}

/// For readers, and for the sandbox of every pod.
pub fn busybox(tools: &Tools) -> Result<Image> {
    busybox_as(tools, BUSYBOX_IMAGE, json!({"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]}))
}

fn busybox_as(tools: &Tools, name: &str, config: serde_json::Value) -> Result<Image> {
    let mut image = Image::new(name, config);
    let busybox = programs::find("busybox")?;
    let applets = command::run(Command::new(&busybox).arg("--list"))?;
    add_programs(&mut image, tools, "/bin", &[busybox])?;
    for applet in applets.lines().filter(|applet| *applet != "busybox") {
        image.add_link(&Path::new("/bin").join(applet), "busybox")?;
    }
    add_system_files(&mut image)?;
    Ok(image)
}

/// Stands in for rclone's own image, which the example engine and the example class run. That has BusyBox too.
pub fn rclone(tools: &Tools) -> Result<Image> {
    let config = json!({"Env": ["PATH=/usr/local/bin:/bin"], "Entrypoint": ["rclone"]});
    let mut image = busybox_as(tools, RCLONE_IMAGE, config)?;
    add_programs(&mut image, tools, BIN, &[programs::find("rclone")?, programs::find("fusermount3")?])?;
    // Given a link here, fusermount3 does not call mount(8) to keep the file up to date.
    image.add_link(Path::new("/etc/mtab"), "/proc/mounts")?;
    Ok(image)
}

fn minio(tools: &Tools) -> Result<Image> {
    let config = json!({"Env": ["PATH=/usr/local/bin"], "Entrypoint": ["minio"]});
    let mut image = Image::new(MINIO_IMAGE, config);
    add_programs(&mut image, tools, BIN, &[programs::find("minio")?])?;
    add_system_files(&mut image)?;
    Ok(image)
}

fn add_system_files(image: &mut Image) -> Result<()> {
    image.add_folder(Path::new("/tmp"), 0o1777)?;
    image.add_folder(Path::new("/root"), 0o700)?;
    image.add_file(Path::new("/etc/passwd"), 0o644, b"root:x:0:0::/root:\n")?;
    image.add_file(Path::new("/etc/group"), 0o644, b"root:x:0:\n")
}

fn add_programs(image: &mut Image, tools: &Tools, bin: &str, programs: &[PathBuf]) -> Result<()> {
    let mut needed = BTreeSet::new();
    for program in programs {
        image.copy_file(&beside(Path::new(bin), program)?, 0o755, program)?;
        needed.extend(libraries::needed_by(program, &[tools.lib()])?);
    }
    let is_named = |path: &Path, prefix: &str| {
        let name = path.file_name().unwrap_or_default();
        name.to_string_lossy().starts_with(prefix)
    };
    // With no cache of libraries, the loader looks only in the folders built into it. libc is in one.
    let libc = needed.iter().find(|path| is_named(path, "libc.so"));
    let searched = libc.and_then(|libc| libc.parent());
    for library in &needed {
        let path = match searched {
            Some(folder) if !is_named(library, "ld-") => beside(folder, library)?,
            _ => library.clone(),
        };
        image.copy_file(&path, 0o755, library)?;
    }
    Ok(())
}

fn beside(folder: &Path, file: &Path) -> Result<PathBuf> {
    Ok(folder.join(file.file_name().context("a file has no name")?))
}
