//! Filling the cache on a program's call.

use anyhow::{Context, Result};
use forebay_fs::mock::Fault;
use forebay_fs_api::load::{Call, Outcome, Progress, call};
use forebay_testkit::eventually;

use crate::protocol::Change;
use crate::rig::{KIB, MIB, Rig, both_ways, disk_usage, with_rig};

fn start(rig: &Rig, folder: &str, paths: &[&str], refresh: bool, limit: Option<u64>) -> Result<(std::fs::File, u64)> {
    let (folder, load) = (rig.open(folder)?, fastrand::u64(..));
    for path in paths {
        call(&folder, &Call::Add { load, path: path.to_string() })?;
    }
    call(&folder, &Call::Start { load, refresh, bytes_per_second: limit, requests: None })?;
    Ok((folder, load))
}

fn load(rig: &Rig, folder: &str, paths: &[&str], refresh: bool) -> Result<(Outcome, Progress)> {
    let (folder, load) = start(rig, folder, paths, refresh, None)?;
    eventually("the load", || {
        let progress = call(&folder, &Call::Poll { load })?;
        Ok((progress.outcome.clone().context("it runs")?, progress))
    })
}

#[test]
fn a_load_caches_its_paths_once_in_parallel_and_for_good() -> Result<()> {
    with_rig(|rig| {
        let mut keys = rig.put_many("train/a/", 100, 10 * KIB)?;
        keys.extend(rig.put_many("train/large", 1, 20 * MIB)?);
        keys.extend(rig.put_many("train/empty", 1, 0)?);
        keys.extend(rig.put_many("other/chosen", 1, KIB)?);
        rig.put("other/left", KIB)?;
        rig.change(Change::DelayMillis(100))?;
        rig.start()?;
        let (outcome, progress) =
            load(rig, "", &["/train", "train/a/", "train/large000000", "other/chosen000000"], false)?;
        let bytes = 20 * MIB + 1001 * KIB;
        assert_eq!((outcome, progress.files_done, progress.bytes_done), (Outcome::Complete, 103, bytes));
        assert_eq!((progress.files_total, progress.bytes_total), (103, bytes));
        let counts = rig.counts()?;
        assert!(counts.bytes == bytes && counts.most_waiting >= 16, "{counts:?}");
        rig.kill().and_then(|()| rig.start())?;
        keys.iter().try_for_each(|key| rig.check(key))?;
        assert_eq!(rig.counts()?.bytes, 0);
        Ok(())
    })
}

#[test]
fn a_load_that_lists_afresh_gets_the_new_version_and_so_does_the_next_reader() -> Result<()> {
    both_ways(|rig| {
        rig.put_many("set/", 20, KIB)?;
        rig.start()?;
        assert_eq!(load(rig, "", &["/"], false)?.0, Outcome::Complete);
        rig.list("set")?;
        rig.check("set/000003")?;
        rig.put("set/000003", 2 * KIB)?;
        rig.put("set/new", KIB)?;
        let (outcome, progress) = load(rig, "", &["/"], true)?;
        assert_eq!((outcome, progress.bytes_done), (Outcome::Complete, 22 * KIB));
        rig.fail(Some(Fault::Denied))?;
        assert_eq!(rig.list("set")?.len(), 21);
        rig.check("set/000003").and(rig.check("set/new"))
    })
}

#[test]
fn loading_nothing_fails_and_so_does_a_path_out_of_the_folder() -> Result<()> {
    with_rig(|rig| {
        rig.start()?;
        assert_eq!(load(rig, "", &["/"], false)?.0, Outcome::PathNotFound("there is no file under /".into()));
        rig.put("mine/file", KIB)?;
        rig.put("theirs/file", KIB)?;
        let (outcome, progress) = load(rig, "", &["mine", "typo"], true)?;
        assert_eq!((outcome, progress.files_done), (Outcome::PathNotFound("no such file or folder: typo".into()), 1));
        assert!(matches!(load(rig, "mine", &["../theirs"], false)?.0, Outcome::PathNotFound(_)));
        rig.fail(Some(Fault::Denied))?;
        assert_eq!(load(rig, "", &["/"], true)?.0, Outcome::Failed("403 Access Denied".into()));
        Ok(())
    })
}

#[test]
fn a_load_displaces_other_files_but_not_its_own() -> Result<()> {
    with_rig(|rig| {
        rig.config.cache[0].quota = 32 * MIB;
        rig.put_many("first/", 28, MIB)?;
        rig.put_many("second/", 7, 4 * MIB)?;
        rig.start()?;
        assert_eq!(load(rig, "", &["first"], false)?.0, Outcome::Complete);
        assert_eq!(load(rig, "", &["second"], false)?.0, Outcome::Complete);
        let (outcome, progress) = load(rig, "", &["/"], false)?;
        assert!(matches!(&outcome, Outcome::CacheFull(message) if message.contains("of 56 MiB fit")), "{outcome:?}");
        assert!(progress.bytes_done >= 28 * MIB && disk_usage(&rig.config.cache[0].path) <= 32 * MIB);
        Ok(())
    })
}

#[test]
fn a_limit_holds_a_load_back_and_a_load_with_no_caller_ends() -> Result<()> {
    with_rig(|rig| {
        rig.put("large", 400 * MIB)?;
        rig.start()?;
        let began = std::time::Instant::now();
        let (folder, load) = start(rig, "", &["/"], false, Some(MIB))?;
        eventually("it to start and stop", || {
            let before = rig.counts()?.bytes;
            std::thread::sleep(std::time::Duration::from_secs(2));
            anyhow::ensure!(before > 0 && rig.counts()?.bytes == before);
            Ok(())
        })?;
        assert!(rig.counts()?.bytes <= (began.elapsed().as_secs() + 1) * MIB);
        eventually("its end", || call(&folder, &Call::Poll { load })?.outcome.context("it runs")).map(drop)
    })
}
