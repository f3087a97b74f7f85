//! What makes a change safe to repeat, when a successor replays the request that asked for it.

use std::sync::Arc;

use forebay_fs_api::store::{Object, Target};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Writes;
use crate::state::{Kind, Record, State, Word};

/// A file's handle in a writable mount: the id of the request that opened it, and whether it writes. It is never 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

impl Handle {
    pub fn new(unique: u64, is_writer: bool) -> Self {
        Self(unique << 2 | if is_writer { 2 } else { 1 })
    }

    pub fn is_writer(self) -> bool {
        self.0 & 2 != 0
    }
}

/// One process's attempt at a request. Keep it until the request is answered.
pub struct Attempt {
    state: Arc<State>,
    unique: u64,
    progress: Mutex<Option<Record>>,
}

impl Writes {
    pub fn attempt(&self, unique: u64) -> Arc<Attempt> {
        let progress = Mutex::new(self.begun.lock().remove(&unique));
        Arc::new(Attempt { state: self.tree.state.clone(), unique, progress })
    }

    /// Whether a predecessor has recorded progress for this request.
    pub fn has_begun(&self, unique: u64) -> bool {
        self.begun.lock().contains_key(&unique)
    }

    /// Drops the progress of the requests that had been answered.
    pub fn end_replay(&self) {
        self.begun.lock().clear();
    }
}

impl Attempt {
    /// A target whose token is the same in every attempt, so that the store recognizes an earlier one's object.
    ///
    /// `content` tells apart the contents that the request might write there.
    pub(super) fn target(&self, path: String, replaces: Option<Object>, content: &str) -> Target {
        // FNV-1a, since it must not differ between releases.
        let bytes = self.unique.to_le_bytes().into_iter().chain(path.bytes()).chain([0]).chain(content.bytes());
        let hash =
            bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Target { token: format!("{:016x}{hash:016x}", self.state.get(Word::Nonce)), path, replaces }
    }

    pub(super) fn progress<T: DeserializeOwned>(&self) -> Option<T> {
        self.progress.lock().as_ref()?.value()
    }

    pub(super) fn record_progress(&self, progress: &impl Serialize) {
        *self.progress.lock() = Some(self.state.insert(Kind::Rename, self.unique, progress));
    }
}
