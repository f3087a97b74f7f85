//! A backup's two files. Each is written under a temporary name and renamed, so a failure leaves the last good backup.

use std::fs::{self, File};
use std::io::{self, BufReader, Seek, Write};
use std::os::unix::fs::fchown;
use std::path::PathBuf;
use std::time::Duration;

use flate2::bufread::GzDecoder;
use forebay_api::backup::{archive_name, summary_name};
use tempfile::NamedTempFile;

const DRAFT_PREFIX: &str = ".forebay-backup-";
/// A draft that nothing has written to for this long belongs to a pod that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(6 * 60 * 60);

/// Where a backup goes.
#[derive(Clone, Debug, clap::Args)]
pub struct Destination {
    /// The directory, which is created if it is missing
    #[arg(long)]
    pub(crate) directory: PathBuf,
    /// The Dataset's namespace
    #[arg(long)]
    pub(crate) namespace: String,
    /// The Dataset's name
    #[arg(long)]
    pub(crate) dataset: String,
    /// The files' owner, if that is not this process's user
    #[arg(long)]
    pub(crate) uid: Option<u32>,
    /// The files' group
    #[arg(long)]
    pub(crate) gid: Option<u32>,
}

impl Destination {
    /// A file that only its owner can read, since a backup holds the mounts' credentials. Dropping it removes it.
    pub(crate) fn draft(&self) -> io::Result<NamedTempFile> {
        fs::create_dir_all(&self.directory)?;
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.directory)?;
        if self.uid.or(self.gid).is_some() {
            fchown(draft.as_file(), self.uid, self.gid)?;
        }
        Ok(draft)
    }

    pub(crate) fn remove_abandoned_drafts(&self) {
        for entry in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) && age() > Some(ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Replaces the last backup. `totals` are the sources' bytes and files.
    pub(crate) fn commit(&self, archive: NamedTempFile, totals: Option<[u64; 2]>) -> io::Result<()> {
        let Self { directory, namespace, dataset, .. } = self;
        let mut summary = self.draft()?;
        writeln!(summary, "dataset: {dataset:?}\nnamespace: {namespace:?}")?;
        if let Some([bytes, files]) = totals {
            writeln!(summary, "ufstotal: {bytes}\nfilenum: {files}")?;
        }
        archive.as_file().sync_all()?;
        summary.as_file().sync_all()?;
        // A restore needs only the archive, so it is replaced last.
        summary.persist(directory.join(summary_name(namespace, dataset)))?;
        archive.persist(directory.join(archive_name(namespace, dataset)))?;
        File::open(directory)?.sync_all()
    }
}

/// Reads the archive back, which checks its length and its checksum.
pub(crate) fn verify(mut archive: &File) -> io::Result<()> {
    archive.rewind()?;
    match io::copy(&mut GzDecoder::new(BufReader::new(archive)), &mut io::sink())? {
        0 => Err(io::Error::other("it is empty")),
        _ => Ok(()),
    }
}
