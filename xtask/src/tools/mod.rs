//! Installs the programs that the tests and the demo need into the cache folder.
//!
//! Each source is unpacked in a scratch folder and renamed into `store/` when it is whole, under a
//! name that changes with its pins. `bin/`, `lib/`, `cni/` and `share/` hold links into the store.

pub mod alluxio;
mod conda;
pub mod crates;
pub mod debian;
pub mod environments;
pub mod juicefs;
mod stores;
pub mod vineyard;

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forebay_testkit::{bytes, programs};

/// The cache folder.
pub struct Tools(PathBuf);

impl Tools {
    /// The folder, whether or not anything is installed in it.
    pub fn locate() -> Result<Self> {
        programs::cache_dir().map(Self)
    }

    #[cfg(test)]
    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// The libraries that the programs need.
    pub fn lib(&self) -> PathBuf {
        self.0.join("lib")
    }

    /// The public certificate authorities, in PEM.
    pub fn ca_roots(&self) -> PathBuf {
        self.0.join("share/cacert.pem")
    }

    /// Runs `fetch(scratch, output)` unless the store has its result, and links to that result.
    fn provide(&self, source: &str, pins: &str, fetch: fn(&Path, &Path) -> Result<()>) -> Result<()> {
        let digest = bytes::sha256(pins.as_bytes());
        let entry = Path::new("store").join(format!("{source}-{}", &digest[..12]));
        if !self.0.join(&entry).exists() {
            eprintln!("Installing tools from {source} into {}", self.0.display());
            let scratch = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(self.0.join("store"))?;
            let output = scratch.path().join("output");
            fetch(scratch.path(), &output).with_context(|| format!("cannot install the tools from {source}"))?;
            fs::rename(output, self.0.join(&entry))?;
        }
        self.link(&entry)
    }

    fn link(&self, entry: &Path) -> Result<()> {
        for folder in fs::read_dir(self.0.join(entry))? {
            let folder = folder?;
            let links = self.0.join(folder.file_name());
            fs::create_dir_all(&links)?;
            for file in fs::read_dir(folder.path())? {
                let name = file?.file_name();
                // Relative, because the nodes see the cache under another path.
                let target = Path::new("..").join(entry).join(folder.file_name());
                replace_link(&links.join(&name), &target.join(&name))?;
            }
        }
        Ok(())
    }

    fn lock(&self) -> Result<File> {
        fs::create_dir_all(self.0.join("store")).with_context(|| format!("cannot make {}", self.0.display()))?;
        let lock = File::create(self.0.join("store/lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            eprintln!("Waiting for another installation of the tools");
        }
        lock.lock()?;
        Ok(lock)
    }

    fn remove_interrupted_work(&self) -> Result<()> {
        for entry in fs::read_dir(self.0.join("store"))? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX) {
                // The download of a killed run may still be writing there. A later run gets it.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }
}

const SCRATCH_PREFIX: &str = "scratch-";

/// Installs what is missing. With nothing to do it takes milliseconds, and no network.
pub fn install() -> Result<Tools> {
    ensure!(cfg!(target_os = "linux"), "the pinned tools need Linux");
    let tools = Tools::locate()?;
    let _lock = tools.lock()?;
    tools.remove_interrupted_work()?;
    tools.provide("conda-forge", &conda::pins(), conda::fetch)?;
    tools.provide("conda-forge-packaging", &conda::packaging_pins(), conda::fetch_packaging)?;
    if debian::is_available() {
        tools.provide("apt", &debian::pins()?, debian::fetch)?;
    } else {
        debian::report_missing();
    }
    Ok(tools)
}

/// Also installs the servers and testers that only the tests need.
pub fn install_for_tests() -> Result<Tools> {
    let tools = install()?;
    stores::install(&tools)?;
    alluxio::install(&tools)?;
    vineyard::install(&tools)?;
    crates::install_fsx(&tools)?;
    Ok(tools)
}

fn replace_link(link: &Path, target: &Path) -> Result<()> {
    match fs::read_link(link) {
        Ok(current) if current == target => return Ok(()),
        Ok(current) if current.starts_with("../store") => fs::remove_file(link)?,
        // Anything else under that name is someone else's, and makes `symlink` fail.
        _ => {}
    }
    symlink(target, link).with_context(|| format!("cannot make the link {}", link.display()))
}

/// Copies `file`, or what it links to, into `folder`.
fn keep(file: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let name = file.file_name().context("a file has no name")?;
    fs::copy(file, folder.join(name)).with_context(|| format!("cannot copy {}", file.display()))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    fn fetch_version(version: &str, output: &Path) -> Result<()> {
        fs::create_dir_all(output.join("bin"))?;
        Ok(fs::write(output.join("bin/tool"), version)?)
    }

    fn cache() -> Result<(tempfile::TempDir, Tools)> {
        let dir = tempfile::tempdir()?;
        let tools = Tools::at(dir.path().into());
        tools.lock()?;
        Ok((dir, tools))
    }

    #[test]
    fn fetches_again_only_after_a_failure_or_a_new_pin() -> Result<()> {
        let (_dir, tools) = cache()?;
        let tool = tools.bin().join("tool");
        let failed = tools.provide("test", "1", |_, output| {
            fetch_version("half", output)?;
            bail!("cut off")
        });
        assert!(failed.is_err() && !tool.exists());

        tools.provide("test", "1", |_, output| fetch_version("1", output))?;
        tools.provide("test", "1", |_, _| bail!("fetched twice"))?;
        assert_eq!(fs::read_to_string(&tool)?, "1");

        tools.provide("test", "2", |_, output| fetch_version("2", output))?;
        assert_eq!(fs::read_to_string(&tool)?, "2");
        Ok(())
    }

    #[test]
    fn leaves_a_file_of_the_same_name_alone() -> Result<()> {
        let (_dir, tools) = cache()?;
        fetch_version("the user's", tools.dir())?;
        let result = tools.provide("test", "1", |_, output| fetch_version("1", output));
        assert!(result.is_err());
        assert_eq!(fs::read_to_string(tools.bin().join("tool"))?, "the user's");
        Ok(())
    }
}
