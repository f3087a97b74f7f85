//! Writes images in the format of `docker save`, with no daemon and no registry.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use forebay_testkit::bytes::sha256;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

/// An image of one layer. Times and owners are zero, so the same files give the same digest.
pub struct Image {
    pub name: String,
    config: Value,
    layer: Builder<Vec<u8>>,
    folders: Vec<PathBuf>,
}

impl Image {
    /// `config` holds `Env`, `Entrypoint` and the like.
    pub fn new(name: &str, config: Value) -> Self {
        Self { name: name.into(), config, layer: Builder::new(Vec::new()), folders: Vec::new() }
    }

    pub fn add_folder(&mut self, path: &Path, mode: u32) -> Result<()> {
        if path.parent().is_none() || self.folders.iter().any(|added| added == path) {
            return Ok(());
        }
        self.folders.push(path.into());
        let name = self.prepare(path)?;
        let mut header = header(EntryType::Directory, mode, 0);
        Ok(self.layer.append_data(&mut header, name, io::empty())?)
    }

    pub fn add_file(&mut self, path: &Path, mode: u32, content: &[u8]) -> Result<()> {
        let name = self.prepare(path)?;
        let mut header = header(EntryType::Regular, mode, content.len());
        Ok(self.layer.append_data(&mut header, name, content)?)
    }

    pub fn copy_file(&mut self, path: &Path, mode: u32, source: &Path) -> Result<()> {
        let content = fs::read(source).with_context(|| format!("reading {}", source.display()))?;
        self.add_file(path, mode, &content)
    }

    pub fn add_link(&mut self, path: &Path, target: &str) -> Result<()> {
        let name = self.prepare(path)?;
        let mut header = header(EntryType::Symlink, 0o777, 0);
        Ok(self.layer.append_link(&mut header, name, target)?)
    }

    /// The path and the mode of each entry.
    #[cfg(test)]
    pub fn entries(self) -> Result<std::collections::BTreeSet<(PathBuf, u32)>> {
        let layer = self.layer.into_inner()?;
        let mut layer = tar::Archive::new(&layer[..]);
        let entries = layer.entries()?.map(|entry| {
            let entry = entry?;
            Ok((entry.path()?.into_owned(), entry.header().mode()?))
        });
        entries.collect()
    }

    /// Adds the folders above `path`, and returns its name in the layer.
    fn prepare<'a>(&mut self, path: &'a Path) -> Result<&'a Path> {
        if let Some(parent) = path.parent() {
            self.add_folder(parent, 0o755)?;
        }
        Ok(path.strip_prefix("/")?)
    }
}

pub fn save(images: Vec<Image>, archive: &Path) -> Result<()> {
    let file = File::create(archive).with_context(|| format!("creating {}", archive.display()))?;
    let mut tar = Builder::new(file);
    let mut manifest = Vec::new();
    for image in images {
        let layer = image.layer.into_inner()?;
        let digest = sha256(&layer);
        let config = json!({
            "os": "linux",
            "architecture": architecture(),
            "config": image.config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        })
        .to_string();
        let layer_name = format!("{digest}.tar");
        let config_name = format!("{}.json", sha256(config.as_bytes()));
        append(&mut tar, &layer_name, &layer)?;
        append(&mut tar, &config_name, config.as_bytes())?;
        manifest.push(json!({"RepoTags": [image.name], "Config": config_name, "Layers": [layer_name]}));
    }
    append(&mut tar, "manifest.json", &serde_json::to_vec(&manifest)?)?;
    Ok(tar.finish()?)
}

fn append(tar: &mut Builder<impl Write>, name: &str, content: &[u8]) -> io::Result<()> {
    let mut header = header(EntryType::Regular, 0o644, content.len());
    tar.append_data(&mut header, name, content)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

/// This machine's architecture, as Go names it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
