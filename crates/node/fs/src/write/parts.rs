//! Sending the parts of a draft, each in a task of its own.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::draft::{Draft, Part};
use super::upload::{Upload, part_range, parts_of, target};
use super::{OpenFile, Writes};
use crate::error::{Error, Result};
use crate::ranges::intersection;

/// Counts in [`Writes::sending`] while it lives.
pub(super) struct Sending(Arc<Writes>);

impl Sending {
    pub fn new(writes: &Arc<Writes>) -> Self {
        writes.sending.send_modify(|count| *count += 1);
        Self(writes.clone())
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.0.sending.send_modify(|count| *count -= 1);
    }
}

impl Writes {
    /// Queues a part, which must not be in flight already. `draft` is that of `file`, locked.
    pub(super) fn send_part(self: &Arc<Self>, file: &Arc<OpenFile>, draft: &mut Draft, number: u32) {
        draft.parts.insert(number, Part::Sending { is_outdated: false });
        let range = intersection(&part_range(number), &(0..draft.size));
        let sending = Sending::new(self);
        let file = file.clone();
        let upload = draft.upload.clone();
        tokio::spawn(async move {
            let writes = &sending.0;
            let _slot = writes.part_slots.acquire().await;
            let result = writes.upload_part(&file, &upload, number, range.clone()).await;
            let mut draft = file.draft.lock();
            let Some(draft) = draft.as_mut().filter(|draft| Arc::ptr_eq(&draft.upload, &upload)) else { return };
            let is_current =
                matches!(draft.parts.insert(number, Part::Unsent), Some(Part::Sending { is_outdated: false }));
            match result {
                Ok(tag) if is_current => draft.record_sent(number, tag, range),
                Err(error) if is_current => draft.part_error = Some(error),
                Ok(_) | Err(_) => {}
            }
        });
    }

    async fn upload_part(
        self: &Arc<Self>,
        file: &Arc<OpenFile>,
        upload: &Arc<OnceCell<Upload>>,
        number: u32,
        range: Range<u64>,
    ) -> Result<String> {
        let check = || {
            let draft = file.draft.lock();
            let draft = draft.as_ref().filter(|draft| Arc::ptr_eq(&draft.upload, upload)).ok_or(Error::Stale)?;
            draft.part_error.clone().map_or_else(|| Ok((draft.base.clone(), draft.is_unchanged(&range))), Err)
        };
        let start = || async {
            let (base, _) = check()?;
            let (_, path, source) = self.locate(file.id)?;
            self.uploads.start(source, target(path, base)).await
        };
        let upload = upload.get_or_try_init(start).await?;
        let (_, is_unchanged) = check()?;
        if is_unchanged && let Some(tag) = upload.copy_part(number, range.clone()).await? {
            return Ok(tag);
        }
        upload.put_part(number, self.content(file), range).await
    }

    /// Queues the whole parts that have failed or changed, so that they can leave the cache.
    pub(super) fn resend_parts(self: &Arc<Self>, file: &Arc<OpenFile>) {
        let mut draft = file.draft.lock();
        let Some(draft) = draft.as_mut() else { return };
        draft.part_error = None;
        for part in draft.whole_parts(&(0..draft.size)) {
            if matches!(draft.parts.get(&part), None | Some(Part::Unsent)) {
                self.send_part(file, draft, part);
            }
        }
    }

    /// Sends every part that the store lacks, and returns all tags. The caller holds the file's `turn` lock.
    pub(super) async fn send_all_parts(self: &Arc<Self>, file: &Arc<OpenFile>) -> Result<Vec<String>> {
        let mut sending = self.sending.subscribe();
        // Those that were in flight may turn out to be outdated, or to have failed long ago.
        let mut rounds_left = 2;
        if let Some(draft) = file.draft.lock().as_mut() {
            draft.part_error = None;
            self.queue_unsent(file, draft);
        }
        loop {
            {
                let mut draft = file.draft.lock();
                let draft = draft.as_mut().ok_or(Error::Stale)?;
                if !draft.parts.values().any(|part| matches!(part, Part::Sending { .. })) {
                    draft.part_error.clone().or(draft.failure.clone()).map_or(Ok(()), Err)?;
                    if let Some(tags) = parts_of(&(0..draft.size)).map(|part| tag(draft, part).cloned()).collect() {
                        return Ok(tags);
                    }
                    rounds_left -= 1;
                    if rounds_left == 0 {
                        return Err(Error::Other("the file's parts keep changing".into()));
                    }
                    self.queue_unsent(file, draft);
                }
            }
            sending.changed().await.ok();
        }
    }

    fn queue_unsent(self: &Arc<Self>, file: &Arc<OpenFile>, draft: &mut Draft) {
        for part in parts_of(&(0..draft.size)) {
            if tag(draft, part).is_none() && !matches!(draft.parts.get(&part), Some(Part::Sending { .. })) {
                self.send_part(file, draft, part);
            }
        }
    }
}

/// The tag of a part that the store has just as the draft has it.
fn tag(draft: &Draft, part: u32) -> Option<&String> {
    match draft.parts.get(&part)? {
        Part::Sent { tag, range, .. } if *range == intersection(&part_range(part), &(0..draft.size)) => Some(tag),
        Part::Sent { .. } | Part::Sending { .. } | Part::Unsent => None,
    }
}
