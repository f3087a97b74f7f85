//! A folder that is held open, so that no link or rename can put another in its place.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::{fd::AsRawFd, unix::fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use crate::host::{Host, open_folder};

pub(super) struct Folder(pub File);

impl Folder {
    pub fn base(host: &Host, base: &Path) -> io::Result<Option<Self>> {
        unless_missing(open_folder(&host.locate(base)?).map(Self))
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn open(&self, relative: impl AsRef<Path>) -> io::Result<Option<Self>> {
        let descend = |folder: Self, name| open_folder(&folder.path().join(name)).map(Self);
        unless_missing(relative.as_ref().iter().try_fold(Self(self.0.try_clone()?), descend))
    }

    pub fn create(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        let path = self.path().join(name);
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => open_folder(&path).map(Self),
        }
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(self.path())?.map(|entry| Ok(entry?.file_name())).collect()
    }
}

pub(super) fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
