//! A side in a mounted file system.
//!
//! Each path is opened name by name from the volume, and the kernel follows no symbolic link. So nothing outside the
//! root is read or written, even if the tree changes meanwhile.

mod staged;
mod walk;

use std::collections::HashSet;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat, Timespec, Timestamps};
use rustix::io::Errno;

pub use self::staged::{StagedFile, is_temporary};
use super::error::{Error, Result};
use super::file::{File, Found, is_plain, join, split};
use super::selection::Shard;

const STEP: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// Opening a FIFO that has taken a file's place must not block.
const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);
const PIECE_BYTES: u64 = 1 << 20;
const MOST_LINKS: usize = 8;

pub struct Directory {
    volume: OwnedFd,
    /// Within the volume.
    root: String,
    /// `None` for a source.
    writer: Option<Shard>,
    /// Tells this process's temporary files from those of one that was killed.
    nonce: u64,
    /// Hashes of directories from which those have been removed.
    swept: Mutex<HashSet<u64>>,
}

/// A file's directory, its name there, and its attributes.
type Located = (OwnedFd, String, Stat);

impl Directory {
    pub fn open(volume: &Path, root: &str, writer: Option<Shard>) -> Result<Self> {
        let opened = fs::open(volume, STEP.difference(OFlags::NOFOLLOW), Mode::empty());
        let volume = opened.map_err(|error| Error::not_found(format!("cannot open {}: {error}", volume.display())))?;
        let nonce = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
        Ok(Self { volume, root: root.into(), writer, nonce, swept: Mutex::default() })
    }

    /// Whether the other's root is this one's, or beneath it. It need not exist yet.
    pub fn contains(&self, other: &Self) -> bool {
        let Some(root) = self.root_id() else { return false };
        let ends = other.root.match_indices('/').map(|(end, _)| end).chain([0, other.root.len()]);
        ends.filter_map(|end| other.descend(&other.root[..end], false).ok()).any(|above| id(&above) == Some(root))
    }

    /// A copy has its original's time, and in place of the fraction of a second a part of the fingerprint.
    ///
    /// Any write to the copy changes that. A file system that rounds times keeps no stamp, so its files are read.
    pub fn stamp(original: &File, fingerprint: u128) -> String {
        let time = stamp_times(original, fingerprint).last_modification;
        format!("{}.{}", time.tv_sec, time.tv_nsec)
    }

    pub async fn find(self: &Arc<Self>, path: &str) -> Result<Found> {
        let path = path.to_owned();
        self.blocking(move |this| this.stat(&path)).await
    }

    pub async fn read(self: &Arc<Self>, file: &File, range: Range<u64>) -> Result<Vec<Bytes>> {
        let file = file.clone();
        self.blocking(move |this| {
            let changed = || Error::changed("the file has changed");
            let (directory, name, _) = this.locate(&file.path)?.ok_or_else(changed)?;
            let opened = std::fs::File::from(fs::openat(directory, name, READ, Mode::empty())?);
            let mut pieces = Vec::new();
            for offset in range.clone().step_by(PIECE_BYTES as usize) {
                let mut piece = vec![0; PIECE_BYTES.min(range.end - offset) as usize];
                opened.read_exact_at(&mut piece, offset)?;
                pieces.push(piece.into());
            }
            if version(&fs::fstat(opened)?) == file.version { Ok(pieces) } else { Err(changed()) }
        })
        .await
    }

    /// Marks `existing` as a copy of `original`. If that fails, the next run compares them again.
    pub async fn restamp(self: &Arc<Self>, existing: &File, original: &File, fingerprint: u128) {
        let existing = existing.clone();
        let times = stamp_times(original, fingerprint);
        let stamp = move |this: &Self| {
            // A file with several names may be outside the root too, or be the original itself.
            let is_same = |(_, _, stat): &Located| version(stat) == existing.version && stat.st_nlink == 1;
            let Some((directory, name, _)) = this.locate(&existing.path)?.filter(is_same) else { return Ok(()) };
            Ok(fs::utimensat(directory, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
        };
        let _ = self.blocking(stamp).await;
    }

    pub async fn delete(self: &Arc<Self>, file: &File) -> Result<()> {
        let path = file.path.clone();
        self.blocking(move |this| {
            let (directory, name) = split(&path);
            match this.enter(directory, false).and_then(|directory| fs::unlinkat(directory, name, AtFlags::empty())) {
                Err(Errno::NOENT) => Ok(()),
                outcome => Ok(outcome?),
            }
        })
        .await
    }

    /// Makes the renames and deletions last.
    pub async fn sync(self: &Arc<Self>) -> Result<()> {
        self.blocking(|this| match this.enter("", false).and_then(open_for_listing) {
            Ok(root) => Ok(fs::syncfs(root)?),
            Err(Errno::NOENT | Errno::ACCESS) => Ok(()),
            Err(errno) => Err(errno.into()),
        })
        .await
    }

    fn stat(&self, path: &str) -> Result<Found> {
        match self.locate(path) {
            Ok(Some((_, _, stat))) => Ok(Found::File(to_file(path.into(), &stat))),
            Ok(None) | Err(Errno::NOTDIR) => Ok(Found::Other),
            Err(Errno::NOENT) => Ok(Found::Missing),
            Err(errno) => Err(errno.into()),
        }
    }

    /// `None` for what is no regular file. A source follows links to files within its root.
    fn locate(&self, path: &str) -> rustix::io::Result<Option<Located>> {
        let mut path = path.to_owned();
        for links in 0..MOST_LINKS {
            let (parent, name) = split(&path);
            let found = self.enter(parent, false).and_then(|directory| {
                let name = is_plain(name).then_some(name).ok_or(Errno::INVAL)?;
                Ok((fs::statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW)?, directory))
            });
            let (stat, directory) = match found {
                Err(Errno::NOENT) if links > 0 => break,
                found => found?,
            };
            let target = match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => return Ok(Some((directory, name.into(), stat))),
                FileType::Symlink if self.writer.is_none() => fs::readlinkat(directory, name, Vec::new())?,
                _ => break,
            };
            let Some(target) = target.to_str().ok().and_then(|target| follow(parent, target)) else { break };
            path = target;
        }
        Ok(None)
    }

    /// Opens a directory within the root.
    fn enter(&self, path: &str, creates: bool) -> rustix::io::Result<OwnedFd> {
        self.descend(&join(&self.root, path), creates)
    }

    /// Opens a directory within the volume.
    fn descend(&self, path: &str, creates: bool) -> rustix::io::Result<OwnedFd> {
        let mut directory = rustix::io::fcntl_dupfd_cloexec(&self.volume, 0)?;
        for name in path.split('/').filter(|_| !path.is_empty()) {
            if !is_plain(name) {
                return Err(Errno::INVAL);
            }
            directory = match fs::openat(&directory, name, STEP, Mode::empty()) {
                Err(Errno::NOENT) if creates => match fs::mkdirat(&directory, name, Mode::from(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => fs::openat(&directory, name, STEP, Mode::empty())?,
                    Err(errno) => return Err(errno),
                },
                opened => opened?,
            };
        }
        Ok(directory)
    }

    fn root_id(&self) -> Option<(u64, u64)> {
        id(&self.enter("", false).ok()?)
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || call(&this)).await.map_err(Error::transient)?
    }
}

/// The path that a link in `directory` leads to, if that is within the root and has `..` only at its start.
fn follow(mut directory: &str, mut target: &str) -> Option<String> {
    loop {
        if let Some(rest) = target.strip_prefix("./") {
            target = rest;
        } else if let Some(rest) = target.strip_prefix("../").filter(|_| !directory.is_empty()) {
            directory = split(directory).0;
            target = rest;
        } else {
            return is_plain(target).then(|| join(directory, target));
        }
    }
}

fn open_for_listing(directory: impl std::os::fd::AsFd) -> rustix::io::Result<OwnedFd> {
    fs::openat(directory, ".", READ.union(OFlags::DIRECTORY), Mode::empty())
}

fn id(directory: &OwnedFd) -> Option<(u64, u64)> {
    fs::fstat(directory).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

/// A program can set a file's modification time back, but not its change time.
fn version(stat: &Stat) -> String {
    let Stat { st_ino, st_size, st_mtime, st_mtime_nsec, st_ctime, st_ctime_nsec, .. } = stat;
    format!("{st_ino}:{st_size}:{st_mtime}.{st_mtime_nsec}:{st_ctime}.{st_ctime_nsec}")
}

fn to_file(path: String, stat: &Stat) -> File {
    File {
        path,
        size: stat.st_size.unsigned_abs(),
        modified: stat.st_mtime,
        version: version(stat),
        stamp: Some(format!("{}.{}", stat.st_mtime, stat.st_mtime_nsec)),
        is_executable: stat.st_mode & 0o100 != 0,
    }
}

fn stamp_times(original: &File, fingerprint: u128) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
        last_modification: Timespec { tv_sec: original.modified, tv_nsec: (fingerprint % 1_000_000_000) as i64 },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_followed_only_within_the_root() {
        assert_eq!(follow("a/b", "../../blobs/1").as_deref(), Some("blobs/1"));
        assert_eq!(follow("a", "./c").as_deref(), Some("a/c"));
        for target in ["../../c", "/etc/passwd", "b/../../c", "..", ""] {
            assert_eq!(follow("a", target), None, "{target}");
        }
    }
}
