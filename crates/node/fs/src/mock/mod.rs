//! A store in memory, for tests. An object's bytes follow from a seed, so they take no memory.

mod writing;

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use forebay_fs_api::store::{Entry, ErrorKind, Kind, Object, Store, StoreError, WritableStore};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::ranges::{length, split};

const PAGE: usize = 1000;
const CHUNK: u64 = 256 << 10;

/// The store. Clones share its state.
#[derive(Clone, Default)]
pub struct MockStore(Arc<Mutex<State>>);

/// Looks at what a store holds.
pub type Observer = Box<dyn Fn(&Contents) + Send>;

/// What a test may change and look at.
#[derive(Default)]
pub struct State {
    /// What it holds.
    pub contents: Contents,
    /// It makes this many more changes. The last of them and all later ones are never answered.
    pub changes_until_silence: Option<u64>,
    /// It is called after each change, before the answer.
    pub observer: Option<Observer>,
    /// Whether it lacks the calls that copy within a store.
    pub cannot_copy: bool,
    /// What [`Store::pin`] gives.
    pub commit: Option<String>,
    /// What is wrong with it.
    pub fault: Option<Fault>,
    /// The time before each answer.
    pub delay: Duration,
    /// What it has been asked.
    pub counts: Counts,
}

/// All that a store would keep.
#[derive(Clone, Default)]
pub struct Contents {
    /// By key.
    pub objects: BTreeMap<String, MockObject>,
    /// The parts of each unfinished upload, by their tags.
    pub uploads: BTreeMap<String, BTreeMap<String, Bytes>>,
    /// The token and the bytes of each version that was written, by its seed.
    pub written: BTreeMap<u64, (String, Bytes)>,
    /// How many versions, uploads and parts it has named.
    pub numbers: u64,
}

impl Contents {
    /// A range of an object that it holds.
    pub fn bytes(&self, object: MockObject, range: Range<u64>) -> Vec<u8> {
        match self.written.get(&object.seed) {
            Some((_, bytes)) => bytes[range.start as usize..range.end as usize].to_vec(),
            None => object.bytes(range),
        }
    }
}

/// One version of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MockObject {
    /// Its version, from which its bytes follow.
    pub seed: u64,
    /// In bytes.
    pub size: u64,
}

/// A way to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// Every call fails at once.
    Unavailable,
    /// Every call is refused.
    Denied,
    /// Every reply is not what was asked for.
    Invalid,
    /// No call is ever answered.
    Silent,
    /// Each body ends after half of its bytes, and each listing fails after its first page.
    CutShort,
    /// Each body is empty.
    EmptyBody,
    /// Each body is longer than was asked for, and wrong.
    LongBody,
    /// Every change is refused.
    ReadOnly,
    /// The next change is made, and its answer is lost.
    LostAnswer,
}

/// Calls and bytes, from the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Calls of [`Store::lookup`].
    pub lookups: u64,
    /// Calls of [`WritableStore::head`].
    pub heads: u64,
    /// Calls that change it.
    pub changes: u64,
    /// Those that it will never answer.
    pub silenced: u64,
    /// The bytes of their bodies.
    pub uploaded_bytes: u64,
    /// Pages of listings.
    pub pages: u64,
    /// Calls of [`Store::read`].
    pub reads: u64,
    /// The bytes that those asked for.
    pub bytes: u64,
    /// The calls that are waiting out the delay.
    pub waiting: u64,
    /// The most that ever did at once.
    pub most_waiting: u64,
}

impl MockObject {
    /// Its bytes in a range. Each page of each seed differs from all others, and has no zero.
    pub fn bytes(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(length(&range) as usize);
        for part in split(range, 4096) {
            let word = fastrand::Rng::with_seed(self.seed << 32 ^ part.start >> 12).u64(..) | 0x0101_0101_0101_0101;
            let page = word.to_le_bytes().repeat(512);
            bytes.extend_from_slice(&page[part.start as usize % 4096..][..length(&part) as usize]);
        }
        bytes
    }

    fn object(&self) -> Object {
        Object { size: self.size, version: self.seed.to_string(), modified: 1_700_000_000 }
    }

    fn kind(&self) -> Kind {
        Kind::File(self.object())
    }
}

impl MockStore {
    /// Locks its state.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    async fn answer(&self, count: impl FnOnce(&mut Counts)) -> Result<Option<Fault>, StoreError> {
        let (delay, fault) = {
            let mut state = self.state();
            count(&mut state.counts);
            state.counts.waiting += 1;
            state.counts.most_waiting = state.counts.most_waiting.max(state.counts.waiting);
            (state.delay, state.fault)
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        self.state().counts.waiting -= 1;
        match fault {
            Some(Fault::Unavailable) => Err(StoreError::new(ErrorKind::Unavailable, "503 Slow Down")),
            Some(Fault::Denied) => Err(StoreError::new(ErrorKind::Denied, "403 Access Denied")),
            Some(Fault::Invalid) => Err(StoreError::new(ErrorKind::Invalid, "the reply is a web page")),
            Some(Fault::Silent) => std::future::pending().await,
            fault => Ok(fault),
        }
    }

    /// The entries from the key `start` on, and where the next page starts.
    fn page(&self, prefix: &str, mut start: Bound<String>, is_flat: bool) -> (Vec<Entry>, Option<Bound<String>>) {
        let state = self.state();
        let mut entries = Vec::new();
        while entries.len() < PAGE {
            let next = state.contents.objects.range((start, Bound::Unbounded)).next();
            let Some((key, rest, object)) =
                next.and_then(|(key, object)| Some((key, key.strip_prefix(prefix)?, object)))
            else {
                return (entries, None);
            };
            start = Bound::Excluded(key.clone());
            if rest.is_empty() {
                // The folder's own marker.
                continue;
            }
            entries.push(match rest.split_once('/').filter(|_| !is_flat) {
                Some(("", _)) => Entry::Unusable(key.clone()),
                Some((name, _)) => {
                    // The character after the slash.
                    start = Bound::Included(format!("{prefix}{name}0"));
                    Entry::Named(name.into(), Kind::Folder)
                }
                None => Entry::Named(rest.into(), object.kind()),
            });
        }
        (entries, Some(start))
    }

    fn pages(&self, prefix: String, is_flat: bool) -> BoxStream<'static, Result<Entry, StoreError>> {
        let store = self.clone();
        let pages = stream::try_unfold((Some(Bound::Included(prefix.clone())), 0), move |(start, number)| {
            let store = store.clone();
            let prefix = prefix.clone();
            async move {
                let Some(start) = start else { return Ok(None) };
                if store.answer(|counts| counts.pages += 1).await? == Some(Fault::CutShort) && number > 0 {
                    return Err(StoreError::new(ErrorKind::Unavailable, "the connection was reset"));
                }
                let (entries, next) = store.page(&prefix, start, is_flat);
                Ok(Some((stream::iter(entries).map(Ok), (next, number + 1))))
            }
        });
        pages.try_flatten().boxed()
    }
}

#[async_trait]
impl Store for MockStore {
    async fn lookup(&self, path: &str) -> Result<Option<Kind>, StoreError> {
        self.answer(|counts| counts.lookups += 1).await?;
        let state = self.state();
        let prefix = format!("{path}/");
        let is_folder =
            state.contents.objects.range(prefix.clone()..).next().is_some_and(|(key, _)| key.starts_with(&prefix));
        Ok(if is_folder { Some(Kind::Folder) } else { state.contents.objects.get(path).map(MockObject::kind) })
    }

    fn list(&self, folder: &str) -> BoxStream<'static, Result<Entry, StoreError>> {
        self.pages(if folder.is_empty() { String::new() } else { format!("{folder}/") }, false)
    }

    fn list_all(&self) -> BoxStream<'static, Result<Entry, StoreError>> {
        self.pages(String::new(), true)
    }

    async fn read(
        &self,
        path: &str,
        requested: &Object,
        range: Range<u64>,
    ) -> Result<BoxStream<'static, Result<Bytes, StoreError>>, StoreError> {
        let fault = self.answer(|counts| counts.reads += 1).await?;
        let mut state = self.state();
        let found =
            state.contents.objects.get(path).copied().filter(|object| object.seed.to_string() == requested.version);
        let object = found.ok_or_else(|| StoreError::new(ErrorKind::Changed, "412 Precondition Failed"))?;
        state.counts.bytes += length(&range);
        let range = match fault {
            Some(Fault::LongBody) => {
                return Ok(stream::iter([Ok(vec![b'x'; length(&range) as usize + 1].into())]).boxed());
            }
            Some(Fault::EmptyBody) => 0..0,
            Some(Fault::CutShort) => range.start..range.start + length(&range).div_ceil(2),
            _ => range,
        };
        let written = state.contents.written.get(&object.seed).map(|(_, bytes)| bytes.clone());
        let bytes = move |chunk: Range<u64>| match &written {
            Some(bytes) => bytes.slice(chunk.start as usize..chunk.end as usize),
            None => object.bytes(chunk).into(),
        };
        Ok(stream::iter(split(range, CHUNK)).map(bytes).map(Ok).boxed())
    }

    fn writer(&self) -> Option<&dyn WritableStore> {
        Some(self)
    }

    async fn pin(&self) -> Result<Option<String>, StoreError> {
        Ok(self.state().commit.clone())
    }
}
