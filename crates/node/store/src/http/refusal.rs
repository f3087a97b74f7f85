//! What a failed write means.

use forebay_fs_api::store::{ErrorKind, StoreError};
use http::StatusCode;

use super::{Reply, Result};

/// Somebody else's write came first. It may have taken the object, or an upload's parts, away.
const LOST_RACE: &[&str] = &[
    "PreconditionFailed",
    "ConditionalRequestConflict",
    "NoSuchKey",
    "NoSuchUpload",
    "BlobAlreadyExists",
    "BlobNotFound",
    "InvalidBlockList",
];
const FULL: &[&str] = &["QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "XMinioStorageFull", "InsufficientStorage"];
/// They may come with the status 200.
const TRANSIENT_CODES: &[&str] = &["InternalError", "SlowDown", "ServiceUnavailable", "OperationAborted"];
/// The body was damaged on its way.
const DAMAGED: &[&str] = &["BadDigest", "Md5Mismatch"];
/// How stores answer a header that they do not know, if not with 501.
const UNKNOWN_HEADER: &[&str] = &["InvalidArgument", "InvalidRequest", "UnsupportedHeader", "NotSupported"];

impl Reply {
    /// Fails unless the store has made the change. See [`Self::into_refusal`].
    pub async fn written(self, may_lack_conditions: bool) -> Result<Self> {
        match self.status().is_success() {
            true if self.is_html() && self.length() != Some(0) => Err(self.is_not("a store's")),
            true => Ok(self),
            false => Err(self.into_refusal(may_lack_conditions).await),
        }
    }

    /// As [`Self::written`], for a deletion. What is missing needs none.
    pub async fn deleted(mut self, may_lack_conditions: bool) -> Result<()> {
        if self.status() == StatusCode::NOT_FOUND
            && !self.is_html()
            && !matches!(self.failure().await.code.as_str(), "NoSuchBucket" | "ContainerNotFound")
        {
            return Ok(());
        }
        self.written(may_lack_conditions).await?.discard().await;
        Ok(())
    }

    /// `may_lack_conditions` means that the store may not know the request's condition. That gives `Unsupported`.
    pub async fn into_refusal(mut self, may_lack_conditions: bool) -> StoreError {
        let status = self.status().as_u16();
        let failure = self.failure().await;
        let code = failure.code.as_str();
        let message = failure.message.to_ascii_lowercase();
        let blames_header = UNKNOWN_HEADER.contains(&code) || message.contains("-match");
        let kind = match status {
            _ if status == 412 && !code.starts_with("Lease") || LOST_RACE.contains(&code) => Some(ErrorKind::Changed),
            _ if status == 507 || FULL.contains(&code) => Some(ErrorKind::Full),
            _ if status == 414 || code.starts_with("KeyTooLong") => Some(ErrorKind::TooLong),
            _ if status == 501 || code == "NotImplemented" => Some(ErrorKind::Unsupported),
            400 if may_lack_conditions && blames_header => Some(ErrorKind::Unsupported),
            _ if TRANSIENT_CODES.contains(&code) || DAMAGED.contains(&code) => Some(ErrorKind::Unavailable),
            _ if code == "AccessDenied" => Some(ErrorKind::Denied),
            _ => None,
        };
        let error = self.into_error().await;
        StoreError { kind: kind.unwrap_or(error.kind), ..error }
    }
}
