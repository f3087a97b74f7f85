//! Successors with other settings, or of another release.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use forebay_testkit::eventually_eq;
use rustix::io::Errno;

use super::session::{Session, list, path, with_session};
use crate::harness::{KIB, MIB, STORE, check_whole, errno};

fn refusal(session: &Session) -> Result<String> {
    let error = session.resume().err().context("it resumed")?;
    session.kill().map(|()| error.to_string())
}

#[test]
fn a_successor_that_cannot_resume_leaves_the_session_to_one_that_can() -> Result<()> {
    with_session(false, |session| {
        let object = session.put("a/file", 64 * KIB)?;
        session.serve()?;
        let file = File::open(path("a/file"))?;
        session.kill()?;
        let good = session.config.clone();

        session.config.writable = vec!["/".into()];
        assert!(refusal(session)?.contains("cannot be taken over, and needs mounting again: it is mounted read-only"));
        session.config = good.clone();
        session.config.mounts.push(("/inside".into(), STORE.into()));
        assert!(refusal(session)?.contains("overlap"));
        session.config = good;
        rustix::io::pwrite(session.state, &99_u64.to_ne_bytes(), 8)?;
        assert!(refusal(session)?.contains("its state has version 99"));
        rustix::io::pwrite(session.state, &1_u64.to_ne_bytes(), 8)?;

        session.resume()?;
        check_whole(&file, object)
    })
}

#[test]
fn a_successor_applies_its_owner_mounts_and_access() -> Result<()> {
    with_session(true, |session| {
        let object = session.put("file", 64 * KIB)?;
        session.config.mounts = vec![("/kept".into(), STORE.into()), ("/gone".into(), STORE.into())];
        session.config.writable = vec!["/kept".into()];
        session.serve()?;
        let file = File::open(path("kept/file"))?;
        assert_eq!((list("")?.len(), list("gone")?.len(), file.metadata()?.uid()), (2, 1, 0));
        session.hand_over()?;

        session.config.mounts[1].0 = "/new".into();
        session.config.writable.clear();
        session.config.uid = 1000;
        session.config.memory_bytes = 64 * MIB;
        session.resume()?;
        check_whole(&file, object)?;
        eventually_eq("the mounts", ["kept", "new"], || list(""))?;
        eventually_eq("the owner", 1000, || Ok(file.metadata()?.uid()))?;
        assert_eq!(errno(fs::write(path("kept/other"), "")), Some(Errno::ROFS));
        Ok(())
    })
}
