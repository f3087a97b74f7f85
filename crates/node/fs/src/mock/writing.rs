//! The mock store's writes.

use std::ops::Range;

use async_trait::async_trait;
use forebay_fs_api::store::{Body, ErrorKind, Object, StoreError, Target, UploadLog, WritableStore};
use futures::TryStreamExt;

use super::{Contents, Fault, MockObject, MockStore};

/// Written versions count from here, and those of a test's own objects stay below.
const FIRST_WRITTEN: u64 = 1 << 30;

/// A larger object is copied by parts.
const COPIED_AT_ONCE: u64 = 1 << 20;

fn changed() -> StoreError {
    StoreError::new(ErrorKind::Changed, "412 Precondition Failed")
}

impl Contents {
    fn check(&self, path: &str, expected: Option<&Object>) -> Result<Option<MockObject>, StoreError> {
        let found = self.objects.get(path).copied();
        let is_expected = found.map(|found| found.seed.to_string()) == expected.map(|object| object.version.clone());
        if is_expected { Ok(found) } else { Err(changed()) }
    }

    fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        FIRST_WRITTEN + self.numbers
    }

    /// `bytes` is not asked for if an earlier attempt has stored them.
    fn store(
        &mut self,
        target: &Target,
        bytes: impl FnOnce(&mut Self) -> Result<Vec<u8>, StoreError>,
    ) -> Result<Object, StoreError> {
        let current = self.objects.get(&target.path).copied();
        if let Some(ours) =
            current.filter(|current| self.written.get(&current.seed).is_some_and(|(token, _)| *token == target.token))
        {
            return Ok(ours.object());
        }
        self.check(&target.path, target.replaces.as_ref())?;
        let bytes = bytes(self)?;
        let object = MockObject { seed: self.next_number(), size: bytes.len() as u64 };
        self.written.remove(&current.map_or(0, |current| current.seed));
        self.written.insert(object.seed, (target.token.clone(), bytes.into()));
        self.objects.insert(target.path.clone(), object);
        Ok(object.object())
    }

    fn add_part(&mut self, upload: &str, bytes: Vec<u8>) -> Result<String, StoreError> {
        let tag = self.next_number().to_string();
        self.uploads.get_mut(upload).ok_or_else(changed)?.insert(tag.clone(), bytes.into());
        Ok(tag)
    }
}

impl MockStore {
    async fn change<T>(&self, change: impl FnOnce(&mut Contents) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let fault = self.answer(|counts| counts.changes += 1).await?;
        let (result, is_last) = {
            let mut state = self.state();
            match fault {
                _ if state.changes_until_silence == Some(0) => (Err(changed()), true),
                Some(Fault::ReadOnly) => return Err(StoreError::new(ErrorKind::Denied, "403 Access Denied")),
                _ => {
                    state.changes_until_silence = state.changes_until_silence.map(|changes| changes - 1);
                    let result = change(&mut state.contents);
                    state.observer.iter().for_each(|observe| observe(&state.contents));
                    (result, state.changes_until_silence == Some(0))
                }
            }
        };
        if is_last {
            self.state().counts.silenced += 1;
            return std::future::pending().await;
        }
        if fault == Some(Fault::LostAnswer) {
            self.state().fault = None;
            return Err(StoreError::new(ErrorKind::Unavailable, "the connection was reset"));
        }
        result
    }

    async fn receive(&self, body: Body) -> Result<Vec<u8>, StoreError> {
        let chunks: std::io::Result<Vec<_>> = (body.open)().try_collect().await;
        self.state().counts.uploaded_bytes += body.length;
        Ok(chunks.map_err(|error| StoreError::new(ErrorKind::Unavailable, error.to_string()))?.concat())
    }
}

#[async_trait]
impl WritableStore for MockStore {
    async fn head(&self, path: &str) -> Result<Option<Object>, StoreError> {
        self.answer(|counts| counts.heads += 1).await?;
        Ok(self.state().contents.objects.get(path).map(MockObject::object))
    }

    async fn put(&self, target: &Target, body: Body) -> Result<Object, StoreError> {
        let bytes = self.receive(body).await?;
        self.change(|contents| contents.store(target, |_| Ok(bytes))).await
    }

    async fn start_upload(&self, _: &Target) -> Result<String, StoreError> {
        self.change(|contents| {
            let id = contents.next_number().to_string();
            contents.uploads.insert(id.clone(), Default::default());
            Ok(id)
        })
        .await
    }

    async fn put_part(&self, _: &Target, upload: &str, _: u32, body: Body) -> Result<String, StoreError> {
        let bytes = self.receive(body).await?;
        self.change(|contents| contents.add_part(upload, bytes)).await
    }

    async fn copy_part(
        &self,
        target: &Target,
        upload: &str,
        _: u32,
        range: Range<u64>,
    ) -> Result<Option<String>, StoreError> {
        if self.state().cannot_copy {
            return Ok(None);
        }
        self.change(|contents| {
            let base = contents.check(&target.path, target.replaces.as_ref())?.ok_or_else(changed)?;
            contents.add_part(upload, contents.bytes(base, range)).map(Some)
        })
        .await
    }

    async fn finish_upload(
        &self,
        target: &Target,
        upload: &str,
        tags: &[String],
        _: u64,
    ) -> Result<Object, StoreError> {
        let join = |contents: &mut Contents| {
            let parts = contents.uploads.remove(upload).ok_or_else(changed)?;
            let parts: Option<Vec<&[u8]>> = tags.iter().map(|tag| parts.get(tag).map(|part| &part[..])).collect();
            Ok(parts.ok_or_else(changed)?.concat())
        };
        self.change(|contents| contents.store(target, join)).await
    }

    async fn abort_upload(&self, _: &str, upload: &str) -> Result<(), StoreError> {
        self.change(|contents| Ok(contents.uploads.remove(upload))).await.map(drop)
    }

    async fn copy(
        &self,
        path: &str,
        object: &Object,
        target: &Target,
        log: &dyn UploadLog,
    ) -> Result<Option<Object>, StoreError> {
        if self.state().cannot_copy {
            return Ok(None);
        }
        // As S3 compatibles do it, for their conditions to hold.
        let upload = if object.size > COPIED_AT_ONCE { Some(self.start_upload(target).await?) } else { None };
        if let Some(upload) = &upload {
            log.started(upload).await;
            self.change(|contents| contents.add_part(upload, Vec::new())).await?;
        }
        let original = |contents: &mut Contents| {
            contents.uploads.retain(|id, _| Some(id) != upload.as_ref());
            Ok(contents.bytes(contents.check(path, Some(object))?.ok_or_else(changed)?, 0..object.size))
        };
        self.change(|contents| contents.store(target, original).map(Some)).await
    }

    async fn delete(&self, path: &str, only: Option<&Object>) -> Result<(), StoreError> {
        self.change(|contents| {
            if only.is_some() && contents.objects.contains_key(path) {
                contents.check(path, only)?;
            }
            let deleted = contents.objects.remove(path);
            contents.written.remove(&deleted.map_or(0, |deleted| deleted.seed));
            Ok(())
        })
        .await
    }

    async fn put_folder(&self, path: &str) -> Result<bool, StoreError> {
        let marker = MockObject { seed: 0, size: 0 };
        self.change(|contents| Ok(contents.objects.insert(format!("{path}/"), marker).is_none())).await
    }

    async fn delete_folder(&self, path: &str) -> Result<(), StoreError> {
        self.change(|contents| Ok(contents.objects.remove(&format!("{path}/")))).await.map(drop)
    }

    fn lacks_conditions(&self) -> bool {
        false
    }
}
