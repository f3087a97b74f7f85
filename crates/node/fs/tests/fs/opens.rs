//! The kernel's two fast paths.

use std::fs::File;

use anyhow::{Result, ensure};
use forebay_fs_api::report::Evicted;
use forebay_testkit::{eventually, eventually_eq, skip};

use crate::protocol::Command;
use crate::rig::{KIB, MIB, Rig, check_whole, with_rig};

/// How many requests of a kind the kernel has sent.
fn requests(rig: &mut Rig, operation: &str) -> Result<u64> {
    let name = format!("forebay_fs_request_duration_seconds_count{{operation=\"{operation}\"}} ");
    let metrics: String = rig.call(Command::Metrics)?;
    Ok(metrics.lines().find_map(|line| line.strip_prefix(&name)).unwrap_or("0").parse()?)
}

/// Runs a test on a started rig whose file `large` is cached, and has not been opened since the start.
fn with_passthrough(test: impl FnOnce(&mut Rig) -> Result<()>) -> Result<()> {
    with_rig(|rig| {
        rig.put("large", 8 * MIB)?;
        rig.start()?;
        rig.check("large")?;
        rig.restart()?;
        rig.check("large")?;
        if rig.report()?.passthrough { test(rig) } else { skip("this kernel or disk has no FUSE passthrough") }
    })
}

#[test]
fn a_complete_file_is_read_with_no_request_even_after_a_kill() -> Result<()> {
    with_passthrough(|rig| {
        let files = [rig.open("large")?, rig.open("large")?];
        files.iter().try_for_each(|file| check_whole(file, rig.objects["large"]))?;
        assert_eq!(requests(rig, "read")?, 0);
        rig.kill()?;
        crate::rig::check_range(&files[0], rig.objects["large"], 0..8 * MIB)
    })
}

#[test]
fn a_file_that_completes_under_one_reader_opens_for_the_next() -> Result<()> {
    with_passthrough(|rig| {
        let object = rig.put("other", 2 * MIB)?;
        let first = rig.open("other")?;
        check_whole(&first, object)?;
        rig.check_uncached("other")?;
        drop(first);
        eventually("passthrough", || {
            let before = requests(rig, "read")?;
            rig.check_uncached("other")?;
            ensure!(requests(rig, "read")? == before);
            Ok(())
        })
    })
}

#[test]
fn an_open_file_outlives_its_eviction_and_counts_against_the_quota() -> Result<()> {
    with_passthrough(|rig| {
        rig.config.cache[0].quota = 16 * MIB;
        rig.apply()?;
        let file = rig.open("large")?;
        let evicted: Evicted = rig.call(Command::Evict("/".into()))?;
        assert_eq!(evicted.open_bytes, 8 * MIB);
        rig.put("other", 12 * MIB)?;
        rig.check("other")?;
        assert!(rig.report()?.cached_bytes <= 8 * MIB);
        check_whole(&file, rig.objects["large"])?;
        drop(file);
        eventually_eq("the room", 12 * MIB, || {
            rig.check_uncached("other").and_then(|()| Ok(rig.report()?.cached_bytes))
        })?;
        rig.check("large")
    })
}

#[test]
fn a_file_that_is_cut_under_one_reader_is_whole_for_the_next() -> Result<()> {
    with_passthrough(|rig| {
        let _open = rig.open("large")?;
        File::options().write(true).open(&rig.data_files()[0])?.set_len(MIB)?;
        rig.check("large")
    })
}

#[test]
fn small_files_soon_open_with_no_request() -> Result<()> {
    with_passthrough(|rig| {
        let keys = rig.put_many("small/", 200, 16 * KIB)?;
        let held = rig.open("large")?;
        keys.iter().try_for_each(|key| rig.check(key))?;
        rig.check("large")?;
        drop(held);
        eventually("free opens", || {
            let before = [requests(rig, "open")?, requests(rig, "read")?, requests(rig, "lookup")?];
            keys.iter().try_for_each(|key| rig.check(key))?;
            ensure!([requests(rig, "open")?, requests(rig, "read")?, requests(rig, "lookup")?] == before);
            Ok(())
        })?;
        assert!(!rig.report()?.passthrough);
        rig.check("large")
    })
}
