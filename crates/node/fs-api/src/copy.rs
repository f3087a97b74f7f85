//! What `forebay-fs copy` is told, and what it reports.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::MountConfig;

/// The exit code of a failure that another attempt would repeat.
pub const FINAL_EXIT: u8 = 3;

/// One copy. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Plan {
    /// A directory, whose content is copied, or one file.
    pub from: Endpoint,
    /// A directory. It is created if it is missing.
    pub to: Endpoint,
    /// What is copied, and how fast.
    #[serde(default)]
    pub options: Options,
}

/// One side of a copy. Its `path` is relative, has no `.` or `..`, and may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Endpoint {
    /// In a mounted file system.
    Directory {
        /// Where it is mounted.
        volume: PathBuf,
        /// Within `volume`. It may not lead through a symbolic link.
        #[serde(default)]
        path: String,
    },
    /// In a bucket, a web directory or a repository. No cloud identity is used unless the mount asks for it.
    Store {
        /// Its address and options.
        mount: MountConfig,
        /// Within the mount.
        #[serde(default)]
        path: String,
        /// The runtime's option `no-check-certificate`.
        #[serde(default)]
        trusts_any_certificate: bool,
    },
}

/// What a copy selects, and how it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Options {
    /// Globs. If there are any, only the files that match one are copied or deleted.
    pub include: Vec<String>,
    /// Globs of files that are neither copied nor deleted.
    pub exclude: Vec<String>,
    /// What becomes of a file that both sides have.
    pub overwrite: Overwrite,
    /// Whether files that the destination lacks are left out.
    pub only_existing: bool,
    /// Whether to delete the destination's files that the source lacks.
    pub deletes: bool,
    /// Whether to only count what would be copied and deleted.
    pub is_dry_run: bool,
    /// The files that a process copies at once.
    pub threads: Option<usize>,
    /// A limit on what each process reads.
    pub bytes_per_second: Option<u64>,
}

/// When a file of the destination is replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Overwrite {
    /// If it differs. Checksums and the stamps of earlier copies save reading it.
    #[default]
    IfDifferent,
    /// If it differs, as found by reading both files.
    IfContentDiffers,
    /// If it differs and the source's is newer.
    IfNewer,
    /// Even if it is the same.
    Always,
    /// Not at all.
    Never,
}

/// A line of a copier's output. The last is also its termination message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Report {
    /// This process's share of the source. Missing until it is counted.
    pub total: Option<Amount>,
    /// What has been transferred. The bytes include those of files in progress.
    pub copied: Amount,
    /// What needed no transfer.
    pub unchanged: Amount,
    /// The files that were deleted from the destination.
    pub deleted: u64,
    /// The source's entries that are no files, or have names that no file can have.
    pub skipped: u64,
    /// The first of those.
    pub first_skipped: Option<String>,
    /// Why the process gave up.
    pub failure: Option<Failure>,
}

impl Report {
    /// The last report in a log or a termination message.
    pub fn last_in(text: &str) -> Option<Self> {
        text.lines().rev().find_map(|line| serde_json::from_str(line).ok())
    }
}

/// A number of files, and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    /// How many.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.files = self.files.saturating_add(other.files);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// Why a copy failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// A short, stable name.
    pub reason: String,
    /// The cause, and the fix where there is one. It holds no secret.
    pub message: String,
}
