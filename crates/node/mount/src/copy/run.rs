//! The steps of a copy: list the source, copy what differs, and then delete.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use forebay_fs_api::copy::{Amount, Plan};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::copier::Copier;
use super::error::{Error, Result};
use super::file::{Entry, File, hash};
use super::index::Index;
use super::reader::Reader;
use super::selection::{Selection, Shard};
use super::side::{Root, Side};
use super::{Meter, delete, shorten};
use crate::logs;

/// A source with more files is counted by a second listing, while the first is being copied.
const MOST_BUFFERED: usize = 50_000;
/// Beyond these, the deletion looks each of the destination's files up in the source.
const MOST_REMEMBERED: usize = 900_000;
/// After these no further file is tried.
const MOST_FAILURES: usize = 20;

pub async fn run(plan: Plan, shard: Shard, meter: Meter, stopped: watch::Receiver<bool>) -> Result<()> {
    let Plan { from, to, options } = plan;
    let selection = Arc::new(Selection::new(&options, shard)?);
    let (from, root) = Side::source(&from).await.map_err(|error| error.context("the source"))?;
    let to = Side::destination(&to, shard).map_err(|error| error.context("the destination"))?;
    let entries = match &root {
        Root::File(_) if options.deletes => return Err(Error::invalid("to delete, the source must be a directory")),
        Root::File(file) if selection.selects(&file.path) => stream::iter([Ok(Entry::File(file.clone()))]).boxed(),
        Root::File(_) => stream::iter([Ok(Entry::Unselected)]).boxed(),
        _ if from.overlaps(&to) => return Err(Error::overlap()),
        _ => from.list(&selection, &to),
    };
    let mut entries = entries.map_err(|error| error.context("listing the source")).boxed();

    let (first, is_empty) = first_files(&mut entries, &meter).await?;
    if is_empty && (options.deletes || matches!(root, Root::Unknown)) {
        return Err(Error::not_found("the source holds no file; check its path. Nothing was deleted"));
    }
    let is_counted = first.len() < MOST_BUFFERED;
    let mut counting = JoinSet::new();
    if is_counted {
        meter.lock().total = Some(sum(&first));
        entries = stream::empty().boxed();
    } else {
        counting.spawn(count(from.list(&selection, &to), meter.clone()));
    }
    let index = Index::new(&to, &from, &selection, is_counted.then_some(first.len())).await?;
    let reader = Reader::new(options.bytes_per_second);
    let has_opaque_etags = AtomicBool::new(false);
    let copier = Arc::new(Copier { from, to, options, selection, reader, index, meter, has_opaque_etags, stopped });

    let entries = stream::iter(first).map(|file| Ok(Entry::File(file))).chain(entries).boxed();
    let listed = copier.copy_all(entries).await?;
    counting.shutdown().await;
    {
        // Files may have come and gone since they were counted.
        let mut report = copier.meter.lock();
        let mut total = report.copied;
        total += report.unchanged;
        report.total = Some(total);
    }
    if copier.options.deletes {
        delete::extra_files(&copier, &listed).await?;
    }
    match &copier.to {
        Side::Directory(directory) if !copier.options.is_dry_run => directory.sync().await,
        _ => Ok(()),
    }
}

/// Up to [`MOST_BUFFERED`] files of this shard, and whether no shard has any.
async fn first_files(entries: &mut BoxStream<'_, Result<Entry>>, meter: &Meter) -> Result<(Vec<File>, bool)> {
    let mut files = Vec::new();
    let mut is_empty = true;
    while files.len() < MOST_BUFFERED
        && let Some(entry) = entries.try_next().await?
    {
        is_empty = false;
        files.extend(file_of(entry, meter));
    }
    Ok((files, is_empty))
}

fn file_of(entry: Entry, meter: &Meter) -> Option<File> {
    match entry {
        Entry::File(file) => return Some(file),
        Entry::Skipped(path) => {
            logs::warning(format!("{path:?} is skipped: it is no regular file, or has a name that no file can have"));
            let mut report = meter.lock();
            report.skipped += 1;
            report.first_skipped.get_or_insert_with(|| shorten(&path[..path.floor_char_boundary(200)]));
        }
        Entry::Unselected => {}
    }
    None
}

fn sum(files: &[File]) -> Amount {
    Amount { files: files.len() as u64, bytes: files.iter().fold(0, |sum, file| file.size.saturating_add(sum)) }
}

/// A failure only leaves the total unknown.
async fn count(mut entries: BoxStream<'static, Result<Entry>>, meter: Meter) -> Result<()> {
    let mut total = Amount::default();
    while let Some(entry) = entries.try_next().await? {
        if let Entry::File(file) = entry {
            total += Amount { files: 1, bytes: file.size };
        }
    }
    meter.lock().total = Some(total);
    Ok(())
}

impl Copier {
    /// Succeeds only if the listing was complete and each file was copied. Returns hashes of some listed paths.
    async fn copy_all(self: &Arc<Self>, mut entries: BoxStream<'_, Result<Entry>>) -> Result<HashSet<u128>> {
        let mut listed = HashSet::new();
        let mut tasks = JoinSet::new();
        let mut failures: Vec<Error> = Vec::new();
        let mut is_listing = true;
        loop {
            is_listing &= failures.len() < MOST_FAILURES && !self.is_stopped();
            if is_listing && tasks.len() < self.threads() {
                match entries.next().await {
                    Some(Ok(entry)) => {
                        let Some(file) = file_of(entry, &self.meter) else { continue };
                        if self.options.deletes && listed.len() < MOST_REMEMBERED {
                            listed.insert(hash(&[&file.path]));
                        }
                        tasks.spawn(self.clone().update(file));
                    }
                    end => {
                        failures.extend(end.and_then(Result::err));
                        is_listing = false;
                    }
                }
                continue;
            }
            let Some(outcome) = tasks.join_next().await else { break };
            if let Err(error) = outcome.unwrap_or_else(|error| Err(Error::transient(error))) {
                logs::error(&error.message);
                failures.push(error);
            }
        }
        if self.is_stopped() {
            return Err(Error::stopped());
        }
        let others = failures.len().saturating_sub(1);
        match failures.into_iter().next() {
            None => Ok(listed),
            Some(first) if others == 0 => Err(first),
            Some(first) => Err(Error { message: format!("{} ({others} more failed)", first.message), ..first }),
        }
    }
}
