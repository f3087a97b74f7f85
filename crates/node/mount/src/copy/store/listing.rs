//! A store's whole listing, which survives a failed page.

use std::sync::Arc;
use std::time::Duration;

use forebay_fs_api::store::{self, ErrorKind, Kind, Store, StoreError};
use futures::stream::{self, BoxStream, StreamExt};

use super::{backs_off, to_file, too_slow};
use crate::copy::directory::is_temporary;
use crate::copy::error::Result;
use crate::copy::file::{Entry, hash, is_plain, split};
use crate::copy::selection::Selection;

/// A web directory's page takes a request for each file.
const PAGE_DEADLINE: Duration = Duration::from_secs(300);

pub fn entries(store: Arc<dyn Store>, selection: Arc<Selection>) -> BoxStream<'static, Result<Entry>> {
    let listing = Listing { entries: store.list_all(), store, given: Position::default(), read: Position::default() };
    let step = move |mut listing: Listing| {
        let selection = selection.clone();
        async move { Ok(listing.next().await?.map(|entry| (classify(entry, &selection), listing))) }
    };
    stream::try_unfold(listing, step).boxed()
}

fn classify(entry: store::Entry, selection: &Selection) -> Entry {
    match entry {
        _ if !selection.selects(path(&entry)) || is_temporary(split(path(&entry)).1) => Entry::Unselected,
        store::Entry::Named(path, Kind::File(object)) if is_plain(&path) => Entry::File(to_file(path, object)),
        store::Entry::Named(path, _) | store::Entry::Unusable(path) => Entry::Skipped(path),
    }
}

fn path(entry: &store::Entry) -> &str {
    let (store::Entry::Named(path, _) | store::Entry::Unusable(path)) = entry;
    path
}

/// The set of paths at the start of a listing.
#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    count: u64,
    digest: u128,
}

struct Listing {
    store: Arc<dyn Store>,
    entries: BoxStream<'static, std::result::Result<store::Entry, StoreError>>,
    given: Position,
    /// Behind `given` after a restart.
    read: Position,
}

impl Listing {
    async fn next(&mut self) -> Result<Option<store::Entry>> {
        let mut failures = 0;
        loop {
            let error = match self.advance().await {
                Ok(entry) => return Ok(entry),
                Err(error) => error,
            };
            failures += 1;
            if !backs_off(&error, failures).await {
                return Err(error.into());
            }
            self.entries = self.store.list_all();
            self.read = Position::default();
        }
    }

    /// A restarted listing goes on only if it begins with the very paths that have been given.
    async fn advance(&mut self) -> std::result::Result<Option<store::Entry>, StoreError> {
        loop {
            let entry = tokio::time::timeout(PAGE_DEADLINE, self.entries.next()).await.map_err(|_| too_slow())?;
            let entry = entry.transpose()?;
            let has_caught_up = self.read == self.given;
            if !has_caught_up && (entry.is_none() || self.read.count >= self.given.count) {
                return Err(StoreError::new(ErrorKind::Unavailable, "the listing broke off, and has changed since"));
            }
            let Some(entry) = entry else { return Ok(None) };
            self.read.count += 1;
            self.read.digest = self.read.digest.wrapping_add(hash(&[path(&entry)]));
            if has_caught_up {
                self.given = self.read;
                return Ok(Some(entry));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use bytes::Bytes;
    use forebay_fs_api::copy::Options;
    use forebay_fs_api::store::Object;
    use futures::TryStreamExt;
    use parking_lot::Mutex;

    use super::*;
    use crate::copy::selection::Shard;

    type Reply<T> = std::result::Result<T, StoreError>;

    /// Gives these listings in turn, and the last for ever. `!` is a failure.
    struct Listings(Mutex<Vec<&'static str>>);

    #[async_trait::async_trait]
    impl Store for Listings {
        async fn lookup(&self, _: &str) -> Reply<Option<Kind>> {
            Ok(None)
        }

        fn list(&self, _: &str) -> BoxStream<'static, Reply<store::Entry>> {
            stream::empty().boxed()
        }

        fn list_all(&self) -> BoxStream<'static, Reply<store::Entry>> {
            let mut listings = self.0.lock();
            let names = if listings.len() > 1 { listings.remove(0) } else { listings[0] };
            let object = Object { size: 1, version: "1".into(), modified: 0 };
            let entry = move |name: &str| match name {
                "!" => Err(too_slow()),
                name => Ok(store::Entry::Named(name.into(), Kind::File(object.clone()))),
            };
            stream::iter(names.split(' ').map(entry).collect::<Vec<_>>()).boxed()
        }

        async fn read(&self, _: &str, _: &Object, _: Range<u64>) -> Reply<BoxStream<'static, Reply<Bytes>>> {
            Err(too_slow())
        }
    }

    async fn list(listings: &[&'static str]) -> Option<String> {
        let selection = Selection::new(&Options::default(), Shard::new(0, 1).unwrap()).unwrap();
        let entries = entries(Arc::new(Listings(listings.to_vec().into())), Arc::new(selection));
        let name = |entry| if let Entry::File(file) = entry { file.path } else { "-".into() };
        Some(entries.map_ok(name).try_collect::<Vec<_>>().await.ok()?.join(" "))
    }

    #[tokio::test(start_paused = true)]
    async fn a_broken_listing_goes_on_only_where_it_left_off() {
        assert_eq!(list(&["a b !", "a !", "b a c"]).await.as_deref(), Some("a b c"));
        for changed in ["a c d", "a", "a b !"] {
            assert_eq!(list(&["a b !", changed]).await, None, "{changed}");
        }
    }

    #[tokio::test]
    async fn a_key_that_would_leave_the_destination_is_no_file() {
        assert_eq!(list(&["../a /b c/../../d e"]).await.as_deref(), Some("- - - e"));
    }
}
