//! Names, listings and what a read-only file system refuses.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use forebay_testkit::eventually_eq;
use rustix::io::Errno;

use crate::rig::{KIB, both_ways, errno, with_rig};

#[test]
fn keys_that_no_file_can_have_are_counted_and_named() -> Result<()> {
    with_rig(|rig| {
        rig.config.ttl_millis = 500;
        let long = "n".repeat(256);
        for key in ["a", "a/b", "x//y", "x/z", &long, &long[1..], "caf\u{e9}", "cafe\u{301}", " space ", "new\nline"] {
            rig.put(key, KIB)?;
        }
        rig.start()?;
        for _ in 0..2 {
            assert_eq!(rig.list("")?, [" space ", "a", "cafe\u{301}", "caf\u{e9}", "new\nline", &long[1..], "x"]);
            assert_eq!(rig.list("x")?, ["z"]);
            let mut hidden = rig.report()?.hidden;
            hidden.examples.sort();
            assert_eq!(
                (hidden.count, hidden.examples),
                (3, vec!["/a".into(), format!("/{}", &long[..119]), "/x//y".into()])
            );
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        [" space ", "a/b", "cafe\u{301}", "caf\u{e9}", "new\nline", &long[1..]]
            .iter()
            .try_for_each(|key| rig.check(key))?;
        assert_eq!(errno(rig.open(&long)), Some(Errno::NAMETOOLONG));
        assert_eq!(errno(rig.path("").join(OsStr::from_bytes(b"\xff")).metadata()), Some(Errno::NOENT));
        rig.delete("a/b")?;
        eventually_eq("the object to show", 2, || Ok(rig.list("").map(|_| rig.report())??.hidden.count))?;
        forebay_testkit::eventually("its content", || rig.check("a"))
    })
}

#[test]
fn a_folder_that_changes_while_it_is_read_gives_each_lasting_name_once() -> Result<()> {
    with_rig(|rig| {
        rig.config.ttl_millis = 500;
        let keys = rig.put_many("", 3000, 1)?;
        rig.start()?;
        let mut entries = fs::read_dir(rig.path(""))?.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut seen: Vec<String> = entries.by_ref().take(10).collect();
        rig.put_all(&keys, 2)?;
        rig.put_many("-", 100, 1)?;
        forebay_testkit::eventually("the change", || rig.check(&keys[2999]))?;
        seen.extend(entries);
        assert_eq!(seen, keys);
        Ok(())
    })
}

#[test]
fn files_show_their_size_and_time_and_refuse_changes() -> Result<()> {
    both_ways(|rig| {
        rig.put("folder/file", 5)?;
        rig.put("empty", 0)?;
        rig.start()?;
        rig.check("empty")?;
        let file = rig.path("folder/file").metadata()?;
        assert_eq!((file.len(), file.mtime(), file.mode()), (5, 1_700_000_000, 0o100_444));
        assert_eq!(rig.path("folder").metadata()?.mode(), 0o40_555);
        assert_eq!(errno(rig.open("folder/file/more")), Some(Errno::NOTDIR));
        assert_eq!(errno(fs::write(rig.path("folder/file"), "")), Some(Errno::ROFS));
        assert_eq!(errno(fs::create_dir(rig.path("new"))), Some(Errno::ROFS));
        assert_eq!(errno(fs::remove_file(rig.path("empty"))), Some(Errno::ROFS));
        rig.open("empty")?.try_lock_shared()?;
        assert_eq!(rustix::fs::statvfs(rig.path(""))?.f_blocks * 4096, rig.config.cache[0].quota);
        Ok(())
    })
}

#[test]
fn a_descriptor_that_another_has_mounted_is_served() -> Result<()> {
    with_rig(|rig| {
        rig.put("folder/file", 300 * KIB)?;
        rig.call::<()>(crate::protocol::Command::StartOnDescriptor(rig.config.clone(), rig.scratch("mount")))?;
        assert_eq!(rig.list("")?, ["folder"]);
        rig.check("folder/file")
    })
}
