//! Writers, and changes that are replayed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};

use anyhow::{Context, Result, ensure};
use forebay_fs::mock::Fault;
use forebay_testkit::eventually_eq;
use parking_lot::Mutex;
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::session::{CACHE, Session, drop_pages, list, path, with_session};
use crate::harness::{KIB, MIB, close, content, errno, joined};
use crate::protocol::{Change, Command};
use crate::writing::{append, edit, save};

fn write_through_kills(seed: u64, kills: u32) -> Result<()> {
    with_session(true, |session| {
        session.delay_millis = 1;
        session.serve()?;
        ["checkpoints", "names"].iter().try_for_each(|folder| fs::create_dir(path(folder)))?;
        let mapper = session.mapper()?;
        let checkpoint = Mutex::new(Vec::new());
        let write_checkpoint = |round: u64| {
            let bytes = content(round, if round % 4 == 1 { 9 * MIB } else { 300 * KIB });
            let mut file = File::create_new(path("checkpoints/new"))?;
            bytes.chunks(200_000).try_for_each(|chunk| file.write_all(chunk))?;
            close(file)?;
            fs::rename(path("checkpoints/new"), path("checkpoints/last"))?;
            *checkpoint.lock() = bytes;
            Ok(())
        };
        let log = Mutex::new(Vec::new());
        save(&path("log"), &[])?;
        let append_line = |round: u64| {
            append(&path("log"), format!("{round}\n").as_bytes())?;
            Ok(writeln!(log.lock(), "{round}")?)
        };
        let (held, model) = (File::create_new(path("held"))?, Mutex::new(Vec::new()));
        let edit_held = |round: u64| {
            let (mut random, mut model) = (fastrand::Rng::with_seed(round), model.lock());
            let (offset, bytes) = (random.usize(0..200_000), content(round, random.u64(1..20_000)));
            match random.u8(0..8) {
                0 => held.sync_all()?,
                1 => held.set_len(offset as u64).map(|()| model.resize(offset, 0))?,
                2 if offset + bytes.len() <= model.len() => {
                    mapper.call(Command::WriteMapping(path("held"), offset, bytes.clone()))?;
                    model[offset..offset + bytes.len()].copy_from_slice(&bytes);
                }
                _ => {
                    held.write_all_at(&bytes, offset as u64)?;
                    let length = model.len().max(offset + bytes.len());
                    model.resize(length, 0);
                    model[offset..offset + bytes.len()].copy_from_slice(&bytes);
                }
            }
            let mut read = vec![0; model.len()];
            drop_pages(&held)?;
            held.read_exact_at(&mut read, 0)?;
            ensure!(read == *model);
            Ok(())
        };
        let change_names = |_| {
            fs::create_dir(path("names/a"))?;
            ["names/a/x", "names/a/y"].iter().try_for_each(|name| save(&path(name), name.as_bytes()))?;
            fs::rename(path("names/a"), path("names/b"))?;
            ensure!(list("names/b")? == ["x", "y"] && fs::read(path("names/b/y"))? == b"names/a/y");
            Ok(fs::remove_dir_all(path("names/b"))?)
        };
        session.kill_under(seed, kills, &[&write_checkpoint, &append_line, &edit_held, &change_names])?;
        close(held)?;
        for (key, expected) in [("checkpoints/last", checkpoint), ("log", log), ("held", model)] {
            ensure!(session.stored(key)? == Some(expected.into_inner()), "{key} differs");
        }
        let keys: Vec<String> = session.saved()?.objects.into_keys().collect();
        assert_eq!(keys, ["checkpoints/", "checkpoints/last", "held", "log", "names/"]);
        eventually_eq("no open writer", 0, || Ok(session.report()?.open_writers))?;
        assert_eq!(session.report()?.write_problem, None);
        let state_bytes = File::from(session.state.try_clone()?).metadata()?.blocks() * 512;
        assert!(state_bytes < 20 * MIB, "{state_bytes}");
        Ok(())
    })
}

#[test]
fn writers_go_on_through_kills() -> Result<()> {
    write_through_kills(1, 20)
}

#[test]
#[ignore = "slow"]
fn slow_writers_go_on_through_many_kills() -> Result<()> {
    (2..5).try_for_each(|seed| write_through_kills(seed, 100).with_context(|| format!("seed {seed}")))
}

/// Kills the server when the store has made the operation's first change and not answered, then its second, and so on.
///
/// Each time it works in a new folder, which has `file` and `folder/{a,b}`. `check` gets that and the keys under it.
fn succeeds_after_each_change(
    session: &mut Session,
    operation: fn(&str) -> io::Result<()>,
    check: impl Fn(&Session, &str, Vec<&str>) -> Result<()>,
) -> Result<()> {
    for step in 1.. {
        let folder = format!("{}/", session.objects.len());
        session.put_all(&["file", "folder/a", "folder/b"].map(|name| format!("{folder}{name}")), 2 * KIB)?;
        session.change(Change::ChangesUntilSilence(step))?;
        let root = path(&folder).display().to_string();
        let program = std::thread::spawn(move || operation(&root));
        eventually_eq("the step", true, || Ok(program.is_finished() || session.counts()?.silenced > 0))?;
        let was_silenced = session.counts()?.silenced > 0;
        ensure!(was_silenced || step > 1, "it changed nothing");
        session.crash()?;
        joined(program.join()).with_context(|| format!("step {step}"))?;
        let saved = session.saved()?;
        let keys = saved.objects.keys().filter_map(|key| key.strip_prefix(&folder)).collect();
        check(session, &folder, keys).with_context(|| format!("step {step}"))?;
        if !was_silenced {
            break;
        }
    }
    Ok(())
}

#[test]
fn a_replayed_change_of_names_succeeds_once() -> Result<()> {
    type Case = (fn(&str) -> io::Result<()>, &'static [&'static str]);
    let cases: [Case; 6] = [
        (|root| File::create_new(format!("{root}new")).and_then(close), &["file", "folder/a", "folder/b", "new"]),
        (|root| fs::create_dir(format!("{root}new")), &["file", "folder/a", "folder/b", "new/"]),
        (|root| fs::remove_dir_all(format!("{root}folder")), &["file"]),
        (|root| fs::rename(format!("{root}file"), format!("{root}folder/a")), &["folder/a", "folder/b"]),
        (
            |root| {
                let (from, to) = (format!("{root}file"), format!("{root}new"));
                Ok(rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
            },
            &["folder/a", "folder/b", "new"],
        ),
        (|root| fs::rename(format!("{root}folder"), format!("{root}new")), &["file", "new/a", "new/b"]),
    ];
    with_session(true, |session| {
        session.serve()?;
        cases.into_iter().try_for_each(|(operation, expected)| {
            let check = |session: &Session, folder: &str, keys: Vec<&str>| {
                ensure!(keys == expected, "{keys:?}");
                for key in keys.iter().filter(|key| !key.ends_with('/')).map(|key| format!("{folder}{key}")) {
                    ensure!(fs::read(path(&key)).ok() == session.stored(&key)?, "{key} differs");
                }
                Ok(())
            };
            succeeds_after_each_change(session, operation, check).with_context(|| format!("{expected:?}"))
        })
    })
}

#[test]
fn an_upload_that_the_store_completed_unseen_counts_once() -> Result<()> {
    type Case = (fn(&str) -> io::Result<()>, fn(Vec<u8>) -> Vec<u8>);
    let cases: [Case; 3] = [
        (|root| append(format!("{root}file").as_ref(), b"more"), |old| [&old[..], b"more"].concat()),
        (|root| save(format!("{root}file").as_ref(), &content(1, 9 * MIB)), |_| content(1, 9 * MIB)),
        (
            |root| edit(format!("{root}file").as_ref()).and_then(|file| file.set_len(10).and(close(file))),
            |old| old[..10].to_vec(),
        ),
    ];
    with_session(true, |session| {
        session.serve()?;
        cases.into_iter().try_for_each(|(operation, expected)| {
            succeeds_after_each_change(session, operation, |session, folder, _| {
                let key = format!("{folder}file");
                ensure!(session.stored(&key)? == Some(expected(session.objects[&key].bytes(0..2 * KIB))));
                Ok(())
            })
        })
    })
}

#[test]
fn a_file_larger_than_the_cache_keeps_its_uploaded_parts() -> Result<()> {
    with_session(true, |session| {
        session.config.cache[0].quota = 32 * MIB;
        session.serve()?;
        let bytes = content(1, 42 * MIB);
        let mut file = File::create(path("file"))?;
        file.write_all(&bytes[..41 * MIB as usize])?;
        session.crash()?;
        file.write_all(&bytes[41 * MIB as usize..])?;
        close(file)?;
        assert!(session.counts()?.uploaded_bytes < 32 * MIB);
        ensure!(session.stored("file")? == Some(bytes));
        Ok(())
    })
}

#[test]
fn an_unlinked_file_and_a_half_read_folder_stay_as_they_were() -> Result<()> {
    with_session(true, |session| {
        let object = session.put("file", 700 * KIB)?;
        let keys = session.put_many("folder/", 1500, 1)?;
        session.serve()?;
        let file = edit(&path("file"))?;
        fs::remove_file(path("file"))?;
        file.write_all_at(b"end", 700 * KIB)?;
        let mut listing = fs::read_dir(path("folder"))?;
        listing.next().context("no entry")??;
        fs::remove_file(path(&keys[0]))?;
        session.crash()?;
        assert_eq!(listing.count(), 1499);
        let mut read = vec![0; 700 * KIB as usize + 3];
        drop_pages(&file)?;
        file.read_exact_at(&mut read, 0)?;
        ensure!(read == [&object.bytes(0..700 * KIB)[..], b"end"].concat());
        close(file)?;
        assert_eq!(session.stored("file")?, None);
        Ok(())
    })
}

#[test]
fn a_writer_keeps_its_base_version_and_its_error() -> Result<()> {
    with_session(true, |session| {
        session.put_all(&["raced".into(), "refused".into()], KIB)?;
        session.serve()?;
        let (raced, refused) = (edit(&path("raced"))?, edit(&path("refused"))?);
        [&raced, &refused].iter().try_for_each(|file| file.write_all_at(b"ours", 0))?;
        session.change(Change::Fault(Some(Fault::ReadOnly)))?;
        assert_eq!(errno(refused.sync_all()), Some(Errno::ACCESS));
        session.crash()?;
        assert!(session.report()?.write_problem.is_some());
        close(refused)?;
        assert!(session.stored("refused")?.is_some_and(|bytes| bytes.starts_with(b"ours")));

        let theirs = session.put("raced", KIB)?;
        assert_eq!(errno(raced.sync_all()), Some(Errno::STALE));
        session.crash()?;
        assert_eq!(errno(raced.write_all_at(b"more", 0)), Some(Errno::STALE));
        assert_eq!(errno(close(raced)), Some(Errno::STALE));
        assert_eq!(session.stored("raced")?, Some(theirs.bytes(0..KIB)));
        Ok(())
    })
}

#[test]
fn with_the_cache_gone_only_a_writer_with_unsynced_data_fails() -> Result<()> {
    with_session(true, |session| {
        let object = session.put("unsynced", KIB)?;
        session.serve()?;
        let (unsynced, mut synced) = (edit(&path("unsynced"))?, File::create(path("synced"))?);
        unsynced.write_all_at(b"lost", 0)?;
        synced.write_all(b"one ").and_then(|()| synced.sync_all())?;
        session.hand_over()?;
        fs::remove_dir_all(CACHE)?;
        session.resume()?;
        synced.write_all(b"two").and(close(synced))?;
        assert_eq!(session.stored("synced")?.as_deref(), Some(&b"one two"[..]));
        assert_eq!(errno(unsynced.write_all_at(b"more", 4)), Some(Errno::IO));
        session.crash()?;
        assert_eq!(errno(close(unsynced)), Some(Errno::IO));
        assert_eq!(fs::read(path("unsynced"))?, object.bytes(0..KIB));
        Ok(())
    })
}

#[test]
fn a_hand_over_finishes_the_upload_that_follows_a_last_close() -> Result<()> {
    with_session(true, |session| {
        session.put("emptied", KIB)?;
        session.serve()?;
        let emptied = File::create(path("emptied"))?;
        session.change(Change::DelayMillis(1000))?;
        close(emptied)?;
        // The kernel sends this after the release.
        rustix::fs::statfs(path(""))?;
        session.hand_over()?;
        fs::remove_dir_all(CACHE)?;
        session.resume()?;
        assert_eq!(session.stored("emptied")?, Some(Vec::new()));
        Ok(())
    })
}
