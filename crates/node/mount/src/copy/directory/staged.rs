//! A copy under a temporary name, which is synced and read back before it gets its own.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use crc32fast::Hasher;
use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, Dir, Mode, OFlags, Timestamps};

use super::{Directory, PIECE_BYTES, READ, open_for_listing, stamp_times};
use crate::copy::chunk::Chunk;
use crate::copy::error::{Error, Result};
use crate::copy::file::{File, is_plain, split};
use crate::copy::selection::Shard;

/// It is followed by the key of the final path and the process's nonce.
const PREFIX: &str = ".forebay-copy-";
const MOST_SWEPT: usize = 200_000;

pub fn is_temporary(name: &str) -> bool {
    parse(name).is_some()
}

fn parse(name: &str) -> Option<(u64, u64)> {
    let (key, nonce) = name.strip_prefix(PREFIX)?.split_once('-')?;
    let number = |text: &str| u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
    number(key).zip(number(nonce))
}

pub struct StagedFile {
    directory: OwnedFd,
    temporary: String,
    name: String,
    size: u64,
    times: Timestamps,
    /// With the checksum of what was written. `None` once it is closed.
    open: Mutex<Option<(std::fs::File, Hasher)>>,
}

impl Directory {
    pub async fn create(self: &Arc<Self>, original: &File, fingerprint: u128) -> Result<Arc<StagedFile>> {
        let original = original.clone();
        self.blocking(move |this| {
            if !is_plain(&original.path) {
                return Err(Error::invalid("no file can have this path"));
            }
            let (parent, name) = split(&original.path);
            let directory = this.enter(parent, true)?;
            this.sweep(parent, &directory);
            let temporary = format!("{PREFIX}{:016x}-{:016x}", Shard::key(&original.path), this.nonce);
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mode = Mode::from(if original.is_executable { 0o777 } else { 0o666 });
            let file = fs::openat(&directory, &temporary, flags, mode)?;
            let open = Mutex::new(Some((file.into(), Hasher::new())));
            let times = stamp_times(&original, fingerprint);
            Ok(Arc::new(StagedFile { directory, temporary, name: name.into(), size: original.size, times, open }))
        })
        .await
    }

    /// Removes what killed processes of this shard left in a directory, once.
    fn sweep(&self, path: &str, directory: &OwnedFd) {
        let mut swept = self.swept.lock();
        if swept.len() >= MOST_SWEPT {
            swept.clear();
        }
        if !swept.insert(Shard::key(path)) {
            return;
        }
        drop(swept);
        let is_left = |(key, nonce)| nonce != self.nonce && self.writer.is_some_and(|shard| shard.owns(key));
        let entries =
            open_for_listing(directory).and_then(Dir::new).into_iter().flatten().map_while(|entry| entry.ok());
        for entry in entries.filter(|entry| entry.file_name().to_str().ok().and_then(parse).is_some_and(is_left)) {
            // One that stays only takes room.
            let _ = fs::unlinkat(directory, entry.file_name(), AtFlags::empty());
        }
    }
}

impl StagedFile {
    pub async fn write(self: &Arc<Self>, chunk: Chunk) -> Result<()> {
        self.blocking(move |this| {
            // Binds all of it, so that its memory stays reserved.
            let chunk = chunk;
            let mut open = this.open.lock();
            let (file, checksum) = open.as_mut().ok_or_else(Error::stopped)?;
            for piece in &chunk.pieces {
                checksum.update(piece);
                file.write_all(piece)?;
            }
            Ok(())
        })
        .await
    }

    pub async fn finish(self: &Arc<Self>) -> Result<()> {
        self.blocking(|this| {
            let (file, written) = this.open.lock().take().ok_or_else(Error::stopped)?;
            file.sync_data()?;
            drop(file);
            if this.read_back()? != (this.size, written.finalize()) {
                return Err(Error::corrupt("the file does not read back as it was written"));
            }
            // Without its stamp, the next run compares the file's content.
            let _ = fs::utimensat(&this.directory, &this.temporary, &this.times, AtFlags::SYMLINK_NOFOLLOW);
            Ok(fs::renameat(&this.directory, &this.temporary, &this.directory, &this.name)?)
        })
        .await
    }

    /// If that fails, the next process removes it.
    pub async fn remove(self: &Arc<Self>) {
        let remove = |this: &Self| {
            this.open.lock().take();
            Ok(fs::unlinkat(&this.directory, &this.temporary, AtFlags::empty())?)
        };
        let _ = self.blocking(remove).await;
    }

    /// The size and the checksum.
    fn read_back(&self) -> Result<(u64, u32)> {
        let mut file = std::fs::File::from(fs::openat(&self.directory, &self.temporary, READ, Mode::empty())?);
        let mut buffer = vec![0; PIECE_BYTES.min(self.size + 1) as usize];
        let mut checksum = Hasher::new();
        let mut size = 0;
        loop {
            let length = file.read(&mut buffer)?;
            if length == 0 {
                return Ok((size, checksum.finalize()));
            }
            checksum.update(&buffer[..length]);
            size += length as u64;
        }
    }

    async fn blocking(self: &Arc<Self>, call: impl FnOnce(&Self) -> Result<()> + Send + 'static) -> Result<()> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || call(&this)).await.map_err(Error::transient)?
    }
}
