//! Making, renaming and removing files and folders.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

use anyhow::Result;
use rustix::fs::{CWD, FileType, Mode, RenameFlags};
use rustix::io::Errno;

use super::{edit, save};
use crate::protocol::Change;
use crate::rig::{KIB, MIB, STORE, check_whole, close, errno, with_rig};

#[test]
fn folders_are_stored_and_outlast_their_files() -> Result<()> {
    with_rig(|rig| {
        rig.put("implied/file", KIB)?;
        rig.start_writable()?;
        fs::create_dir_all(rig.path("a/b"))?;
        fs::remove_file(rig.path("implied/file"))?;
        assert_eq!(rig.keys()?, ["a/", "a/b/", "implied/"]);
        assert_eq!(errno(fs::remove_dir(rig.path("a"))), Some(Errno::NOTEMPTY));
        let unsynced = File::create(rig.path("a/b/file"))?;
        assert_eq!(errno(fs::remove_dir(rig.path("a/b"))), Some(Errno::NOTEMPTY));
        close(unsynced)?;
        ["a", "implied"].iter().try_for_each(|name| fs::remove_dir_all(rig.path(name)))?;
        assert!(rig.keys()?.is_empty() && rig.list("")?.is_empty());
        Ok(())
    })
}

#[test]
fn a_renamed_file_keeps_its_readers_writers_and_cache() -> Result<()> {
    with_rig(|rig| {
        let (cached, uncached, replaced) =
            (rig.put("cached", MIB)?, rig.put("uncached", 9 * MIB)?, rig.put("target", 3 * MIB)?);
        rig.start_writable()?;
        rig.check("cached")?;
        let (reader, replaced_reader) = (rig.open("uncached")?, rig.open("target")?);
        fs::rename(rig.path("uncached"), rig.path("target"))?;
        check_whole(&reader, uncached).and(check_whole(&replaced_reader, replaced))?;
        fs::rename(rig.path("cached"), rig.path("moved"))?;
        let before = rig.counts()?.bytes;
        let moved = rig.open("moved")?;
        rustix::fs::fadvise(&moved, 0, None, rustix::fs::Advice::DontNeed)?;
        check_whole(&moved, cached)?;
        assert_eq!(rig.counts()?.bytes, before);
        let mut writer = File::create(rig.path("temporary"))?;
        writer.write_all(b"one ")?;
        fs::rename(rig.path("temporary"), rig.path("final"))?;
        writer.write_all(b"two")?;
        close(writer)?;
        assert_eq!(
            (rig.keys()?, rig.stored("final")?),
            (vec!["final".into(), "moved".into(), "target".into()], Some(b"one two".into()))
        );
        Ok(())
    })
}

#[test]
fn a_folder_is_renamed_whole_and_never_merged() -> Result<()> {
    with_rig(|rig| {
        let object = rig.put("from/deep/file", MIB)?;
        rig.put("full/file", KIB)?;
        rig.start_writable()?;
        fs::create_dir(rig.path("from/empty"))?;
        fs::create_dir(rig.path("to"))?;
        let (reader, mut writer) = (rig.open("from/deep/file")?, File::create(rig.path("from/open"))?);
        assert_eq!(errno(fs::rename(rig.path("from"), rig.path("full"))), Some(Errno::NOTEMPTY));
        fs::rename(rig.path("from"), rig.path("to"))?;
        writer.write_all(b"later")?;
        close(writer)?;
        assert_eq!(rig.keys()?, ["full/file", "to/", "to/deep/file", "to/empty/", "to/open"]);
        assert_eq!((rig.stored("to/open")?, rig.list("")?), (Some(b"later".into()), vec!["full".into(), "to".into()]));
        check_whole(&reader, object)
    })
}

#[test]
fn files_that_are_renamed_while_their_folder_is_read_each_come_once() -> Result<()> {
    with_rig(|rig| {
        rig.put_many("", 600, 0)?;
        rig.start_writable()?;
        for entry in fs::read_dir(rig.path(""))? {
            let path = entry?.path();
            fs::rename(&path, path.with_file_name(format!("z{}", path.file_name().unwrap().display())))?;
        }
        assert_eq!(rig.keys()?, (0..600).map(|number| format!("z{number:06}")).collect::<Vec<_>>());
        Ok(())
    })
}

#[test]
fn an_unlinked_file_stays_usable_and_is_never_uploaded() -> Result<()> {
    with_rig(|rig| {
        let object = rig.put("file", 5 * MIB)?;
        rig.start_writable()?;
        let (reader, writer) = (rig.open("file")?, edit(&rig.path("file"))?);
        fs::remove_file(rig.path("file"))?;
        check_whole(&reader, object)?;
        writer.write_all_at(b"mine", 10 * MIB)?;
        writer.sync_all()?;
        assert_eq!(reader.metadata()?.len(), 10 * MIB + 4);
        close(writer)?;
        drop(reader);
        assert!(rig.keys()?.is_empty());
        forebay_testkit::eventually_eq("its space", 0, || Ok(rig.data_files().len()))
    })
}

#[test]
fn names_are_bytes_and_what_a_bucket_cannot_do_has_a_fitting_error() -> Result<()> {
    with_rig(|rig| {
        let decomposed = rig.put("cafe\u{301}", KIB)?;
        rig.start_writable()?;
        let file = rig.path("caf\u{e9}");
        save(&file, b"composed")?;
        assert_eq!((rig.saved()?.objects["cafe\u{301}"], rig.keys()?.len()), (decomposed, 2));
        fs::set_permissions(&file, Permissions::from_mode(0o755))?;
        assert_eq!(file.metadata()?.mode(), 0o100_444);
        let new = rig.path("new");
        assert_eq!(errno(std::os::unix::fs::symlink("target", &new)), Some(Errno::OPNOTSUPP));
        assert_eq!(errno(fs::hard_link(&file, &new)), Some(Errno::OPNOTSUPP));
        assert_eq!(errno(rustix::fs::mknodat(CWD, &new, FileType::Fifo, Mode::RWXU, 0)), Some(Errno::OPNOTSUPP));
        let exchange = rustix::fs::renameat_with(CWD, &file, CWD, rig.path("cafe\u{301}"), RenameFlags::EXCHANGE);
        assert_eq!(errno(exchange), Some(Errno::INVAL));
        assert_eq!(errno(File::create(rig.path("").join(std::ffi::OsStr::from_bytes(b"\xff")))), Some(Errno::ILSEQ));
        assert_eq!(errno(fs::create_dir_all(rig.path(&vec!["n".repeat(250); 5].join("/")))), Some(Errno::NAMETOOLONG));
        assert_eq!(errno(edit(&file)?.set_len(1 << 50)), Some(Errno::FBIG));
        Ok(())
    })
}

#[test]
fn only_writable_mounts_are_written_and_their_own_folders_stay() -> Result<()> {
    with_rig(|rig| {
        let object = rig.put("file", KIB)?;
        rig.config.mounts =
            [("/in", STORE), ("/out", STORE), ("/far", "far")].map(|(path, store)| (path.into(), store.into())).into();
        rig.config.writable = vec!["/out".into(), "/far".into()];
        rig.start()?;
        for refused in [
            errno(edit(&rig.path("in/file"))),
            errno(File::create(rig.path("in/new"))),
            errno(fs::remove_file(rig.path("in/file"))),
            errno(fs::rename(rig.path("in/file"), rig.path("far/file"))),
            errno(fs::set_permissions(rig.path("in/file"), Permissions::from_mode(0o777))),
            errno(File::create(rig.path("new"))),
            errno(fs::remove_dir(rig.path("far"))),
            errno(fs::rename(rig.path("far"), rig.path("out/far"))),
        ] {
            assert_eq!(refused, Some(Errno::ROFS));
        }
        assert_eq!(rig.change(Change::DelayMillis(0))?.changes, 0);
        rig.config.writable.push("/in".into());
        rig.apply()?;
        assert_eq!(
            errno(fs::rename(rig.path("out/file"), rig.path("in/file"))),
            Some(Errno::INVAL),
            "both are one key"
        );
        fs::rename(rig.path("out/file"), rig.path("far/file"))?;
        assert!(rig.keys()?.is_empty());
        check_whole(&rig.open("far/file")?, object)?;
        let mut open = File::create(rig.path("out/late"))?;
        open.write_all(b"late")?;
        rig.config.writable = vec!["/far".into()];
        rig.apply()?;
        assert_eq!((errno(close(open)), rig.keys()?.len()), (Some(Errno::ROFS), 0));
        Ok(())
    })
}
