//! Decides whether the destination's file is a copy of the source's. Equal sizes and times prove nothing.

use forebay_fs_api::copy::Overwrite;
use futures::stream::TryStreamExt;
use md5::{Digest, Md5};

use super::copier::Copier;
use super::error::Result;
use super::file::{self, File, Found, hash};
use super::index::content_key;
use super::side::Side;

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
