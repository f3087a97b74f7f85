//! Protects and removes a cache's folders.
//!
//! A base such as `/dev/shm` is open to every user of the node. So no link beneath it is followed, and each step goes
//! through the descriptor of the folder before it.

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    layout::{Cache, DEFAULT_BASES, Kind},
    open_folder::Folder,
    tree,
};
use crate::{
    host::{Host, make_private},
    mount::MountTable,
};

/// In the runtime's folder. A cache is moved here first, so that a pod that starts meanwhile gets an empty one.
const TRASH: &str = ".forebay-trash";
/// A longer file of rclone's metadata cannot be parsed, and may stand for unsent data.
const MAX_METADATA_BYTES: u64 = 1 << 20;

impl Folder {
    /// Whether it has the owner, mode and file system that the kubelet gives a folder that it makes in `parent`.
    fn has_kubelet_defaults(&self, parent: &Self) -> io::Result<bool> {
        let own = self.0.metadata()?;
        let parent = parent.0.metadata()?;
        Ok(own.uid() == rustix::process::geteuid().as_raw() && own.mode() & 0o022 == 0 && own.dev() == parent.dev())
    }

    /// Whether it is a runtime's folder with nothing of the user's in it.
    pub fn holds_only_caches(&self) -> io::Result<bool> {
        Ok(self.names()?.iter().all(|name| name == TRASH || Kind::ALL.iter().any(|kind| kind.folder() == name)))
    }

    /// Whether it is a namespace's folder with nothing of the user's in it.
    fn holds_only_runtimes(&self) -> io::Result<bool> {
        let is_runtime = |name| matches!(self.open(name), Ok(Some(own)) if own.holds_only_caches().unwrap_or(false));
        Ok(self.names()?.iter().all(is_runtime))
    }
}

/// Sets mode 0700 on the topmost folder that holds only Forebay's files, usually the namespace's. With `create`, that
/// folder is created first, since the kubelet would create it world-readable.
pub fn protect(host: &Host, cache: &Cache, create: bool) -> io::Result<()> {
    let Some(base) = Folder::base(host, &cache.base)? else { return Ok(()) };
    let namespace = if create { Some(base.create(&cache.namespace)?) } else { base.open(&cache.namespace)? };
    let Some(namespace) = namespace else { return Ok(()) };
    if namespace.has_kubelet_defaults(&base)? && namespace.holds_only_runtimes()? {
        return make_private(&namespace.0);
    }
    let Some(runtime) = namespace.open(&cache.runtime)? else { return Ok(()) };
    // A native FUSE pod sees this folder, and is not root.
    if cache.kind != Kind::Native && runtime.has_kubelet_defaults(&namespace)? && runtime.holds_only_caches()? {
        return make_private(&runtime.0);
    }
    runtime.open(cache.kind.folder())?.map_or(Ok(()), |own| make_private(&own.0))
}

/// Sets mode 0700 on the caches under the default bases, which an earlier release may have left with no record.
pub fn protect_defaults(host: &Host) -> io::Result<()> {
    for path in DEFAULT_BASES {
        let Some(base) = Folder::base(host, Path::new(path))? else { continue };
        for namespace in base.names()?.iter().filter_map(|name| base.open(name).ok()?) {
            let has_cache = |name| matches!(namespace.open(name), Ok(Some(own)) if own.names().is_ok_and(|names| !names.is_empty()));
            if namespace.has_kubelet_defaults(&base)?
                && namespace.holds_only_runtimes()?
                && namespace.names()?.iter().any(has_cache)
            {
                make_private(&namespace.0)?;
            }
        }
    }
    Ok(())
}

/// The plugin's path for the mount point of the file system that holds the base.
pub fn disk(host: &Host, cache: &Cache, mounts: &MountTable) -> io::Result<Option<PathBuf>> {
    Ok(host.locate(&cache.base)?.ancestors().find(|path| mounts.at(path).is_some()).map(Path::to_owned))
}

/// Whether two caches are one folder on the node, as when one base is a link to the other or a bind mount of it.
pub fn is_same(host: &Host, cache: &Cache, other: &Cache) -> io::Result<bool> {
    // The runtime's folder, since the engine may not have created its own yet.
    let identity = |cache| -> io::Result<Option<(u64, u64)>> {
        let metadata = open_runtime(host, cache)?.map(|runtime| runtime.0.metadata()).transpose()?;
        Ok(metadata.map(|metadata| (metadata.dev(), metadata.ino())))
    };
    let Some(own) = identity(cache)?.filter(|_| cache.kind == other.kind) else { return Ok(false) };
    match identity(other) {
        // Another runtime's broken disk must not block this cache's removal.
        Err(_) if (&cache.namespace, &cache.runtime) != (&other.namespace, &other.runtime) => Ok(false),
        found => Ok(found? == Some(own)),
    }
}

/// Whether the engine's files show data that is not uploaded yet.
pub fn has_unsent_data(host: &Host, cache: &Cache) -> io::Result<bool> {
    let Some(own) = open_runtime(host, cache)?.map(|runtime| runtime.open(cache.kind.folder())).transpose()?.flatten()
    else {
        return Ok(false);
    };
    match cache.kind {
        Kind::Rclone => any_file(&own, Path::new("vfsMeta"), &|file| {
            let start = tree::read_start(file, MAX_METADATA_BYTES)?;
            let is_dirty = serde_json::from_slice::<Value>(&start).is_ok_and(|metadata| metadata["Dirty"] == true);
            Ok(is_dirty || start.len() as u64 == MAX_METADATA_BYTES)
        }),
        Kind::JuiceFsFuse | Kind::JuiceFsWorker => own.names()?.iter().try_fold(false, |found, volume| {
            Ok(found || any_file(&own, &Path::new(volume).join("rawstaging"), &|_| Ok(true))?)
        }),
        Kind::Native | Kind::Alluxio | Kind::JindoWorker | Kind::JindoMaster => Ok(false),
        Kind::ClassWorker | Kind::ClassClient | Kind::VineyardWorker => Ok(false),
    }
}

/// Moves the engine's folder to the trash, which takes no time. Returns whether there was anything.
pub fn discard(host: &Host, cache: &Cache) -> io::Result<bool> {
    let Some(runtime) = open_runtime(host, cache)? else { return Ok(false) };
    let folder = cache.kind.folder();
    let (Some(parent), Some(own)) = (runtime.open(folder.with_file_name(""))?, runtime.open(folder)?) else {
        return Ok(false);
    };
    let (from, names) = match cache.kind {
        // A master on the same node keeps its own folder in the worker's.
        Kind::JindoWorker => {
            let mut names = own.names()?;
            names.retain(|name| folder.join(name) != Kind::JindoMaster.folder());
            (own, names)
        }
        _ => (parent, folder.file_name().map(OsString::from).into_iter().collect()),
    };
    let trash = runtime.create(TRASH)?;
    names.iter().try_for_each(|name| fs::rename(from.path().join(name), trash.path().join(name)))?;
    Ok(!names.is_empty())
}

pub fn empty_trash(host: &Host, cache: &Cache) -> io::Result<()> {
    let Some(runtime) = open_runtime(host, cache)? else { return Ok(()) };
    let Some(trash) = runtime.open(TRASH)? else { return Ok(()) };
    tree::clear(&trash)?;
    fs::remove_dir(runtime.path().join(TRASH))
}

/// Removes the folders between the base and the cache, as far as they are empty.
pub fn remove_empty(host: &Host, cache: &Cache) -> io::Result<()> {
    let Some(base) = Folder::base(host, &cache.base)? else { return Ok(()) };
    if let Some(runtime) = open_runtime(host, cache)?.filter(|_| cache.kind == Kind::Native) {
        // The native engine can only empty it. This fails while it holds anything.
        let _ = fs::remove_dir(runtime.path().join(Kind::Rclone.folder()));
    }
    let own = Path::new(&cache.namespace).join(&cache.runtime).join(cache.kind.folder());
    for folder in own.ancestors() {
        let (Some(parent), Some(name)) = (base.open(folder.with_file_name(""))?, folder.file_name()) else { continue };
        match parent.open(name)? {
            Some(found) if !found.has_kubelet_defaults(&parent)? || !found.names()?.is_empty() => break,
            Some(_) => fs::remove_dir(parent.path().join(name))?,
            None => {}
        }
    }
    Ok(())
}

fn open_runtime(host: &Host, cache: &Cache) -> io::Result<Option<Folder>> {
    let Some(base) = Folder::base(host, &cache.base)? else { return Ok(None) };
    base.open(Path::new(&cache.namespace).join(&cache.runtime))
}

fn any_file(top: &Folder, folder: &Path, matches: &dyn Fn(&Path) -> io::Result<bool>) -> io::Result<bool> {
    match top.open(folder) {
        Ok(Some(folder)) => tree::any(&folder, &|path, found| Ok(found.is_file() && matches(path)?)),
        Err(error) if error.kind() != ErrorKind::NotADirectory => Err(error),
        _ => Ok(false),
    }
}
