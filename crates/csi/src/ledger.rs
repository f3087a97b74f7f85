//! The FUSE mounts that this plugin has staged, kept on the node's disk.
//!
//! A runtime's folders can be cleared only after its PersistentVolume is gone, perhaps by a later
//! run of the plugin. The ledger says which they are, and so also which to leave alone.

use std::{
    fs::{self, File},
    io::{self, ErrorKind::NotFound, Write},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use sha2::{Digest, Sha256};
use tracing::warn;

use crate::volume::Fuse;

/// One file for each mount path. Callers hold that path's lock while they change its entry.
pub struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn holds(&self, fuse: &Fuse) -> bool {
        read(self.file(fuse)).is_ok_and(|recorded| recorded == *fuse)
    }

    pub fn record(&self, fuse: &Fuse) -> io::Result<()> {
        if self.holds(fuse) {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        let draft = self.file(fuse).with_extension("draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(fuse)?)?;
        file.sync_all()?;
        fs::rename(draft, self.file(fuse))
    }

    pub fn forget(&self, fuse: &Fuse) -> io::Result<()> {
        fs::remove_file(self.file(fuse))
    }

    pub fn all(&self) -> io::Result<Vec<Fuse>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut all = Vec::new();
        for entry in entries {
            let file = entry?.path();
            if file.extension().is_some_and(|ending| ending == "json") {
                match read(file.clone()) {
                    Ok(fuse) => all.push(fuse),
                    Err(error) => warn!(file = %file.display(), %error, "skipping a ledger entry"),
                }
            }
        }
        Ok(all)
    }

    fn file(&self, fuse: &Fuse) -> PathBuf {
        let hash = Sha256::digest(fuse.path.as_os_str().as_bytes());
        self.folder.join(format!("{hash:x}.json"))
    }
}

fn read(file: PathBuf) -> io::Result<Fuse> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}
