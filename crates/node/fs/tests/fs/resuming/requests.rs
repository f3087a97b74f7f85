//! Requests that a dead server had taken.

use std::fs::{self, File};
use std::io::Write;

use anyhow::{Result, ensure};
use forebay_fs::mock::Fault;
use forebay_testkit::eventually_eq;
use rustix::io::Errno;

use super::session::{path, with_session};
use crate::harness::{KIB, MIB, check_range, close, errno, joined};
use crate::protocol::{Change, Command};

#[test]
fn a_request_that_outlasts_many_quick_deaths_fails_and_its_file_is_not_stored() -> Result<()> {
    with_session(true, |session| {
        let object = session.put("file", KIB)?;
        session.serve()?;
        let mut file = File::create(path("file"))?;
        file.write_all(b"new")?;
        session.change(Change::Fault(Some(Fault::Silent)))?;
        let synced = file.try_clone()?;
        let program = std::thread::spawn(move || (synced.sync_all(), synced));
        eventually_eq("the upload", 1, || Ok(session.counts()?.changes))?;
        let mut deaths = 0;
        while !program.is_finished() {
            session.kill()?;
            session.spawn()?;
            session.change(Change::Fault(Some(Fault::Silent)))?;
            session.serve()?;
            deaths += 1;
        }
        assert_eq!(errno(joined(program.join()).0), Some(Errno::IO));
        assert!(deaths >= 6, "{deaths}");
        session.crash()?;
        assert_eq!(errno(close(file)), Some(Errno::IO));
        assert!(session.report()?.write_problem.is_some());
        assert_eq!(fs::read(path("file"))?, object.bytes(0..KIB));
        Ok(())
    })
}

#[test]
fn a_successor_frees_a_predecessor_that_is_stuck_in_an_invalidation() -> Result<()> {
    with_session(false, |session| {
        session.config.passthrough = Some(false);
        let object = session.put("file", 64 * MIB)?;
        session.serve()?;
        let file = File::open(path("file"))?;
        check_range(&file, object, 50 * MIB..51 * MIB)?;
        eventually_eq("some data", true, || Ok(session.report()?.cached_bytes > 0))?;
        let reads = session.change(Change::Fault(Some(Fault::Silent)))?.reads;
        let program = std::thread::spawn(move || check_range(&file, object, 20 * MIB..20 * MIB + KIB));
        eventually_eq("the read", true, || Ok(session.counts()?.reads > reads))?;
        // Dropping the file's pages waits for the read, which has locked one.
        let process = session.with_servers(|servers| servers.send(&Command::Evict("file".into())))?;
        let is_stuck = || {
            let mut threads = fs::read_dir(format!("/proc/{process}/task"))?.flatten();
            let status = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
            Ok(threads.any(|thread| status(thread).contains("(invalidate) D")))
        };
        eventually_eq("the invalidation", true, is_stuck)?;
        session.kill()?;
        ensure!(is_stuck()?, "the kill has ended it");
        session.resume()?;
        joined(program.join())?;
        eventually_eq("its end", false, is_stuck)
    })
}
