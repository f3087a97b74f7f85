//! A side in a bucket, a web directory or a repository.

mod listing;
mod upload;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forebay_fs_api::config::{Config, ConfigError, MountConfig};
use forebay_fs_api::source::Source;
use forebay_fs_api::store::{ErrorKind, Kind, Object, Store, StoreError, WritableStore};
use forebay_store::Access;
use futures::stream::{BoxStream, TryStreamExt};

pub use self::upload::Upload;
use super::error::{Error, Result};
use super::file::{Entry, File, Found, join};
use super::selection::Selection;

const ATTEMPTS: u32 = 6;
/// It doubles with each attempt.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const DEADLINE: Duration = Duration::from_secs(60);
/// A call gets a further second for each of these bytes.
const SLOWEST_RATE: u64 = 32 << 10;

pub struct Prefix {
    store: Arc<dyn Store>,
    identity: String,
    /// The identity of its server, followed by its bucket and prefix and a slash.
    address: String,
}

impl Prefix {
    pub fn connect(mount: &MountConfig, root: &str, trusts_any_certificate: bool) -> Result<Self> {
        let mount_point = join(mount.mount_point.trim_end_matches('/'), root);
        let mount = MountConfig { mount_point, ..mount.clone() };
        let access = Access::new(&Config { mounts: vec![mount.clone()], ..Config::default() }, trusts_any_certificate);
        let invalid = |error: ConfigError| {
            Error::invalid(error.to_string().replace(" of spec.mounts[0]", "").replace("spec.mounts[0]", "it"))
        };
        let connection = forebay_store::connect(0, &mount, access, Arc::default()).map_err(invalid)?;
        Ok(Self { store: connection.store, identity: connection.identity, address: address(&mount).map_err(invalid)? })
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.address.starts_with(&self.address)
    }

    pub fn writer(&self) -> Result<&dyn WritableStore> {
        self.store.writer().ok_or_else(|| Error::invalid("it takes no writes; name a bucket"))
    }

    /// It is the write's token, which the object keeps in its metadata.
    pub fn stamp(fingerprint: u128) -> String {
        format!("{fingerprint:032x}")
    }

    pub fn list(&self, selection: Arc<Selection>) -> BoxStream<'static, Result<Entry>> {
        listing::entries(self.store.clone(), selection)
    }

    pub async fn lookup(&self, path: &str) -> Result<Found> {
        Ok(match with_retries(0, || self.store.lookup(path)).await? {
            Some(Kind::File(object)) => Found::File(to_file(path.into(), object)),
            Some(Kind::Folder) => Found::Other,
            None => Found::Missing,
        })
    }

    pub async fn head(&self, path: &str) -> Result<Found> {
        let writer = self.writer()?;
        let found = with_retries(0, || writer.head_with_token(path)).await?;
        Ok(found.map_or(Found::Missing, |(object, stamp)| Found::File(File { stamp, ..to_file(path.into(), object) })))
    }

    pub async fn read(&self, file: &File, range: Range<u64>) -> Result<Vec<Bytes>> {
        let length = range.end - range.start;
        let object = to_object(file);
        let read = || async {
            let pieces: Vec<Bytes> = self.store.read(&file.path, &object, range.clone()).await?.try_collect().await?;
            if pieces.iter().map(|piece| piece.len() as u64).sum::<u64>() != length {
                return Err(StoreError::new(ErrorKind::Unavailable, "the reply has the wrong length"));
            }
            Ok(pieces)
        };
        with_retries(length, read).await
    }

    pub async fn delete(&self, file: &File) -> Result<()> {
        let writer = self.writer()?;
        let object = to_object(file);
        with_retries(0, || writer.delete(&file.path, Some(&object))).await
    }
}

fn address(mount: &MountConfig) -> std::result::Result<String, ConfigError> {
    let mut source = Source::parse(0, mount)?;
    let root = std::mem::take(&mut source.location.root);
    let resolved = source.resolve(|setting| {
        std::fs::read_to_string(&setting.value).map_err(|error| ConfigError::new(&setting.field, error.to_string()))
    })?;
    Ok(format!("{}/{root}/", source.identity_with(&resolved.parameters)))
}

fn to_file(path: String, Object { size, version, modified }: Object) -> File {
    File { path, size, modified, version, ..File::default() }
}

fn to_object(file: &File) -> Object {
    Object { size: file.size, version: file.version.clone(), modified: file.modified }
}

fn too_slow() -> StoreError {
    StoreError::new(ErrorKind::Unavailable, "the store did not answer in time")
}

/// Whether to repeat a call that has failed this often, which it waits for.
async fn backs_off(error: &StoreError, failures: u32) -> bool {
    let is_due = error.kind == ErrorKind::Unavailable && failures < ATTEMPTS;
    if is_due {
        tokio::time::sleep(FIRST_PAUSE * (1 << (failures - 1))).await;
    }
    is_due
}

/// Makes a call that moves this many bytes, and repeats it while the store is unavailable.
async fn with_retries<T, F>(bytes: u64, call: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = std::result::Result<T, StoreError>>,
{
    let deadline = DEADLINE + Duration::from_secs(bytes / SLOWEST_RATE);
    let mut failures = 0;
    loop {
        let error = match tokio::time::timeout(deadline, call()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => too_slow(),
        };
        failures += 1;
        if !backs_off(&error, failures).await {
            return Err(error.into());
        }
    }
}
