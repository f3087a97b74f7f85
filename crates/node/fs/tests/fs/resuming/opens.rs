//! Passthrough files, which another process registers.

use std::collections::BTreeSet;
use std::fs::File;

use anyhow::{Result, ensure};
use forebay_fs_api::report::Evicted;
use forebay_testkit::{eventually, eventually_eq, skip};

use super::session::{Session, drop_pages, path, with_session};
use crate::harness::{KIB, MIB, check_whole};
use crate::protocol::Command;

fn registered(session: &Session) -> usize {
    session.plugin.lock().registered.len()
}

fn open_with_passthrough(session: &Session, key: &str) -> Result<File> {
    eventually("passthrough", || {
        let before = session.plugin.lock().registered.clone();
        let file = File::open(path(key))?;
        check_whole(&file, session.objects[key])?;
        ensure!(!session.plugin.lock().registered.is_subset(&before));
        Ok(file)
    })
}

fn with_passthrough(test: impl FnOnce(&mut Session) -> Result<()> + Send) -> Result<()> {
    with_session(false, |session| {
        session.config.passthrough = Some(true);
        session.put_all(&["a".into(), "b".into()], 2 * MIB)?;
        session.serve()?;
        session.check("a").and_then(|()| session.check("b"))?;
        eventually_eq("the cache", 4 * MIB, || Ok(session.report()?.cached_bytes))?;
        session.call::<()>(Command::Flush)?;
        session.check("a")?;
        if session.report()?.passthrough { test(session) } else { skip("this kernel or disk has no FUSE passthrough") }
    })
}

#[test]
fn a_successor_opens_each_file_the_way_it_is_open_and_frees_its_id() -> Result<()> {
    with_passthrough(|session| {
        let backed = open_with_passthrough(session, "a")?;
        session.put("c", 2 * MIB)?;
        let cached = File::open(path("c"))?;
        check_whole(&cached, session.objects["c"])?;
        session.hand_over()?;
        session.resume()?;
        session.check("a").and_then(|()| session.check("c"))?;
        session.crash()?;
        session.check("a").and_then(|()| session.check("c"))?;
        eventually_eq("one id", 1, || Ok(registered(session)))?;
        let evicted: Evicted = session.call(Command::Evict("a".into()))?;
        assert_eq!(evicted.open_bytes, 2 * MIB);
        session.crash()?;
        check_whole(&backed, session.objects["a"])?;
        session.check("a")?;
        session.kill()?;
        drop((backed, cached));
        session.resume()?;
        eventually_eq("no id", 0, || Ok(registered(session)))
    })
}

#[test]
fn files_open_while_the_plugin_is_down_and_no_id_leaks() -> Result<()> {
    with_passthrough(|session| {
        let backed = open_with_passthrough(session, "a")?;
        session.plugin.lock().is_down = true;
        session.check("a").and_then(|()| session.check("b"))?;
        drop(backed);
        session.crash()?;
        session.plugin.lock().is_down = false;
        eventually_eq("no id", 0, || Ok(registered(session)))?;
        session.plugin.lock().loses_answer = true;
        eventually_eq("a lost answer", false, || session.check("b").map(|()| session.plugin.lock().loses_answer))?;
        drop(open_with_passthrough(session, "a")?);
        eventually_eq("no id", 0, || Ok(registered(session)))
    })
}

#[test]
fn a_file_that_is_opened_again_keeps_its_id_until_it_rests() -> Result<()> {
    with_passthrough(|session| {
        let mut ids = BTreeSet::new();
        for _ in 0..50 {
            let _file = File::open(path("a"))?;
            ids.extend(session.plugin.lock().registered.iter().copied());
        }
        assert!((1..25).contains(&ids.len()), "{ids:?}");
        eventually_eq("no id", 0, || Ok(registered(session)))
    })
}

#[test]
fn opens_with_no_request_stay_so() -> Result<()> {
    with_session(false, |session| {
        let keys = session.put_many("", 80, KIB)?;
        session.serve()?;
        for half in keys.chunks(40) {
            half.iter().try_for_each(|key| session.check(key))?;
            session.crash()?;
        }
        assert!(!session.report()?.passthrough);
        let file = File::open(path(&keys[0]))?;
        drop_pages(&file).and_then(|()| check_whole(&file, session.objects[&keys[0]]))
    })
}
