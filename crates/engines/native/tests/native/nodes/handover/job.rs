//! A training job that ends at its first error or wrong byte. It runs in a pod, as a copy of this test program.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use forebay_bench_reader::content::Content;
use forebay_bench_reader::{Mapping, evict};

use crate::nodes::MIB;

/// Set in the pod.
pub const VARIABLE: &str = "FOREBAY_TEST_JOB";
/// An `emptyDir`. Each task has a file there, whose length is the number of steps that it has finished.
pub const PROGRESS: &str = "/scratch";
pub const READ_ONLY: &str = "/ro";
pub const WRITABLE: &str = "/rw";

const SMALL_FILES: usize = 8;
const PIECE: usize = 64 << 10;
const HELD_BYTES: usize = 2 * MIB;
/// More than the cache holds, so that reads are under way at the store.
const STREAM_BYTES: usize = 40 * MIB;
pub const QUOTA: &str = "32Mi";
pub const CHECKPOINT_BYTES: usize = 16 << 10;
pub const RECORD_BYTES: usize = 16;
const PACE: Duration = Duration::from_millis(50);

type Task = fn(&str, &mut dyn FnMut() -> Result<()>) -> Result<()>;

pub const TASKS: [(&str, &str, Task); 7] = [
    ("open-ro", READ_ONLY, open_files),
    // The working directory, which is in the writable Dataset.
    ("open-rw", "..", open_files),
    ("hold-ro", READ_ONLY, hold),
    ("hold-rw", WRITABLE, hold),
    ("stream", READ_ONLY, stream),
    ("checkpoint", WRITABLE, checkpoint),
    ("log", WRITABLE, log),
];

/// The keys and sizes of the objects that it reads.
pub fn inputs() -> Vec<(String, usize)> {
    let small = (0..SMALL_FILES).map(|index| (format!("small/{index}"), PIECE + index));
    small.chain([("held".into(), HELD_BYTES), ("stream".into(), STREAM_BYTES)]).collect()
}

pub fn checkpoint_key(number: u64) -> String {
    format!("out/checkpoint-{number}")
}

pub const LOG_KEY: &str = "out/log";

pub fn run() -> Result<()> {
    fs::create_dir(format!("{WRITABLE}/out"))?;
    std::env::set_current_dir(format!("{WRITABLE}/small"))?;
    let (failed, failure) = std::sync::mpsc::channel();
    for (name, root, task) in TASKS {
        let mut progress = File::create(Path::new(PROGRESS).join(name))?;
        let failed = failed.clone();
        let mut step = move || {
            progress.write_all(b".")?;
            thread::sleep(PACE);
            Ok(())
        };
        thread::spawn(move || failed.send(task(root, &mut step).context(name)));
    }
    failure.recv()?
}

fn check(key: &str, offset: usize, found: &[u8]) -> Result<()> {
    ensure!(found == Content::of(key).bytes(offset as u64, found.len()), "{key} has wrong bytes at {offset}");
    Ok(())
}

fn open_files(root: &str, step: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    for (key, size) in inputs()[..SMALL_FILES].iter().cycle() {
        let path = format!("{root}/{key}");
        let found = fs::read(&path).with_context(|| format!("reading {path}"))?;
        ensure!(found.len() == *size, "{path} has {} bytes", found.len());
        check(key, 0, &found)?;
        // Otherwise the kernel would answer the next read by itself.
        evict(&File::open(&path).with_context(|| format!("opening {path}"))?)?;
        let listed = fs::read_dir(format!("{root}/small"))?.collect::<Result<Vec<_>, _>>().context("listing")?;
        ensure!(listed.len() == SMALL_FILES, "{root}/small has {listed:?}");
        step()?;
    }
    Ok(())
}

fn hold(root: &str, step: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    // A file that is cached whole is opened with passthrough.
    let path = format!("{root}/held");
    check("held", 0, &fs::read(&path)?)?;
    thread::sleep(10 * PACE);
    let file = File::open(path)?;
    let mapping = Mapping::new(&file)?;
    let mut piece = vec![0; PIECE];
    for offset in (0..HELD_BYTES).step_by(PIECE).cycle() {
        mapping.drop_pages()?;
        evict(&file)?;
        mapping.copy_to(&mut piece, offset as u64)?;
        check("held", offset, &piece).context("through the mapping")?;
        let offset = (offset + HELD_BYTES / 2) % HELD_BYTES;
        file.read_exact_at(&mut piece, offset as u64).context("reading")?;
        check("held", offset, &piece)?;
        // No cache answers this, so the task makes progress only while an engine serves.
        rustix::fs::fstatfs(&file).context("statfs")?;
        step()?;
    }
    Ok(())
}

fn stream(root: &str, step: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    let file = File::open(format!("{root}/stream"))?;
    let mut piece = vec![0; 2 * PIECE];
    for offset in (0..STREAM_BYTES).step_by(piece.len()).cycle() {
        if offset == 0 {
            evict(&file)?;
        }
        file.read_exact_at(&mut piece, offset as u64).with_context(|| format!("reading at {offset}"))?;
        check("stream", offset, &piece)?;
        step()?;
    }
    Ok(())
}

/// It writes slowly, so that a file is half written whenever the engine ends. A step is an acknowledged checkpoint.
fn checkpoint(root: &str, step: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    let partial = format!("{root}/out/partial");
    for key in (0..u64::MAX).map(checkpoint_key) {
        let mut file = File::create(&partial).with_context(|| format!("creating {key}"))?;
        for piece in Content::of(&key).bytes(0, CHECKPOINT_BYTES).chunks(CHECKPOINT_BYTES / 4) {
            file.write_all(piece).with_context(|| format!("writing {key}"))?;
            thread::sleep(PACE);
        }
        file.sync_all().with_context(|| format!("syncing {key}"))?;
        drop(file);
        fs::rename(&partial, format!("{root}/{key}")).with_context(|| format!("renaming {key}"))?;
        step()?;
    }
    Ok(())
}

/// One file stays open for writing throughout. A step is an acknowledged record.
fn log(root: &str, step: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    let mut file = File::create(format!("{root}/{LOG_KEY}"))?;
    for offset in (0..u64::MAX).step_by(RECORD_BYTES) {
        file.write_all(&Content::of(LOG_KEY).bytes(offset, RECORD_BYTES)).context("writing")?;
        thread::sleep(4 * PACE);
        file.sync_all().context("syncing")?;
        step()?;
    }
    Ok(())
}
