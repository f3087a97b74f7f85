//! What a listing tells of a destination's objects.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::StreamExt;

use super::error::{Kind, Result};
use super::file::{Entry, File, hash};
use super::selection::Selection;
use super::side::Side;

const MOST_INDEXED: usize = 900_000;
/// A page of a listing costs about as much as looking up ten files.
const LISTED_PER_FILE: usize = 100;

/// The start of a bucket's listing, which saves a request for each new or identical file.
#[derive(Default)]
pub struct Index {
    /// The [`content_key`] by the hash of the path.
    pub objects: HashMap<u128, u64>,
    pub is_complete: bool,
}

impl Index {
    /// `files` is the number of files to copy, if that is known.
    pub async fn new(to: &Side, from: &Side, selection: &Arc<Selection>, files: Option<usize>) -> Result<Self> {
        let mut index = Self::default();
        if matches!(to, Side::Directory(_)) {
            return Ok(index);
        }
        let mut room = files.map_or(MOST_INDEXED, |files| (files * LISTED_PER_FILE).min(MOST_INDEXED));
        let mut entries = to.list(selection, from);
        while room > 0 {
            match entries.next().await {
                Some(Ok(Entry::File(file))) => {
                    index.objects.insert(hash(&[&file.path]), content_key(&file).unwrap_or_default());
                    room -= 1;
                }
                Some(Ok(_)) => {}
                // Credentials may allow writing and not listing.
                Some(Err(error)) if error.kind == Kind::Final => break,
                Some(Err(error)) => return Err(error.context("listing the destination")),
                None => return Ok(Self { is_complete: true, ..index }),
            }
        }
        Ok(index)
    }
}

pub fn content_key(file: &File) -> Option<u64> {
    Some(hash(&[file.checksum()?, &file.size.to_string()]) as u64)
}
