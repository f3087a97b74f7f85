//! Our folder in the node's cache directory, and the record of what its files belong to.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Doing, Error, Result},
    mounts::inside,
    remote::Remote,
    source::Mount,
    tree,
    unsent::Files,
};

/// The directory may hold files of others; everything of ours is in here.
const FOLDER: &str = "forebay-rclone";
const RECORD: &str = "mounts.json";

/// What one folder of the cache was filled from, and is uploaded to.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Recorded {
    pub index: usize,
    pub folder: Vec<String>,
    pub destination: String,
    /// Only for a writable mount. It holds the paths of Secrets, never their values.
    pub upload_to: Option<Mount>,
}

impl Recorded {
    pub(crate) fn of(remote: &Remote) -> Self {
        let source = &remote.source;
        Self {
            index: source.origin.index,
            folder: source.folder.clone(),
            destination: remote.destination(),
            upload_to: source.writable.then(|| source.mount.clone()),
        }
    }

    /// Whether `next` can take this folder over as it is, unsent files included.
    pub(crate) fn carries_over_to(&self, next: &Self) -> bool {
        (&self.folder, &self.destination) == (&next.folder, &next.destination)
            && (self.upload_to.is_none() || next.upload_to.is_some())
    }
}

pub(crate) struct Cache {
    root: PathBuf,
    _lock: File,
}

impl Cache {
    /// Waits until no other pod uses the directory: one that was deleted by force may still be
    /// uploading from it.
    pub(crate) async fn open(directory: &Path) -> Result<Self> {
        fs::create_dir_all(directory).doing("create", directory)?;
        let lock = File::open(directory).doing("open", directory)?;
        for attempt in 0u64.. {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(cause).doing("lock", directory),
                Err(TryLockError::WouldBlock) if attempt % 120 == 0 => {
                    tracing::info!("waiting for an earlier pod to finish with the cache");
                }
                Err(TryLockError::WouldBlock) => {}
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        let root = fs::canonicalize(directory).doing("resolve", directory)?.join(FOLDER);
        Ok(Self { root, _lock: lock })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Where rclone keeps the files of one folder of the Dataset.
    pub(crate) fn files(&self, folder: &[String]) -> Files {
        let under = |kind| inside(&self.root.join(kind).join(tree::TOP.join("/")), folder);
        Files { data: under("vfs"), meta: under("vfsMeta") }
    }

    pub(crate) fn record(&self) -> Result<Vec<Recorded>> {
        let path = self.root.join(RECORD);
        match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| {
                Error::new(format!(
                    "{} is damaged; save what is unsent beside it, then remove its folder",
                    path.display()
                ))
            }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(cause) => Err(cause).doing("read", &path),
        }
    }

    /// Drops the files of every mount that does not carry over, which must hold nothing unsent,
    /// then records the new mounts. A crash in between only repeats the first step.
    pub(crate) fn adopt(&self, next: &[Recorded]) -> Result<()> {
        let previous = self.record()?;
        let kept: Vec<&[String]> = (previous.iter())
            .filter(|old| next.iter().any(|new| old.carries_over_to(new)))
            .map(|old| &old.folder[..])
            .collect();
        let all = self.files(&[]);
        // Data first: data without its metadata would look like a file to rescue.
        for top in [&all.data, &all.meta] {
            remove_except(top, &kept).doing("clear", top)?;
        }
        let (path, draft) = (self.root.join(RECORD), self.root.join("mounts.new"));
        let write = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(next)?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.root)?.sync_all()
        };
        write().doing("write", &path)
    }

    /// Write-protects the cache of the folders above the mounts. No store is behind those, and
    /// rclone, which would accept a file there, now fails to create it.
    pub(crate) fn seal(&self, mounts: &[Recorded]) -> Result<()> {
        let set = |folder: &[String], mode| {
            let Files { data, meta } = self.files(folder);
            [data, meta].iter().try_for_each(|path| {
                fs::create_dir_all(path).doing("create", path)?;
                fs::set_permissions(path, Permissions::from_mode(mode)).doing("protect", path)
            })
        };
        mounts.iter().try_for_each(|mount| set(&mount.folder, 0o700))?;
        let mut above = mounts.iter().flat_map(|m| (0..m.folder.len()).map(|depth| &m.folder[..depth]));
        above.try_for_each(|folder| set(folder, 0o500))
    }

    /// Removes all that is ours, and the record last.
    pub(crate) fn remove(self) -> Result<()> {
        for path in [self.files(&[]).data, self.root.clone()] {
            remove_except(&path, &[]).doing("remove", &path)?;
        }
        Ok(())
    }
}

/// Removes `path` but for the `kept` folders below it.
fn remove_except(path: &Path, kept: &[&[String]]) -> io::Result<()> {
    let is_folder = match fs::symlink_metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found?.is_dir(),
    };
    if !is_folder {
        return fs::remove_file(path);
    }
    if kept.is_empty() {
        return fs::remove_dir_all(path);
    }
    if kept.iter().any(|folder| folder.is_empty()) {
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let below: Vec<&[String]> = (kept.iter().filter_map(|folder| folder.split_first()))
            .filter_map(|(first, rest)| (entry.file_name() == first.as_str()).then_some(rest))
            .collect();
        remove_except(&entry.path(), &below)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mount(path: &str, destination: &str) -> Recorded {
        let folder = path.split_terminator('/').map(str::to_owned).collect();
        Recorded { index: 0, folder, destination: destination.into(), upload_to: None }
    }

    fn fill(cache: &Cache, mount: &Recorded) -> PathBuf {
        let folder = cache.files(&mount.folder).data;
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("x"), "cached").unwrap();
        folder.join("x")
    }

    #[tokio::test]
    async fn an_edit_drops_the_cache_of_changed_mounts_only() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::open(directory.path()).await.unwrap();
        let before = [mount("d/same", "1"), mount("d/edited", "2"), mount("gone", "3")];
        cache.adopt(&before).unwrap();
        let files = before.each_ref().map(|mount| fill(&cache, mount));

        cache.adopt(&[mount("d/same", "1"), mount("d/edited", "9"), mount("new", "3")]).unwrap();
        assert_eq!(files.each_ref().map(|file| file.exists()), [true, false, false]);
        cache.adopt(&[mount("", "1")]).unwrap();
        assert!(!files[0].exists());
    }

    #[tokio::test]
    async fn removal_leaves_what_is_not_ours() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("theirs"), "").unwrap();
        let cache = Cache::open(directory.path()).await.unwrap();
        cache.adopt(&[mount("a", "1")]).unwrap();
        fill(&cache, &mount("a", "1"));
        cache.remove().unwrap();
        let left: Vec<_> = fs::read_dir(&directory).unwrap().map(|e| e.unwrap().file_name()).collect();
        assert_eq!(left, ["theirs"]);
    }

    #[tokio::test]
    async fn a_second_pod_waits_for_the_first() {
        let directory = tempfile::tempdir().unwrap();
        let first = Cache::open(directory.path()).await.unwrap();
        let mut second = std::pin::pin!(Cache::open(directory.path()));
        tokio::select! {
            biased;
            _ = &mut second => panic!("both hold the cache"),
            () = async {} => drop(first),
        }
        second.await.unwrap();
    }
}
