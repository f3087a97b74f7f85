//! Readers, and the node ids that they hold.

use std::fs::{self, File};
use std::os::unix::fs::{DirEntryExt, MetadataExt, PermissionsExt};

use anyhow::{Context, Result, ensure};
use forebay_fs_api::load::{Call, Outcome, call};
use forebay_testkit::{Wait, eventually, eventually_eq};
use rustix::io::Errno;
use rustix::mount::MountFlags;
use rustix::thread::UnshareFlags;

use super::holder::unshare;
use super::session::{CACHE, drop_pages, list, path, with_session};
use crate::harness::{KIB, MIB, check_range, check_whole, errno};
use crate::protocol::{Change, Command};

fn read_through_kills(seed: u64, kills: u32, passthrough: bool) -> Result<()> {
    with_session(false, |session| {
        session.config.passthrough = Some(passthrough);
        session.config.cache[0].quota = 24 * MIB;
        session.config.ttl_millis = 1000;
        session.delay_millis = 2;
        let large = session.put_many("large/", 12, 3 * MIB)?;
        let small = session.put_many("small/deep/", 600, 3 * KIB)?;
        let held = session.put("held", 2 * MIB)?;
        session.serve()?;
        let (mapper, file) = (session.mapper()?, File::open(path("held"))?);
        let objects = &session.objects;
        let read_whole = |round: u64| {
            let key = &large[round as usize % large.len()];
            let file = File::open(path(key))?;
            drop_pages(&file).and_then(|()| check_whole(&file, objects[key]))
        };
        let read_held = |round: u64| {
            drop_pages(&file)?;
            mapper.call(Command::CheckMapping(path("held"), held))?;
            check_range(&file, held, round % MIB..round % MIB + 5000)
        };
        let read_in_working_directory = |round: u64| {
            if round == 0 {
                unshare(UnshareFlags::FS)?;
                std::env::set_current_dir(path("small/deep"))?;
            }
            ensure!(std::env::current_dir()? == path("small/deep"));
            let key = &small[round as usize * 7 % small.len()];
            let file = File::open(&key["small/deep/".len()..])?;
            drop_pages(&file).and_then(|()| check_whole(&file, objects[key]))
        };
        let list_all = |_| {
            drop_pages(&File::open(path("small/deep"))?)?;
            ensure!(list("small/deep")?.iter().map(|name| format!("small/deep/{name}")).eq(small.iter().cloned()));
            Ok(())
        };
        session.kill_under(seed, kills, &[&read_whole, &read_held, &read_in_working_directory, &list_all])?;
        drop((mapper, file));
        // An id whose registration got no answer is found by the next one.
        eventually("no backing id to be left", || {
            session.check("held")?;
            Wait::seconds(3).until_eq("closed files' ids to go", 0, || Ok(session.plugin.lock().registered.len()))
        })
    })
}

#[test]
fn readers_go_on_through_kills() -> Result<()> {
    read_through_kills(1, 12, true).and_then(|()| read_through_kills(2, 12, false))
}

#[test]
#[ignore = "slow"]
fn slow_readers_go_on_through_many_kills() -> Result<()> {
    read_through_kills(3, 200, true).and_then(|()| read_through_kills(4, 200, false))
}

#[test]
fn the_ids_of_the_last_second_survive_even_with_the_index_in_memory() -> Result<()> {
    [false, true].into_iter().try_for_each(|is_disk_full| {
        with_session(false, |session| {
            if is_disk_full {
                fs::create_dir(CACHE)?;
                rustix::mount::mount("tmpfs", CACHE, "tmpfs", MountFlags::empty(), c"size=4096")?;
                fs::write(format!("{CACHE}/filler"), [0; 4096])?;
                fs::set_permissions(CACHE, fs::Permissions::from_mode(0o777))?;
            }
            let keys = session.put_many("a/b/", 8, 64 * KIB)?;
            session.serve()?;
            let mut files = Vec::new();
            for key in &keys {
                files.push(File::open(path(key))?);
                session.crash()?;
            }
            for (key, file) in keys.iter().zip(&files) {
                check_whole(file, session.objects[key])?;
            }
            let listed = fs::read_dir(path("a/b"))?.map(|entry| Ok(entry?.metadata()?.ino()));
            let opened = files.iter().map(|file| Ok(file.metadata()?.ino()));
            assert_eq!(listed.collect::<Result<Vec<_>>>()?, opened.collect::<Result<Vec<_>>>()?);
            assert_eq!(session.report()?.cache_problem.is_some(), is_disk_full);
            Ok(())
        })
    })
}

#[test]
#[ignore = "slow"]
fn slow_a_listing_longer_than_the_journal_keeps_its_ids() -> Result<()> {
    with_session(false, |session| {
        let keys = session.put_many("folder/", 60_000, 1)?;
        session.serve()?;
        let ids = || -> Result<Vec<u64>> {
            drop_pages(&File::open(path("folder"))?)?;
            fs::read_dir(path("folder"))?.map(|entry| Ok(entry?.ino())).collect()
        };
        let mut listing = fs::read_dir(path("folder"))?;
        let mut listed = vec![listing.next().context("no entry")??.ino()];
        session.crash()?;
        listing.try_for_each(|entry| entry.map(|entry| listed.push(entry.ino())))?;
        ensure!(listed.len() == keys.len() && listed == ids()?);
        Ok(())
    })
}

#[test]
fn a_replaced_version_keeps_its_id_and_its_bytes() -> Result<()> {
    with_session(false, |session| {
        session.config.ttl_millis = 200;
        session.config.passthrough = Some(false);
        let old = session.put("file", 64 * KIB)?;
        session.serve()?;
        let file = File::open(path("file"))?;
        check_whole(&file, old)?;
        eventually_eq("its data", 64 * KIB, || Ok(session.report()?.cached_bytes))?;
        session.call::<()>(Command::Flush)?;
        session.put("file", 32 * KIB)?;
        eventually("the new version", || session.check("file"))?;
        session.crash()?;
        drop_pages(&file)?;
        check_whole(&file, old).and_then(|()| session.check("file"))
    })
}

#[test]
fn after_the_loss_of_the_index_open_files_fail_and_no_id_is_reused() -> Result<()> {
    with_session(false, |session| {
        let keys = session.put_many("a/", 20, 8 * KIB)?;
        session.serve()?;
        let files = keys.iter().map(|key| File::open(path(key))).collect::<Result<Vec<_>, _>>()?;
        let highest = files.iter().try_fold(0, |highest, file| file.metadata().map(|file| file.ino().max(highest)))?;
        session.call::<()>(Command::Flush)?;
        session.kill()?;
        fs::write(format!("{CACHE}/forebay-native/index.redb"), [7; 8192])?;
        session.resume()?;
        for key in keys.iter().rev() {
            eventually("the file by its path", || session.check(key))?;
            assert!(path(key).metadata()?.ino() > highest);
        }
        for (key, file) in keys.iter().zip(&files) {
            assert_eq!(errno(check_range(file, session.objects[key], 0..KIB)), Some(Errno::STALE));
        }
        Ok(())
    })
}

#[test]
fn a_hand_over_needs_no_cache() -> Result<()> {
    with_session(false, |session| {
        let keys = session.put_many("a/b/", 2000, KIB)?;
        let object = session.put("a/file", MIB)?;
        session.serve()?;
        let file = File::open(path("a/file"))?;
        let mut listing = fs::read_dir(path("a/b"))?;
        let mut count = listing.by_ref().take(10).count();
        for _ in 0..2 {
            session.hand_over()?;
            fs::remove_dir_all(CACHE)?;
            session.resume()?;
        }
        session.crash()?;
        check_whole(&file, object)?;
        count += listing.collect::<Result<Vec<_>, _>>()?.len();
        assert_eq!(count, keys.len());
        session.check(&keys[1999])
    })
}

#[test]
fn changes_still_show_in_what_a_predecessor_let_the_kernel_cache() -> Result<()> {
    with_session(false, |session| {
        session.config.ttl_millis = 60_000;
        let leased = session.put_many("leased/", 20, KIB)?;
        session.put("short/a", KIB)?;
        session.serve()?;
        assert_eq!((list("leased")?.len(), list("short")?.len()), (20, 1));
        // Its folder stays open, so that only an invalidation can show the change.
        let _folders = [File::open(path("leased"))?, File::open(path("short"))?];
        session.check(&leased[0])?;
        session.kill()?;
        session.spawn()?;
        session.put(&leased[0], 2 * KIB)?;
        session.put("short/b", KIB)?;
        session.serve()?;
        eventually("the new version", || session.check(&leased[0]))?;
        eventually_eq("the new name", ["a", "b"], || list("short"))
    })
}

#[test]
fn a_load_goes_on() -> Result<()> {
    with_session(false, |session| {
        session.put_many("a/", 10, 100 * KIB)?;
        session.change(Change::DelayMillis(10_000))?;
        session.serve()?;
        let root = File::open(path(""))?;
        call(&root, &Call::Add { load: 1, path: "a".into() })?;
        call(&root, &Call::Start { load: 1, refresh: false, bytes_per_second: None, requests: None })?;
        session.crash()?;
        let outcome = eventually("the load", || call(&root, &Call::Poll { load: 1 })?.outcome.context("it runs"))?;
        assert_eq!((outcome, session.report()?.cached_bytes), (Outcome::Complete, 1000 * KIB));
        Ok(())
    })
}
