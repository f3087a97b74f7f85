//! Decides whether the destination's file is a copy of the source's. Equal sizes and times prove nothing.

use std::collections::HashMap;
use std::sync::Arc;

use forebay_fs_api::copy::Overwrite;
use futures::stream::{StreamExt, TryStreamExt};
use md5::{Digest, Md5};

use super::error::{Kind, Result};
use super::file::{self, Entry, File, Found, hash};
use super::run::Copier;
use super::selection::Selection;
use super::side::Side;

const MOST_INDEXED: usize = 900_000;
/// A page of a listing costs about as much as looking up ten files.
const LISTED_PER_FILE: usize = 100;

/// The start of a bucket's listing, which saves a request for each new or identical file.
#[derive(Default)]
pub struct Index {
    /// The [`content_key`] by the hash of the path.
    objects: HashMap<u128, u64>,
    is_complete: bool,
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

fn content_key(file: &File) -> Option<u64> {
    Some(hash(&[file.checksum()?, &file.size.to_string()]) as u64)
}

/// What to do about a file.
pub enum Decision {
    Keep,
    Copy { replaced: Option<File> },
}

impl Copier {
    /// `is_retry` distrusts the index.
    pub async fn decide(&self, original: &File, is_retry: bool) -> Result<Decision> {
        let overwrite = self.options.overwrite;
        let trusts_checksums = ![Overwrite::Always, Overwrite::IfContentDiffers].contains(&overwrite);
        let found = match self.index.objects.get(&hash(&[&original.path])).copied() {
            None if self.index.is_complete && !is_retry => Found::Missing,
            Some(key) if trusts_checksums && content_key(original) == Some(key) => return Ok(Decision::Keep),
            _ => self.to.find(&original.path).await?,
        };
        Ok(match found {
            Found::Missing if self.options.only_existing => Decision::Keep,
            Found::File(_) | Found::Other if overwrite == Overwrite::Never => Decision::Keep,
            Found::Missing | Found::Other => Decision::Copy { replaced: None },
            Found::File(existing) if self.keeps(original, &existing).await? => Decision::Keep,
            Found::File(existing) => Decision::Copy { replaced: Some(existing) },
        })
    }

    async fn keeps(&self, original: &File, existing: &File) -> Result<bool> {
        let sides = ((&self.from, original), (&self.to, existing));
        match self.options.overwrite {
            Overwrite::Always => return Ok(false),
            Overwrite::IfNewer if original.modified <= existing.modified => return Ok(true),
            _ if original.size != existing.size => return Ok(false),
            Overwrite::IfContentDiffers => return self.reader.are_equal(sides.0, sides.1).await,
            _ => {}
        }
        let fingerprint = self.from.fingerprint(original);
        if existing.stamp == Some(self.to.stamp(original, fingerprint))
            || original.checksum().is_some_and(|checksum| existing.checksum() == Some(checksum))
        {
            return Ok(true);
        }
        let is_same = match (original.md5(), existing.md5()) {
            (Some(_), Some(_)) => false,
            (Some(md5), None) => self.md5(&self.to, existing).await? == md5,
            (None, Some(md5)) => self.md5(&self.from, original).await? == md5,
            (None, None) => self.reader.are_equal(sides.0, sides.1).await?,
        };
        if is_same
            && !self.options.is_dry_run
            && let Side::Directory(directory) = &self.to
        {
            directory.restamp(existing, original, fingerprint).await;
        }
        Ok(is_same)
    }

    async fn md5(&self, side: &Side, file: &File) -> Result<u128> {
        let mut md5 = Md5::new();
        let mut chunks = self.reader.chunks(side, file);
        while let Some(chunk) = chunks.try_next().await? {
            chunk.pieces.iter().for_each(|piece| md5.update(piece));
        }
        Ok(file::finish(md5))
    }
}
