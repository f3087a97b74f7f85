//! Edits of the settings and mounts, under readers.

use anyhow::Result;
use forebay_fs::mock::{Fault, MockObject};
use forebay_testkit::{Wait, eventually_eq};
use rustix::io::Errno;

use crate::protocol::{Change, Command};
use crate::rig::{KIB, MIB, Rig, STORE, both_ways, check_whole, disk_usage, errno, with_rig};

const OTHER: MockObject = MockObject { seed: 9000, size: 3 * KIB };

fn set_mounts(rig: &mut Rig, mounts: &[(&str, &str)]) -> Result<()> {
    rig.call::<serde_json::Value>(Command::Store("other".into(), Change::Objects(vec![("file".into(), Some(OTHER))])))?;
    rig.config.mounts = mounts.iter().map(|(path, store)| (path.to_string(), store.to_string())).collect();
    rig.apply()
}

#[test]
fn a_smaller_quota_applies_under_a_reader() -> Result<()> {
    both_ways(|rig| {
        let keys = rig.put_many("", 40, MIB)?;
        rig.start()?;
        keys.iter().try_for_each(|key| rig.check(key))?;
        let file = rig.open(&keys[0])?;
        rig.config.cache[0].quota = 10 * MIB;
        rig.apply()?;
        eventually_eq("the cut", true, || Ok(disk_usage(&rig.config.cache[0].path) <= 10 * MIB))?;
        assert!(rig.report()?.cached_bytes > 5 * MIB);
        check_whole(&file, rig.objects[&keys[0]])
    })
}

#[test]
fn mounts_are_added_changed_and_removed_in_place() -> Result<()> {
    both_ways(|rig| {
        let object = rig.put("file", 2 * MIB)?;
        rig.put("only-here", KIB)?;
        rig.config.mounts = vec![("/kept".into(), STORE.into()), ("/a/edited".into(), STORE.into())];
        rig.start()?;
        let kept = rig.open("kept/file")?;
        let folder = rig.open("a/edited")?;
        check_whole(&kept, object).and(check_whole(&rig.open("a/edited/file")?, object))?;
        assert_eq!((rig.list("")?, rig.list("a/edited")?.len()), (vec!["a".into(), "kept".into()], 2));
        assert_eq!(errno(rig.open("added")), Some(Errno::NOENT));

        set_mounts(rig, &[("/kept", STORE), ("/a/edited", "other"), ("/added", "other")])?;
        assert_eq!(rig.list("")?, ["a", "added", "kept"]);
        assert_eq!(rig.list("a/edited")?, ["file"]);
        assert_eq!(errno(rig.open("a/edited/only-here")), Some(Errno::NOENT));
        // As a process whose working folder, or whose `subPath`, is that mount.
        let file = rustix::fs::openat(&folder, "file", rustix::fs::OFlags::RDONLY, rustix::fs::Mode::empty())?;
        check_whole(&file.into(), OTHER)?;
        Wait::seconds(10).until("the new mount", || check_whole(&rig.open("added/file")?, OTHER))?;

        set_mounts(rig, &[("/kept", STORE)])?;
        assert_eq!(rig.list("")?, ["kept"]);
        assert_eq!(errno(rig.open("a/edited/file")), Some(Errno::NOENT));
        eventually_eq("the others' data to be freed", object.size, || Ok(rig.report()?.cached_bytes))?;
        check_whole(&kept, object)
    })
}

#[test]
fn the_root_turns_into_a_mount_and_back() -> Result<()> {
    with_rig(|rig| {
        rig.put("name/inner", KIB)?;
        rig.start()?;
        rig.check("name/inner")?;
        set_mounts(rig, &[("/name", "other")])?;
        assert_eq!(rig.list("name")?, ["file"]);
        set_mounts(rig, &[("/", STORE)])?;
        assert_eq!(rig.list("name")?, ["inner"]);
        let refusal = set_mounts(rig, &[("/a", STORE), ("/a/b", "other")]).unwrap_err();
        assert_eq!(refusal.to_string(), "the mounts /a and /a/b overlap: move one");
        rig.check("name/inner")
    })
}

#[test]
fn a_source_that_hangs_does_not_hold_up_its_replacement() -> Result<()> {
    with_rig(|rig| {
        rig.config.timeout_millis = 3_600_000;
        rig.start()?;
        rig.fail(Some(Fault::Silent))?;
        let path = rig.path("file");
        let reader = std::thread::spawn(move || std::fs::read(path));
        eventually_eq("its lookup", 1, || Ok(rig.counts()?.lookups))?;
        set_mounts(rig, &[("/", "other")])?;
        assert!(reader.join().unwrap()? == OTHER.bytes(0..OTHER.size));
        Ok(())
    })
}

#[test]
fn a_shorter_ttl_reaches_the_names_that_the_kernel_has() -> Result<()> {
    with_rig(|rig| {
        rig.put("folder/file", KIB)?;
        rig.start()?;
        rig.check("folder/file")?;
        rig.put("folder/file", 2 * KIB)?;
        rig.config.ttl_millis = 1000;
        rig.apply()?;
        rig.check("folder/file")
    })
}
