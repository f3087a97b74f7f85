//! Attributes and folder entries as the kernel takes them.

use forebay_fs_api::settings::Settings;
use rustix::fs::FileType;
use zerocopy::IntoBytes;

use crate::kernel::abi::{Attr, AttrOut, Dirent, EntryOut, StatfsOut};
use crate::tree::{Answer, Attributes, DirEntry};

/// A file's attributes change only through the kernel, and the kernel is told when those of a folder do.
const ATTRIBUTE_SECONDS: u64 = 365 * 24 * 3600;
/// Programs size their reads by this, which the kernel counts as scattered ones.
const BLOCK_SIZE: u32 = 4096;

/// The owner and modes that all files show.
#[derive(Clone, Copy)]
pub struct Ownership {
    uid: u32,
    gid: u32,
    file_mode: u32,
    folder_mode: u32,
}

impl Ownership {
    pub fn new(settings: &Settings) -> Self {
        Self { uid: settings.uid, gid: settings.gid, file_mode: settings.file_mode, folder_mode: settings.folder_mode }
    }

    /// Never 0.
    pub fn digest(&self) -> u64 {
        let fields = [self.uid, self.gid, self.file_mode, self.folder_mode];
        fields.into_iter().fold(1, |digest, field| fastrand::Rng::with_seed(digest ^ u64::from(field)).u64(1..))
    }

    fn attr(&self, attributes: &Attributes) -> Attr {
        let size = attributes.size.unwrap_or(0);
        let permissions = if attributes.size.is_some() { self.file_mode } else { self.folder_mode };
        Attr {
            inode: attributes.inode,
            size,
            blocks: size.div_ceil(512),
            atime: attributes.modified,
            mtime: attributes.modified,
            ctime: attributes.modified,
            mode: kind(attributes) | permissions & 0o777,
            // For a folder this says that the number of its subfolders is unknown.
            links: 1,
            uid: self.uid,
            gid: self.gid,
            block_size: BLOCK_SIZE,
            ..Attr::default()
        }
    }

    pub fn attr_out(&self, attributes: &Attributes) -> AttrOut {
        AttrOut { seconds: ATTRIBUTE_SECONDS, attr: self.attr(attributes), ..AttrOut::default() }
    }

    /// Inode 0 tells the kernel that the name is missing.
    pub fn entry_out(&self, answer: &Answer) -> EntryOut {
        let attr = answer.found.map(|found| self.attr(&found)).unwrap_or_default();
        EntryOut {
            inode: attr.inode,
            entry_seconds: answer.validity.as_secs(),
            entry_nanoseconds: answer.validity.subsec_nanos(),
            attr_seconds: ATTRIBUTE_SECONDS,
            attr,
            ..EntryOut::default()
        }
    }

    /// As many entries as fit in `size`.
    pub fn entries(&self, entries: &[DirEntry], size: usize, has_attributes: bool) -> Vec<u8> {
        let mut reply = Vec::with_capacity(size);
        for entry in entries {
            let start = reply.len();
            if has_attributes {
                reply.extend(
                    self.entry_out(&Answer { found: Some(entry.attributes), validity: entry.validity }).as_bytes(),
                );
            }
            let dirent = Dirent {
                inode: entry.attributes.inode,
                offset: entry.offset,
                name_length: entry.name.len() as u32,
                kind: kind(&entry.attributes) >> 12,
            };
            reply.extend(dirent.as_bytes());
            reply.extend(entry.name.as_bytes());
            reply.resize(reply.len().next_multiple_of(8), 0);
            if reply.len() > size {
                reply.truncate(start);
                break;
            }
        }
        reply
    }
}

/// The most entries that can fit in a reply of `size`.
pub fn most_entries(size: usize, has_attributes: bool) -> usize {
    size / (size_of::<Dirent>() + 8 + if has_attributes { size_of::<EntryOut>() } else { 0 }) + 1
}

/// The size of the file system is that of the cache.
pub fn statfs(capacity: u64, cached: u64) -> StatfsOut {
    let free = capacity.saturating_sub(cached) / u64::from(BLOCK_SIZE);
    StatfsOut {
        blocks: capacity / u64::from(BLOCK_SIZE),
        free_blocks: free,
        available_blocks: free,
        block_size: BLOCK_SIZE,
        fragment_size: BLOCK_SIZE,
        name_length: 255,
        ..StatfsOut::default()
    }
}

fn kind(attributes: &Attributes) -> u32 {
    if attributes.size.is_some() { FileType::RegularFile } else { FileType::Directory }.as_raw_mode()
}
