//! Writes to the part of a bucket that a mount shows.

mod conditions;
mod copy;
pub(super) mod protocol;

use std::ops::Range;

use async_trait::async_trait;
use forebay_fs_api::store::{Body, ErrorKind, Kind, Object, StoreError, Target, UploadLog, WritableStore};

pub(super) use self::conditions::Findings;
use self::conditions::{Call, Commit};
use self::protocol::{Attributes, Condition, Original, Part, Stored, TOKEN, WritableBucket, Write};
use super::Prefix;
use crate::http::address::{is_plain, join};
use crate::http::{Payload, Result, invalid};

const MOST_PARTS: u32 = 10_000;
/// A store may refuse a larger body by closing the connection, which would hide a lost race behind an outage.
const LARGEST_UNCHECKED: u64 = 4 << 20;
const UNKNOWN_TYPE: &str = "application/octet-stream";

#[async_trait]
impl<B: WritableBucket> WritableStore for Prefix<B> {
    async fn head(&self, path: &str) -> Result<Option<Object>> {
        Ok(self.head_with_token(path).await?.map(|(object, _)| object))
    }

    async fn head_with_token(&self, path: &str) -> Result<Option<(Object, Option<String>)>> {
        if !is_plain(path) || B::is_hidden(path) {
            return Ok(None);
        }
        let stored = self.describe(&self.key(path)?).await?;
        Ok(stored.and_then(|mut stored| Some((stored.object()?.clone(), stored.attributes.metadata.remove(TOKEN)))))
    }

    async fn put(&self, target: &Target, body: Body) -> Result<Object> {
        let mut write = self.write(target)?;
        let payload = Payload::read(body).await?;
        // An overwrite needs the old object's encryption. And some stores take `If-Match` as met when there is no object.
        if (target.replaces.is_some() || payload.body.length > LARGEST_UNCHECKED || !self.guards_new_objects())
            && let Some(object) = self.prepare(&mut write, payload.body.length).await?
        {
            return Ok(object);
        }
        let object = self.commit(&write, Commit::Put(&payload)).await?;
        self.try_put_conditions(&write, &payload, object).await
    }

    async fn start_upload(&self, target: &Target) -> Result<String> {
        let mut write = self.write(target)?;
        if target.replaces.is_some() {
            write.inherit_encryption(self.describe(&write.key).await?.as_ref());
        }
        self.bucket.start(&write).await
    }

    async fn put_part(&self, target: &Target, upload: &str, part: u32, body: Body) -> Result<String> {
        let part = Part { key: &self.key(&target.path)?, upload, number: part };
        self.bucket.put_part(part, &Payload::read(body).await?).await
    }

    async fn copy_part(&self, target: &Target, upload: &str, part: u32, range: Range<u64>) -> Result<Option<String>> {
        let key = &self.key(&target.path)?;
        let object = target.replaces.as_ref().filter(|object| !range.is_empty() && range.end <= object.size);
        let object = object.ok_or_else(|| invalid("the range to copy is not within the object that is replaced"))?;
        self.bucket.copy_part(Part { key, upload, number: part }, Original { key, object }, range).await
    }

    async fn finish_upload(&self, target: &Target, upload: &str, tags: &[String], size: u64) -> Result<Object> {
        let mut write = self.write(target)?;
        // Many stores keep the condition of a put and not that of a finish, and a check costs little beside the parts.
        let object = match self.prepare(&mut write, size).await? {
            Some(object) => object,
            None if B::UPLOADS_FOLDER.is_some() => self.commit(&write, Commit::Finish { upload, tags, size }).await?,
            None => return self.commit(&write, Commit::Finish { upload, tags, size }).await,
        };
        match self.bucket.abort(&write.key, upload).await {
            // The next attempt finds the object by its token, and removes the rest.
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
            _ => Ok(object),
        }
    }

    async fn abort_upload(&self, path: &str, upload: &str) -> Result<()> {
        // With no id, S3 might take the request for a deletion of the object.
        if upload.is_empty() {
            return Err(invalid("the upload has no id"));
        }
        self.bucket.abort(&self.key(path)?, upload).await
    }

    async fn copy(&self, path: &str, object: &Object, target: &Target, log: &dyn UploadLog) -> Result<Option<Object>> {
        self.copy_object(Original { key: &self.key(path)?, object }, self.write(target)?, log).await
    }

    async fn delete(&self, path: &str, only: Option<&Object>) -> Result<()> {
        let key = self.key(path)?;
        let Some(object) = only else { return self.bucket.delete(&key, &Condition::None).await };
        let condition = Condition::Version(object.version.clone());
        let is_refused = self.findings.refuses(Call::Delete, &condition);
        if (is_refused || !self.bucket.is_trusted()) && !self.is_still_there(&key, object).await? {
            return Ok(());
        }
        match self.bucket.delete(&key, if is_refused { &Condition::None } else { &condition }).await {
            Err(error) if error.kind == ErrorKind::Changed => self.describe(&key).await?.map_or(Ok(()), |_| Err(error)),
            Err(error) if error.kind == ErrorKind::Unsupported && !is_refused => {
                if self.is_still_there(&key, object).await? {
                    self.bucket.delete(&key, &Condition::None).await?;
                    self.findings.record_refusal(Call::Delete, &condition);
                }
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn put_folder(&self, path: &str) -> Result<bool> {
        let mut key = self.key(path)?;
        let mut attributes = Attributes::default();
        match B::FOLDER_METADATA {
            Some(name) => attributes.metadata.extend([(name.into(), "true".into())]),
            None => key.push('/'),
        }
        B::check_length(&key)?;
        if key.ends_with('/') && self.listed(&key).await?.is_some() {
            return Ok(false);
        }
        let write = Write { key, condition: Condition::Absent, attributes };
        match self.commit(&write, Commit::Put(&Payload::empty())).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind == ErrorKind::Changed => {
                let is_file = !write.key.ends_with('/') && self.head(path).await?.is_some();
                if is_file { Err(error) } else { Ok(false) }
            }
            Err(error) => Err(error),
        }
    }

    async fn delete_folder(&self, path: &str) -> Result<()> {
        let key = self.key(path)?;
        if B::FOLDER_METADATA.is_some() && self.bucket.head(&key).await? == Some(Kind::Folder) {
            self.bucket.delete(&key, &Condition::None).await?;
        }
        let marker = key + "/";
        match self.listed(&marker).await? {
            Some(Kind::Folder | Kind::File(Object { size: 0, .. })) => {
                self.bucket.delete(&marker, &Condition::None).await
            }
            _ => Ok(()),
        }
    }

    fn lacks_conditions(&self) -> bool {
        self.findings.lacks(Call::Put) || self.findings.lacks(Call::Finish)
    }
}

impl<B: WritableBucket> Prefix<B> {
    /// Every write gets its key here. It is never the mount's root, and so never the bucket itself.
    fn key(&self, path: &str) -> Result<String> {
        if !is_plain(path) {
            return Err(invalid(format!("no file or folder can be changed at the path {path:?}")));
        }
        if B::is_hidden(path) {
            return Err(StoreError::new(ErrorKind::Unsupported, "the name is kept for the parts of uploads"));
        }
        let key = join(&self.root, path);
        B::check_length(&key).map(|()| key)
    }

    fn write(&self, target: &Target) -> Result<Write> {
        let kind = mime_guess::from_path(&target.path).first_raw().unwrap_or(UNKNOWN_TYPE);
        Ok(Write {
            key: self.key(&target.path)?,
            condition: target
                .replaces
                .as_ref()
                .map_or(Condition::Absent, |old| Condition::Version(old.version.clone())),
            attributes: Attributes {
                content: [("content-type", kind.into())].into(),
                metadata: [(TOKEN.into(), target.token.clone())].into(),
                ..Attributes::default()
            },
        })
    }

    /// Checks the condition, and takes the old object's encryption. `Some` is the object of an earlier attempt.
    async fn prepare(&self, write: &mut Write, size: u64) -> Result<Option<Object>> {
        let stored = self.describe(&write.key).await?;
        write.inherit_encryption(stored.as_ref());
        write.check(stored.as_ref(), size)
    }

    async fn describe(&self, key: &str) -> Result<Option<Stored>> {
        match self.bucket.describe(key).await {
            // Where a policy allows listing only under a prefix, S3 refuses the HEAD of a missing key.
            Err(error) if error.kind == ErrorKind::Denied => self.listed(key).await?.map_or(Ok(None), |_| Err(error)),
            outcome => outcome,
        }
    }

    /// An error if another version is there.
    async fn is_still_there(&self, key: &str, object: &Object) -> Result<bool> {
        match self.describe(key).await? {
            None => Ok(false),
            Some(stored) if stored.object().is_some_and(|stored| stored.version == object.version) => Ok(true),
            Some(_) => Err(StoreError::new(ErrorKind::Changed, "another writer has replaced the object")),
        }
    }
}

impl Write {
    fn inherit_encryption(&mut self, replaced: Option<&Stored>) {
        self.attributes.encryption = replaced.map(|stored| stored.attributes.encryption.clone()).unwrap_or_default();
    }
}
