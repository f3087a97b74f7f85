//! The program in the reader's pod, and the ways in which it reads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use rustix::fs::{Advice, fadvise};

use super::bucket::Connection;

const MIB: u64 = 1 << 20;
const LARGE: u64 = 64 * MIB;
const SMALL: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Pattern {
    /// Four readers, each of a whole file of 64 MiB.
    Large,
    /// Sixteen readers of 10,000 files of 16 KiB, in 100 folders and in random order: an epoch of training.
    Small,
    /// Four readers of 1 MiB ranges, an eighth of four such files: a query's columns.
    Ranges,
}

/// A file's name and size, and a range of it.
struct Piece {
    file: String,
    size: u64,
    start: u64,
    length: u64,
}

impl Pattern {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn bytes(self) -> u64 {
        self.pieces().iter().map(|it| it.length).sum()
    }

    pub fn count(self) -> usize {
        self.pieces().len()
    }

    fn pieces(self) -> Vec<Piece> {
        let piece =
            |file: String, size, start, length| Piece { file: format!("{}/{file}", self.name()), size, start, length };
        let mut pieces: Vec<Piece> = match self {
            Self::Large => (0..4).map(|it| piece(it.to_string(), LARGE, 0, LARGE)).collect(),
            Self::Small => (0..10_000).map(|it| piece(format!("{}/{it}", it % 100), SMALL, 0, SMALL)).collect(),
            Self::Ranges => {
                (0..32).map(|it| piece((it % 4).to_string(), LARGE, it / 4 * 8 * MIB + 3 * MIB, MIB)).collect()
            }
        };
        fastrand::Rng::with_seed(1).shuffle(&mut pieces);
        pieces
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the files of all patterns
    Write { root: PathBuf },
    /// Print the seconds that a pattern takes in a folder, or in a bucket at a URL
    Read { pattern: Pattern, root: String },
    /// Take a folder's files out of the kernel's page cache
    Evict { root: PathBuf },
    /// Keep the pod running
    Wait,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Write { root } => write(&root),
            Self::Read { pattern, root } => read(pattern, &root).map(|seconds| println!("{seconds}")),
            Self::Evict { root } => {
                rustix::fs::syncfs(File::open(&root)?).map_err(Into::into).and_then(|()| evict(&root))
            }
            Self::Wait => loop {
                std::thread::park();
            },
        }
    }
}

/// Each thread gets a worker from `start`, and gives it items until there are none.
fn in_parallel<T: Sync, W: FnMut(&T) -> Result<()>>(
    threads: usize,
    items: &[T],
    start: impl Fn() -> Result<W> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).try_for_each(start()?);
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}

fn write(root: &Path) -> Result<()> {
    let pieces = Pattern::value_variants().iter().flat_map(|it| it.pieces());
    let files: BTreeMap<PathBuf, u64> = pieces.map(|it| (root.join(it.file), it.size)).collect();
    in_parallel(8, &files.into_iter().collect::<Vec<_>>(), || {
        Ok(|(path, size): &(PathBuf, u64)| {
            let mut bytes = vec![0; usize::try_from(*size)?];
            fastrand::fill(&mut bytes);
            path.parent().map(fs::create_dir_all).transpose()?;
            Ok(fs::write(path, bytes)?)
        })
    })
}

fn read(pattern: Pattern, root: &str) -> Result<f64> {
    let (pieces, threads) = (pattern.pieces(), if pattern == Pattern::Small { 16 } else { 4 });
    let began = Instant::now();
    in_parallel(threads, &pieces, || {
        let (mut bucket, mut buffer) =
            (root.starts_with("http:").then(|| Connection::open(root)).transpose()?, vec![0; 1 << 20]);
        Ok(move |piece: &Piece| {
            if let Some(bucket) = &mut bucket {
                ensure!(
                    bucket.read(&piece.file, piece.start, piece.length)? == piece.length,
                    "{} is short",
                    piece.file
                );
                return Ok(());
            }
            let file = File::open(Path::new(root).join(&piece.file))?;
            for offset in (0..piece.length).step_by(buffer.len()) {
                let length = usize::try_from((piece.length - offset).min(MIB))?;
                file.read_exact_at(&mut buffer[..length], piece.start + offset)?;
            }
            // So that the next run cannot be served from the kernel's copy.
            Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
        })
    })?;
    Ok(began.elapsed().as_secs_f64())
}

/// An engine may remove a file meanwhile.
fn evict(path: &Path) -> Result<()> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().try_for_each(|it| evict(&it.path())),
        Err(_) => File::open(path).map_or(Ok(()), |it| Ok(fadvise(&it, 0, None, Advice::DontNeed)?)),
    }
}
