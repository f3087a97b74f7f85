//! How an engine saves its masters' metadata.

use forebay_api::spec::User;

/// Lets DataBackups run on an engine. Such an engine also acts on the Dataset's `dataRestoreLocation`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MetadataBackup {
    /// The container of the master's pod that runs the command.
    pub container: &'static str,
    /// Prints a backup as one gzip stream. It runs on the master that answers [`super::Admin::mounts`].
    pub command: Vec<String>,
    /// The owner of the backup's files, unless the DataBackup names one.
    pub owner: Option<User>,
}

impl MetadataBackup {
    /// A backup that belongs to root.
    pub fn new(container: &'static str, command: &[&str]) -> Self {
        Self { container, command: command.iter().map(|word| (*word).into()).collect(), owner: None }
    }
}
