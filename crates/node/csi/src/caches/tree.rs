//! Walks and removes trees whose contents an untrusted pod chose.
//!
//! Each step goes through the descriptor of its folder and follows no link. Nothing recurses, so no depth of folders
//! can overflow the stack or use up the plugin's descriptors.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::{MetadataExt, fchown, lchown},
    path::Path,
};

use rustix::fs::{Mode, OFlags};

use super::open_folder::{Folder, unless_missing};

const MAX_DEPTH: usize = 256;

/// Whether `matches` holds for an entry beneath `top`, on its file system. It gets a path that leads to that entry.
pub fn any(top: &Folder, matches: &dyn Fn(&Path, &Metadata) -> io::Result<bool>) -> io::Result<bool> {
    let device = top.0.metadata()?.dev();
    let mut open = vec![(Folder(top.0.try_clone()?), fs::read_dir(top.path())?)];
    while let Some((folder, entries)) = open.last_mut() {
        let Some(entry) = entries.next().transpose()? else {
            open.pop();
            continue;
        };
        let Some(metadata) = unless_missing(entry.metadata())?.filter(|found| found.dev() == device) else { continue };
        if matches(&folder.path().join(entry.file_name()), &metadata)? {
            return Ok(true);
        }
        if metadata.is_dir()
            && let Some(inner) = folder.open(entry.file_name())?
        {
            if open.len() == MAX_DEPTH {
                return Err(io::Error::other(format!("its folders are nested more than {MAX_DEPTH} deep")));
            }
            let entries = fs::read_dir(inner.path())?;
            open.push((inner, entries));
        }
    }
    Ok(false)
}

/// Gives the tree to `user`. The top comes last, so a tree whose top is the user's is done.
pub fn set_owner(top: &Folder, user: u32) -> io::Result<()> {
    if top.0.metadata()?.uid() == user {
        return Ok(());
    }
    any(top, &|path, metadata| {
        // A file with a second name may belong to something else.
        if metadata.is_dir() || metadata.is_file() && metadata.nlink() == 1 {
            unless_missing(lchown(path, Some(user), None))?;
        }
        Ok(false)
    })?;
    fchown(&top.0, Some(user), None)
}

/// The first `limit` bytes of a file. It neither follows a link nor waits for a FIFO.
pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut start = Vec::new();
    File::from(rustix::fs::open(path, flags, Mode::empty())?).take(limit).read_to_end(&mut start)?;
    Ok(start)
}

/// Removes all that is in `top`. It moves the folders of each level up to `top`, so it holds only two at a time.
pub fn clear(top: &Folder) -> io::Result<()> {
    while fs::read_dir(top.path())?.next().is_some() {
        for entry in fs::read_dir(top.path())? {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                unless_missing(fs::remove_file(entry.path()))?;
                continue;
            }
            let Some(folder) = top.open(entry.file_name())? else { continue };
            for inner in fs::read_dir(folder.path())? {
                let inner = inner?;
                unless_missing(if inner.file_type()?.is_dir() {
                    let moved = |found: Metadata| top.path().join(format!(".inode-{}", found.ino()));
                    inner.metadata().and_then(|found| fs::rename(inner.path(), moved(found)))
                } else {
                    fs::remove_file(inner.path())
                })?;
            }
            unless_missing(fs::remove_dir(entry.path()))?;
        }
    }
    Ok(())
}
