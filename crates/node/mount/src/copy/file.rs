//! A file of either side.

use md5::{Digest, Md5};

/// One version of a file or an object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct File {
    /// Relative to its side's root.
    pub path: String,
    pub size: u64,
    /// In seconds since 1970.
    pub modified: i64,
    /// Changes whenever the content does.
    pub version: String,
    /// What [`super::side::Side::stamp`] gave for the original, if this is a copy. A store's listing has none.
    pub stamp: Option<String>,
    pub is_executable: bool,
}

impl File {
    /// An ETag in the form that S3 derives from the content. Equal ones mean equal content; others mean nothing.
    pub fn checksum(&self) -> Option<&str> {
        let (digest, parts) = self.version.split_once('-').unwrap_or((&self.version, "1"));
        (is_md5(digest) && parts.parse::<u16>().is_ok()).then_some(&self.version)
    }

    /// The content's MD5, unless the object is encrypted with a key that makes its ETag only look like one.
    pub fn md5(&self) -> Option<u128> {
        u128::from_str_radix(&self.version, 16).ok().filter(|_| is_md5(&self.version))
    }
}

fn is_md5(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// An item of a listing.
#[derive(Debug)]
pub enum Entry {
    /// A selected file of this shard.
    File(File),
    /// The path of something of this shard that cannot be copied.
    Skipped(String),
    /// A file that is filtered out, or belongs to another shard.
    Unselected,
}

/// What is at a path.
#[derive(Debug)]
pub enum Found {
    File(File),
    Missing,
    /// Such as a directory, a device, or a symbolic link that is not followed.
    Other,
}

/// The same in every process and release.
pub fn hash(parts: &[&str]) -> u128 {
    let mut md5 = Md5::new();
    for part in parts {
        md5.update(part);
        md5.update([0]);
    }
    finish(md5)
}

pub fn finish(md5: Md5) -> u128 {
    u128::from_be_bytes(md5.finalize().into())
}

/// `name` inside `directory`, either of which may be empty.
pub fn join(directory: &str, name: &str) -> String {
    let slash = if directory.is_empty() || name.is_empty() { "" } else { "/" };
    format!("{directory}{slash}{name}")
}

/// A path's directory and name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Whether the path stays within the directory that it is relative to, and names something in it.
pub fn is_plain(path: &str) -> bool {
    path.split('/').all(|name| !matches!(name, "" | "." | "..") && !name.contains('\0'))
}
