//! Writable mounts.

mod acknowledged;
mod kills;
mod large;
mod names;
mod nodes;
mod programs;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::harness::close;

/// Writes a whole file, with the error of its close.
pub fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes).and(close(file))
}

pub fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    file.write_all(bytes).and(close(file))
}

pub fn edit(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}
