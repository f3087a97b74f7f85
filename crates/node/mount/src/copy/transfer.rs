//! Brings one file of the destination up to date.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use forebay_fs_api::copy::Amount;
use futures::stream::TryStreamExt;
use md5::{Digest, Md5};

use super::compare::Decision;
use super::copier::Copier;
use super::error::{Error, Kind, Result};
use super::file::{self, File, Found};
use super::side::Writer;

/// For a file that changes while it is copied.
const ATTEMPTS: u32 = 4;

/// What the attempts at one file have done.
#[derive(Default)]
struct Attempts {
    /// The bytes of the running one.
    bytes: u64,
    /// The MD5 of an earlier one's bytes, which did not match the ETag.
    mismatch: Option<u128>,
}

impl Copier {
    pub async fn update(self: Arc<Self>, mut file: File) -> Result<()> {
        let mut attempts = Attempts::default();
        let mut number = 1;
        loop {
            let Err(error) = self.attempt(&file, number > 1, &mut attempts).await else { return Ok(()) };
            self.meter.lock().copied.bytes -= std::mem::take(&mut attempts.bytes);
            if error.kind != Kind::Changed || number == ATTEMPTS {
                return Err(error.context(format!("{:?}", file.path)));
            }
            number += 1;
            match self.from.find(&file.path).await.map_err(|error| error.context(format!("{:?}", file.path)))? {
                Found::File(current) => file = current,
                Found::Missing | Found::Other => return Ok(()),
            }
        }
    }

    async fn attempt(&self, file: &File, is_retry: bool, attempts: &mut Attempts) -> Result<()> {
        let amount = Amount { files: 1, bytes: file.size };
        let Decision::Copy { replaced } = self.unless_stopped(self.decide(file, is_retry)).await? else {
            self.meter.lock().unchanged += amount;
            return Ok(());
        };
        if self.options.is_dry_run {
            self.meter.lock().copied += amount;
            return Ok(());
        }
        let writer = self.to.create(file, self.from.fingerprint(file), replaced.as_ref()).await;
        let mut writer = writer.map_err(writing)?;
        let outcome = self.unless_stopped(self.transfer(file, &mut writer, attempts)).await;
        match outcome {
            Ok(()) => self.meter.lock().copied.files += 1,
            Err(_) => writer.abort().await,
        }
        outcome
    }

    async fn transfer(&self, file: &File, writer: &mut Writer, attempts: &mut Attempts) -> Result<()> {
        let expected = file.md5().filter(|_| !self.has_opaque_etags.load(Ordering::Relaxed));
        let mut md5 = Md5::new();
        let mut chunks = self.reader.chunks(&self.from, file);
        while let Some(chunk) = chunks.try_next().await.map_err(|error| error.context("reading"))? {
            if expected.is_some() {
                chunk.pieces.iter().for_each(|piece| md5.update(piece));
            }
            let length = chunk.length();
            writer.write(chunk).await.map_err(writing)?;
            attempts.bytes += length;
            self.meter.lock().copied.bytes += length;
        }
        let received = file::finish(md5);
        if expected.is_some_and(|expected| expected != received) {
            // The ETag of an encrypted object is no MD5, which shows when the same bytes arrive twice.
            if attempts.mismatch.replace(received) != Some(received) {
                return Err(Error::corrupt("the bytes that were read do not match the object's MD5"));
            }
            self.has_opaque_etags.store(true, Ordering::Relaxed);
        }
        writer.finish().await.map_err(writing)
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut stopped = self.stopped.clone();
        tokio::select! {
            outcome = work => outcome,
            _ = stopped.wait_for(|is_stopped| *is_stopped) => Err(Error::stopped()),
        }
    }
}

fn writing(error: Error) -> Error {
    error.context("writing")
}
