//! Stores that fail, stall or lie.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use forebay_fs::mock::Fault;
use forebay_testkit::{Wait, eventually, eventually_eq};
use rustix::io::Errno;

use crate::rig::{KIB, MIB, both_ways, errno, with_rig};

#[test]
fn wrong_replies_give_an_error_and_nothing_is_cached() -> Result<()> {
    with_rig(|rig| {
        rig.config.timeout_millis = 1000;
        rig.put("file", 64 * KIB)?;
        rig.put("folder/file", KIB)?;
        rig.start()?;
        rig.list("")?;
        for (fault, expected) in [
            (Fault::Invalid, Errno::IO),
            (Fault::EmptyBody, Errno::IO),
            (Fault::LongBody, Errno::IO),
            (Fault::Denied, Errno::ACCESS),
        ] {
            rig.fail(Some(fault))?;
            eventually_eq("the read's error", Some(expected), || Ok(errno(rig.check("file"))))?;
            assert_eq!(rig.report()?.cached_bytes, 0, "{fault:?}");
        }
        rig.fail(Some(Fault::Invalid))?;
        assert_eq!(errno(rig.list("folder")), Some(Errno::IO));
        let report = rig.report()?;
        assert_eq!(report.source_problem.as_deref(), Some("the reply is a web page (mount /)"));
        assert!(report.errors > 0);
        rig.fail(None)?;
        eventually("the file", || rig.check("file"))?;
        assert_eq!(rig.list("folder")?, ["file"]);
        eventually_eq("the problem to clear", None::<String>, || Ok(rig.report()?.source_problem))
    })
}

#[test]
fn bodies_that_are_cut_short_are_continued() -> Result<()> {
    with_rig(|rig| {
        rig.put("file", 3 * KIB)?;
        rig.start()?;
        rig.fail(Some(Fault::CutShort))?;
        rig.check("file")?;
        assert!(rig.counts()?.reads > 5);
        Ok(())
    })
}

#[test]
fn a_listing_that_breaks_off_is_an_error_and_removes_no_name() -> Result<()> {
    with_rig(|rig| {
        (rig.config.timeout_millis, rig.config.ttl_millis) = (2000, 500);
        rig.put_many("known/", 1500, 0)?;
        rig.put_many("new/", 1500, 0)?;
        rig.start()?;
        eventually("the first listing", || Ok(rig.list("known")?))?;
        rig.fail(Some(Fault::CutShort))?;
        assert_eq!(errno(rig.list("new")), Some(Errno::IO));
        assert_eq!(rig.list("known")?.len(), 1500);
        Ok(())
    })
}

#[test]
fn cached_files_and_listings_are_served_through_an_outage_and_a_restart_in_it() -> Result<()> {
    for fault in [Fault::Unavailable, Fault::Silent] {
        with_rig(|rig| {
            rig.config.ttl_millis = 300;
            rig.put("listed/file", 2 * MIB)?;
            rig.put("unlisted/deep/file", KIB)?;
            rig.start()?;
            let read = |rig: &crate::rig::Rig| {
                assert_eq!(rig.list("listed")?, ["file"]);
                assert_eq!(errno(rig.open("listed/missing")), Some(Errno::NOENT));
                rig.check_uncached("listed/file").and(rig.check_uncached("unlisted/deep/file"))
            };
            read(rig)?;
            rig.fail(Some(fault))?;
            std::thread::sleep(Duration::from_secs(1));
            read(rig)?;
            rig.report()?.source_problem.context("the outage is not reported")?;
            rig.call::<()>(crate::protocol::Command::Flush)?;
            rig.kill()?;
            rig.fail(Some(fault))?;
            rig.start()?;
            read(rig)?;
            rig.fail(None)?;
            rig.put("listed/new", KIB)?;
            eventually("the store to be asked again", || rig.check("listed/new"))
        })?;
    }
    Ok(())
}

#[test]
fn a_cold_read_rides_out_a_short_outage() -> Result<()> {
    with_rig(|rig| {
        let object = rig.put("file", MIB)?;
        rig.start()?;
        let file = rig.open("file")?;
        rig.fail(Some(Fault::Unavailable))?;
        let reader = std::thread::spawn(move || crate::rig::check_whole(&file, object));
        eventually_eq("some tries", true, || Ok(rig.counts()?.reads > 2))?;
        rig.fail(None)?;
        reader.join().unwrap()
    })
}

#[test]
fn a_store_that_never_answers_gives_an_error_at_the_deadline() -> Result<()> {
    both_ways(|rig| {
        rig.config.timeout_millis = 1000;
        rig.put("file", 8 * MIB)?;
        rig.put("other", KIB)?;
        rig.start()?;
        rig.open("file")?;
        rig.fail(Some(Fault::Silent))?;
        assert_eq!(errno(rig.check("file")), Some(Errno::IO));
        assert_eq!(errno(rig.open("other")), Some(Errno::IO));
        assert_eq!(errno(rig.list("")), Some(Errno::IO));
        assert!(rig.report()?.source_problem.unwrap_or_default().starts_with("the store "));
        Ok(())
    })
}

#[test]
fn a_signal_ends_a_reader_that_waits_for_a_store() -> Result<()> {
    with_rig(|rig| {
        rig.config.timeout_millis = 3_600_000;
        rig.put("file", 8 * MIB)?;
        rig.put("cached", KIB)?;
        rig.start()?;
        rig.open("file")?;
        rig.check("cached")?;
        rig.fail(Some(Fault::Silent))?;
        let calls = |rig: &mut crate::rig::Rig| rig.counts().map(|counts| counts.reads + counts.lookups + counts.pages);
        for (program, name) in [("cat", "file"), ("cat", "unknown"), ("ls", "")] {
            let before = calls(rig)?;
            let mut reader = Command::new(program).arg(rig.path(name)).stdout(Stdio::null()).spawn()?;
            eventually_eq("its call", true, || Ok(calls(rig)? > before))?;
            rig.check_uncached("cached")?;
            rustix::process::kill_process(rustix::process::Pid::from_child(&reader), rustix::process::Signal::TERM)?;
            let status = Wait::seconds(60).until("its end", || reader.try_wait()?.context("it runs"))?;
            assert_eq!(status.signal(), Some(15), "{program} {name}");
        }
        Ok(())
    })
}
