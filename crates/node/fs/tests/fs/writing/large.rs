//! Files that go up in parts, and files that are larger than the cache.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use forebay_testkit::eventually_eq;
use rustix::io::Errno;

use super::{append, save};
use crate::protocol::{Change, Command};
use crate::rig::{KIB, MIB, close, content, disk_usage, errno, with_rig};

#[test]
fn parts_go_up_together_while_the_file_is_written() -> Result<()> {
    with_rig(|rig| {
        rig.start_writable()?;
        let mut file = File::create(rig.path("large"))?;
        rig.change(Change::DelayMillis(1500))?;
        let mut expected = content(1, 33 * MIB);
        file.write_all(&expected)?;
        eventually_eq("the parts", 32 * MIB, || Ok(rig.report()?.written_bytes))?;
        assert!(rig.change(Change::DelayMillis(0))?.most_waiting >= 2);
        file.write_all_at(b"again", 9 * MIB)?;
        expected[9 << 20..][..5].copy_from_slice(b"again");
        close(file)?;
        assert!(rig.stored("large")? == Some(expected));
        assert_eq!(rig.counts()?.uploaded_bytes, 41 * MIB);
        Ok(())
    })
}

#[test]
fn a_file_larger_than_the_cache_is_written_within_the_quota_and_may_get_its_header_last() -> Result<()> {
    with_rig(|rig| {
        rig.config.cache[0].quota = 32 * MIB;
        rig.start_writable()?;
        let (mut file, mut expected) = (File::create(rig.path("large"))?, content(1, 80 * MIB + 7));
        for chunk in expected.chunks(3 << 20) {
            file.write_all(chunk)?;
            assert!(disk_usage(&rig.config.cache[0].path) <= 32 * MIB);
        }
        file.write_all_at(b"header", 0)?;
        expected[..6].copy_from_slice(b"header");
        close(file)?;
        assert!(rig.stored("large")?.as_ref() == Some(&expected));
        rig.restart()?;
        assert!(fs::read(rig.path("large"))? == expected);
        Ok(())
    })
}

#[test]
fn going_back_into_a_part_that_has_left_the_node_fails_and_keeps_the_old_object() -> Result<()> {
    with_rig(|rig| {
        rig.config.cache[0].quota = 24 * MIB;
        let old = rig.put("large", KIB)?;
        rig.start_writable()?;
        let mut file = File::create(rig.path("large"))?;
        file.write_all(&content(1, 50 * MIB))?;
        assert_eq!(errno(file.write_all_at(b"again", 9 * MIB)), Some(Errno::NOSPC));
        assert_eq!(errno(close(file)), Some(Errno::NOSPC));
        eventually_eq("the upload to be aborted", 0, || Ok(rig.saved()?.uploads.len()))?;
        assert_eq!(rig.saved()?.objects["large"], old);
        rig.check("large")
    })
}

#[test]
fn scattered_writes_that_fill_the_cache_get_enospc() -> Result<()> {
    with_rig(|rig| {
        rig.config.cache[0].quota = 8 * MIB;
        rig.start_writable()?;
        let file = File::create(rig.path("sparse"))?;
        let written = (0..16).try_for_each(|step| file.write_all_at(&content(step, MIB), step * 2 * MIB));
        assert_eq!((errno(written), errno(close(file))), (Some(Errno::NOSPC), Some(Errno::NOSPC)));
        assert!(rig.report()?.write_problem.unwrap_or_default().contains("raise the quota"));
        save(&rig.path("next"), &content(1, 4 * MIB))?;
        assert_eq!(rig.keys()?, ["next"]);
        Ok(())
    })
}

#[test]
fn an_append_to_a_large_object_sends_little_if_the_store_can_copy() -> Result<()> {
    with_rig(|rig| {
        rig.config.cache[0].quota = 16 * MIB;
        let old = rig.put("large", 33 * MIB)?;
        rig.start_writable()?;
        append(&rig.path("large"), b"one")?;
        assert_eq!(rig.change(Change::CannotCopy)?.uploaded_bytes, MIB + 3);
        append(&rig.path("large"), b"two")?;
        fs::rename(rig.path("large"), rig.path("moved"))?;
        assert!(rig.stored("moved")? == Some([old.bytes(0..old.size), b"onetwo".into()].concat()));
        Ok(())
    })
}

#[test]
fn closing_the_file_system_aborts_its_uploads() -> Result<()> {
    with_rig(|rig| {
        rig.start_writable()?;
        let mut file = File::create(rig.path("large"))?;
        file.write_all(&content(1, 9 * MIB))?;
        eventually_eq("the part", 8 * MIB, || Ok(rig.report()?.written_bytes))?;
        assert_eq!(rig.report()?.open_writers, 1);
        rig.call::<()>(Command::Close)?;
        assert_eq!((rig.saved()?.uploads.len(), errno(close(file))), (0, Some(Errno::IO)));
        assert!(rig.keys()?.is_empty());
        Ok(())
    })
}

#[test]
fn the_upload_of_a_removed_mount_is_aborted() -> Result<()> {
    with_rig(|rig| {
        rig.start_writable()?;
        let mut file = File::create(rig.path("large"))?;
        file.write_all(&content(1, 9 * MIB))?;
        eventually_eq("the part", 8 * MIB, || Ok(rig.report()?.written_bytes))?;
        rig.config.mounts[0].1 = "other".into();
        rig.apply()?;
        assert_eq!(errno(close(file)), Some(Errno::STALE));
        eventually_eq("the upload to be aborted", 0, || Ok(rig.saved()?.uploads.len()))
    })
}
