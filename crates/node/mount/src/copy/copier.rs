//! The state of a copy.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use forebay_fs_api::copy::Options;
use tokio::sync::watch;

use super::Meter;
use super::index::Index;
use super::reader::Reader;
use super::selection::Selection;
use super::side::Side;

const DEFAULT_THREADS: usize = 32;

/// What all files of a copy share.
pub struct Copier {
    pub from: Side,
    pub to: Side,
    pub options: Options,
    pub selection: Arc<Selection>,
    pub reader: Reader,
    pub index: Index,
    pub meter: Meter,
    /// Set once an ETag of the source has turned out to be no MD5.
    pub has_opaque_etags: AtomicBool,
    pub stopped: watch::Receiver<bool>,
}

impl Copier {
    pub fn threads(&self) -> usize {
        self.options.threads.unwrap_or(DEFAULT_THREADS).max(1)
    }

    pub fn is_stopped(&self) -> bool {
        *self.stopped.borrow()
    }
}
