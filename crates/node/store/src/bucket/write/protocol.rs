//! The writes that S3, GCS and Azure have in common.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use forebay_fs_api::store::{Kind, Object};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::bucket::Bucket;
use crate::http::{Payload, Reply, Result, invalid};

/// The metadata that holds a write's token. Azure allows no dash in a name, and some proxies no underscore.
pub(crate) const TOKEN: &str = "forebaytoken";
const CONTENT_HEADERS: [&str; 5] =
    ["content-type", "content-encoding", "content-language", "content-disposition", "cache-control"];

/// Each call is one attempt, and takes a key that is not empty.
#[async_trait]
pub(crate) trait WritableBucket: Bucket {
    /// Whether the server is the vendor's own, which documents that it keeps every condition.
    fn is_trusted(&self) -> bool;

    async fn describe(&self, key: &str) -> Result<Option<Stored>>;

    async fn put(&self, write: &Write, payload: &Payload) -> Result<Object>;

    async fn start(&self, write: &Write) -> Result<String>;

    async fn put_part(&self, part: Part<'_>, payload: &Payload) -> Result<String>;

    async fn copy_part(&self, part: Part<'_>, source: Original<'_>, range: Range<u64>) -> Result<Option<String>>;

    async fn finish(&self, write: &Write, upload: &str, tags: &[String], size: u64) -> Result<Object>;

    async fn abort(&self, key: &str, upload: &str) -> Result<()>;

    /// A copy with no parts. `None` if there is none, or none that keeps the condition.
    async fn copy(&self, source: Original<'_>, write: &Write) -> Result<Option<Object>>;

    async fn delete(&self, key: &str, condition: &Condition) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub key: &'a str,
    pub upload: &'a str,
    /// From 0.
    pub number: u32,
}

/// What a copy is made from.
#[derive(Clone, Copy)]
pub(crate) struct Original<'a> {
    pub key: &'a str,
    pub object: &'a Object,
}

#[derive(Clone)]
pub(crate) struct Write {
    pub key: String,
    pub condition: Condition,
    pub attributes: Attributes,
}

impl Write {
    pub fn on(&self, condition: Condition) -> Self {
        Self { condition, ..self.clone() }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Condition {
    None,
    Absent,
    Version(String),
}

impl Condition {
    pub fn add_to(&self, headers: &mut HeaderMap) -> Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Absent => set(headers, "if-none-match", "*"),
            Self::Version(etag) => set(headers, "if-match", &format!("\"{etag}\"")),
        }
    }
}

/// What an object has beside its bytes.
#[derive(Clone, Default)]
pub(crate) struct Attributes {
    /// By the names of HTTP's headers, such as `content-type`.
    pub content: BTreeMap<&'static str, String>,
    pub metadata: BTreeMap<String, String>,
    /// The storage class or access tier.
    pub class: Option<String>,
    pub encryption: Encryption,
}

/// As far as it is the object's own, so that a new object would not get it from the bucket.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Encryption {
    /// Only S3 has several.
    pub algorithm: Option<String>,
    /// The name of a KMS key, or of Azure's encryption scope.
    pub key: Option<String>,
}

impl Attributes {
    /// From the reply to a HEAD, in which the names of metadata start with `prefix`.
    pub fn of(reply: &Reply, prefix: &str) -> Self {
        let content = CONTENT_HEADERS.into_iter().filter_map(|name| Some((name, reply.header(name)?.into())));
        let metadata = (reply.headers().iter()).filter_map(|(name, value)| {
            Some((name.as_str().strip_prefix(prefix)?.into(), value.to_str().ok()?.into()))
        });
        Self { content: content.collect(), metadata: metadata.collect(), ..Self::default() }
    }

    /// The content's headers and the metadata, each with its prefix.
    pub fn headers(&self, content_prefix: &str, metadata_prefix: &str) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.content {
            set(&mut headers, &format!("{content_prefix}{name}"), value)?;
        }
        for (name, value) in &self.metadata {
            set(&mut headers, &format!("{metadata_prefix}{name}"), value)?;
        }
        Ok(headers)
    }
}

pub(crate) struct Stored {
    pub kind: Kind,
    pub attributes: Attributes,
}

impl Stored {
    pub fn object(&self) -> Option<&Object> {
        match &self.kind {
            Kind::File(object) => Some(object),
            Kind::Folder => None,
        }
    }
}

/// The id of an upload that the store does not know as one: a random name, and the key that encrypts its parts.
pub(crate) struct UploadId<'a> {
    pub name: &'a str,
    pub encryption_key: Option<&'a str>,
}

impl<'a> UploadId<'a> {
    pub fn generate(encryption: &Encryption) -> Result<String> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|cause| invalid(format!("no upload id can be made: {cause}")))?;
        Ok(format!("{:032x}:{}", u128::from_be_bytes(random), encryption.key.as_deref().unwrap_or_default()))
    }

    pub fn parse(id: &'a str) -> Result<Self> {
        let is_name = |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let parts = id.split_once(':').filter(|(name, _)| is_name(name));
        let (name, key) = parts.ok_or_else(|| invalid("the upload's id is not one of this store"))?;
        Ok(Self { name, encryption_key: Some(key).filter(|key| !key.is_empty()) })
    }
}

pub(crate) fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Result<()> {
    let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value).ok());
    let (name, value) = header.ok_or_else(|| invalid(format!("the header {name:?} cannot be sent with its value")))?;
    headers.insert(name, value);
    Ok(())
}

/// Sets those that have a value.
pub(crate) fn set_some(headers: &mut HeaderMap, pairs: &[(&str, Option<&str>)]) -> Result<()> {
    pairs.iter().try_for_each(|(name, value)| value.map_or(Ok(()), |value| set(headers, name, value)))
}
