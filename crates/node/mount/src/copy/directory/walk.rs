//! Lists a tree depth first, holding only one open directory for each level.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;
use tokio::sync::mpsc;

use super::{Directory, READ, id, is_temporary, open_for_listing, to_file};
use crate::copy::error::{Error, Result};
use crate::copy::file::{Entry, Found, join};
use crate::copy::selection::Selection;

const QUEUE_LENGTH: usize = 1024;
const DEEPEST: usize = 256;
/// The upper half of the inode numbers of JuiceFS's control files and trash, which are listed in a mount's root.
const JUICEFS_INTERNAL: u64 = 0x7fff_ffff;

impl Directory {
    /// Fails if it comes upon the root of `other`, which two mounts of one file system can hide from a comparison.
    pub fn list(
        self: &Arc<Self>,
        selection: Arc<Selection>,
        other: Option<Arc<Self>>,
    ) -> BoxStream<'static, Result<Entry>> {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        let walk = Walk { tree: self.clone(), selection, other, sender };
        // A thread of the runtime's pool would be held for the whole copy.
        if let Err(error) = std::thread::Builder::new().spawn(move || walk.run()) {
            return stream::iter([Err(Error::transient(error))]).boxed();
        }
        let next = |mut receiver: mpsc::Receiver<Result<Option<Entry>>>| async move {
            let entry = receiver.recv().await.ok_or_else(|| Error::transient("the listing broke off"))??;
            Ok(entry.map(|entry| (entry, receiver)))
        };
        stream::try_unfold(receiver, next).boxed()
    }
}

struct Walk {
    tree: Arc<Directory>,
    selection: Arc<Selection>,
    other: Option<Arc<Directory>>,
    /// `None` ends a complete listing.
    sender: mpsc::Sender<Result<Option<Entry>>>,
}

impl Walk {
    fn run(self) {
        let outcome = match self.tree.enter("", false).and_then(open_for_listing) {
            Ok(root) => self.visit(&root, "", 0, &mut None),
            Err(Errno::NOENT) if self.tree.writer.is_some() => Ok(()),
            Err(errno) => Err(errno.into()),
        };
        let _ = self.sender.blocking_send(outcome.map(|()| None));
    }

    fn visit(&self, directory: &OwnedFd, path: &str, depth: usize, other: &mut Option<(u64, u64)>) -> Result<()> {
        let about = |errno: Errno| Error::from(errno).context(format!("{path:?}"));
        // A destination's root may be created during the listing.
        *other = other.or_else(|| self.other.as_ref()?.root_id());
        if other.is_some() && id(directory) == *other {
            return Err(Error::overlap());
        }
        if depth > DEEPEST {
            return Err(about(Errno::NAMETOOLONG));
        }
        let is_volume = depth == 0 && self.tree.root.is_empty();
        for entry in Dir::read_from(directory).map_err(about)? {
            let entry = entry.map_err(about)?;
            let name = entry.file_name().to_string_lossy();
            let is_internal = name == "lost+found" || name.starts_with('.') && entry.ino() >> 32 == JUICEFS_INTERNAL;
            if name == "." || name == ".." || is_temporary(&name) || is_volume && is_internal {
                continue;
            }
            let path = join(path, &name);
            let about = |errno: Errno| Error::from(errno).context(format!("{path:?}"));
            let is_selected = self.selection.selects(&path);
            let is_usable = entry.file_name().to_str().is_ok();
            if !is_selected && (!is_usable || ![FileType::Directory, FileType::Unknown].contains(&entry.file_type())) {
                self.send(Entry::Unselected)?;
                continue;
            }
            let stat = match fs::statat(directory, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                stat => stat.map_err(about)?,
            };
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::Directory if is_usable && self.selection.prunes(&path) => self.send(Entry::Unselected)?,
                FileType::Directory if is_usable => {
                    match fs::openat(directory, entry.file_name(), READ.union(OFlags::DIRECTORY), Mode::empty()) {
                        Err(Errno::NOENT) => {}
                        opened => self.visit(&opened.map_err(about)?, &path, depth + 1, other)?,
                    }
                }
                _ if !is_selected => self.send(Entry::Unselected)?,
                FileType::RegularFile if is_usable => self.send(Entry::File(to_file(path, &stat)))?,
                FileType::Symlink if is_usable => match self.tree.stat(&path)? {
                    Found::File(file) => self.send(Entry::File(file))?,
                    Found::Missing | Found::Other => self.send(Entry::Skipped(path))?,
                },
                _ => self.send(Entry::Skipped(path))?,
            }
        }
        Ok(())
    }

    fn send(&self, entry: Entry) -> Result<()> {
        self.sender.blocking_send(Ok(Some(entry))).map_err(|_| Error::stopped())
    }
}
