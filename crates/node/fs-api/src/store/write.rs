//! The trait for writing to a store.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use super::error::StoreError;
use super::object::Object;

/// The changes that a bucket takes. Paths and errors are as for [`Store`](crate::store::Store).
///
/// A call returns only once the store has made the change, and a call that fails or is dropped leaves either the old
/// object or the new one, whole. No call ever deletes or makes a bucket.
#[async_trait]
pub trait WritableStore: Send + Sync {
    /// The object at `path`, in one request. Unlike a lookup it does not look for a folder of that name.
    async fn head(&self, path: &str) -> Result<Option<Object>, StoreError>;

    /// The object at `path`, and the [`Target::token`] of the write that made it, if that is known.
    async fn head_with_token(&self, path: &str) -> Result<Option<(Object, Option<String>)>, StoreError> {
        Ok(self.head(path).await?.map(|object| (object, None)))
    }

    /// Stores a whole object in one request.
    async fn put(&self, target: &Target, body: Body) -> Result<Object, StoreError>;

    /// Begins an upload in parts, and returns its id. The id is all that a later process needs to abort it.
    async fn start_upload(&self, target: &Target) -> Result<String, StoreError>;

    /// Sends a part, and returns its tag. Parts count from 0 to 9,999, and all but the last have at least 8 MiB.
    ///
    /// They may be sent in any order and at once, and one may be sent again with other bytes.
    async fn put_part(&self, target: &Target, upload: &str, part: u32, body: Body) -> Result<String, StoreError>;

    /// Makes a part of a range of the version that the upload replaces. `None` if the store cannot do that.
    async fn copy_part(
        &self,
        target: &Target,
        upload: &str,
        part: u32,
        range: Range<u64>,
    ) -> Result<Option<String>, StoreError>;

    /// Makes the object, of `size` bytes, from the parts with these tags. It leaves nothing else of the upload.
    async fn finish_upload(
        &self,
        target: &Target,
        upload: &str,
        tags: &[String],
        size: u64,
    ) -> Result<Object, StoreError>;

    /// Removes all of an upload. One that is gone or finished is no error, and the object stays as it is.
    async fn abort_upload(&self, path: &str, upload: &str) -> Result<(), StoreError>;

    /// Copies exactly this version of an object within the store, with its metadata.
    ///
    /// `None` if the store cannot do that in a way that keeps the target's condition, or not for this size.
    /// If it copies by parts, it tells `log` of the upload before the first of them.
    async fn copy(
        &self,
        path: &str,
        object: &Object,
        target: &Target,
        log: &dyn UploadLog,
    ) -> Result<Option<Object>, StoreError>;

    /// Deletes an object, if given only in that version. A missing one is no error.
    async fn delete(&self, path: &str, only: Option<&Object>) -> Result<(), StoreError>;

    /// Stores a folder's marker, and says whether it is new.
    async fn put_folder(&self, path: &str) -> Result<bool, StoreError>;

    /// Deletes a folder's marker and nothing else. A missing one is no error.
    async fn delete_folder(&self, path: &str) -> Result<(), StoreError>;

    /// Whether the store has been found to ignore or refuse the conditions of writes.
    ///
    /// The version is then checked just before each write, which leaves a moment for a race.
    fn lacks_conditions(&self) -> bool;
}

/// Learns of the uploads that a store starts by itself, so that they can be aborted after a crash.
#[async_trait]
pub trait UploadLog: Send + Sync {
    /// Takes the id of an upload to the call's target.
    async fn started(&self, upload: &str);
}

/// Where a write goes, and on what condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The object's path.
    pub path: String,
    /// What must be there; `None` is no object. Anything else gives [`Changed`](crate::store::ErrorKind::Changed).
    pub replaces: Option<Object>,
    /// The same for each attempt at one write, and for no other write. It is 32 hexadecimal digits.
    ///
    /// It is stored with the object. So an attempt that finds that an earlier one has worked, whose answer was lost,
    /// succeeds with that object.
    pub token: String,
}

/// The bytes of a request. They are not in memory, and can be read any number of times.
#[derive(Clone)]
pub struct Body {
    /// In bytes.
    pub length: u64,
    /// Gives exactly `length` bytes, or an error, which must fail the request.
    pub open: Arc<dyn Fn() -> BoxStream<'static, std::io::Result<Bytes>> + Send + Sync>,
}
