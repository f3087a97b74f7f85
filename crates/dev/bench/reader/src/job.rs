//! What a benchmark asks of the reader.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise, syncfs};
use serde::{Deserialize, Serialize};

use crate::content::Content;
use crate::read::{Check, Pass, in_parallel, walk};
use crate::save::save;
use crate::{Object, Pattern, Piece, Workload};

const UNTIMED_THREADS: usize = 16;

/// The seconds of each pass that was timed, or why the job failed.
pub type Reply = Result<Vec<f64>, String>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    /// Writes the workload's files.
    Write { root: PathBuf, workload: Workload },
    /// Times one pass, and checks every byte.
    Verify { root: PathBuf, workload: Workload },
    /// Times one pass, and then more until `seconds` have gone by.
    Time { root: PathBuf, workload: Workload, seconds: f64 },
    /// Takes the workload's files out of the page cache, and all files under `cache`.
    Evict { root: PathBuf, workload: Workload, cache: Option<PathBuf> },
    /// Times a walk of a folder that has this many files.
    Walk { folder: PathBuf, files: usize },
    /// Reads these whole files, and checks every byte.
    Read { root: PathBuf, keys: Vec<String>, size: u64 },
    /// Makes these folders, and those above them.
    MakeFolders(BTreeSet<PathBuf>),
    /// Times writers that each make their own list of files, and sync and close each one.
    Save { root: PathBuf, writers: Vec<Vec<String>>, size: u64 },
}

impl Job {
    pub fn run(self) -> Result<Vec<f64>> {
        match self {
            Self::Write { root, workload } => for_each_file(&root, workload, write).map(|()| Vec::new()),
            Self::Verify { root, workload } => Ok(vec![Pass::new(&root, workload).run(Check::EveryByte)?]),
            Self::Time { root, workload, seconds } => {
                let mut pass = Pass::new(&root, workload);
                let began = Instant::now();
                let mut times = Vec::new();
                while times.is_empty() || began.elapsed().as_secs_f64() < seconds {
                    times.push(pass.run(Check::EndsOfEachRead)?);
                }
                Ok(times)
            }
            Self::Evict { root, workload, cache } => {
                // Pages that are dirty would stay.
                syncfs(File::open(cache.as_ref().unwrap_or(&root))?)?;
                for_each_file(&root, workload, |path, _| evict(&File::open(path)?))?;
                cache.as_deref().map_or(Ok(()), evict_all).map(|()| Vec::new())
            }
            Self::Walk { folder, files } => Ok(vec![walk(&folder, files)?]),
            Self::Read { root, keys, size } => {
                let pieces = keys.into_iter().map(|key| Piece { key, start: 0, length: size }).collect();
                Ok(vec![Pass::of_pieces(&root, Pattern::Small, pieces).run(Check::EveryByte)?])
            }
            Self::MakeFolders(folders) => Ok(folders.iter().try_for_each(fs::create_dir_all).map(|()| Vec::new())?),
            Self::Save { root, writers, size } => Ok(vec![save(&root, &writers, size)?]),
        }
    }
}

fn for_each_file(root: &Path, workload: Workload, work: impl Fn(&Path, &Object) -> Result<()> + Sync) -> Result<()> {
    in_parallel(&mut [(); UNTIMED_THREADS], &workload.objects(), |(), object| {
        let path = root.join(&object.key);
        work(&path, object).with_context(|| path.display().to_string())
    })
}

fn write(path: &Path, object: &Object) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, Content::of(&object.key).bytes(0, usize::try_from(object.size)?))?)
}

/// Takes a file out of the page cache.
pub fn evict(file: &File) -> Result<()> {
    Ok(fadvise(file, 0, None, Advice::DontNeed)?)
}

/// An engine may remove a file meanwhile.
fn evict_all(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => evict_all(&entry.path())?,
            Ok(kind) if kind.is_file() => File::open(entry.path()).map_or(Ok(()), |file| evict(&file))?,
            _ => {}
        }
    }
    Ok(())
}
