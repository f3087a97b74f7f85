//! An open file is one version of one object, and changes show in time.

use anyhow::{Result, ensure};
use forebay_testkit::{Wait, eventually, eventually_eq};
use rustix::io::Errno;

use crate::protocol::Change;
use crate::rig::{KIB, MIB, Mapping, both_ways, check_range, check_whole, errno, with_rig};

#[test]
fn a_file_replaced_under_its_reader_is_stale_and_never_mixed() -> Result<()> {
    both_ways(|rig| {
        let old = rig.put("model", 96 * MIB)?;
        rig.start()?;
        let file = rig.open("model")?;
        check_range(&file, old, 0..MIB)?;
        rig.put("model", 96 * MIB)?;
        assert_eq!(errno(check_whole(&file, old)), Some(Errno::STALE));
        rig.check("model")?;
        check_range(&file, old, 0..MIB)
    })
}

#[test]
fn the_open_after_a_stale_read_gets_the_new_version_at_its_size() -> Result<()> {
    both_ways(|rig| {
        let keys = rig.put_many("f", 6, 16 * MIB)?;
        rig.start()?;
        rig.list("")?;
        for (number, key) in keys.iter().enumerate() {
            let old = rig.objects[key];
            if number < 3 {
                check_range(&rig.open(key)?, old, 0..4 * KIB)?;
            }
            rig.put(key, (number as u64 % 3 + 1) * 8 * MIB)?;
            assert_eq!(errno(check_whole(&rig.open(key)?, old)), Some(Errno::STALE));
            rig.check(key)?;
        }
        Ok(())
    })
}

#[test]
fn a_mapping_keeps_its_version() -> Result<()> {
    both_ways(|rig| {
        rig.config.ttl_millis = 1000;
        let old = rig.put("model", 4 * MIB)?;
        rig.start()?;
        rig.check("model")?;
        let mapping = Mapping::new(&rig.open("model")?)?;
        rig.put("model", 5 * MIB)?;
        eventually("the new version", || rig.check("model"))?;
        // Long enough for the old version to be swept, if the mapping did not count as open.
        std::thread::sleep(std::time::Duration::from_secs(6));
        assert!(mapping.bytes() == old.bytes(0..old.size));
        drop(mapping);
        eventually_eq("the old version to be freed", 5 * MIB, || Ok(rig.report()?.cached_bytes))
    })
}

#[test]
fn changes_show_in_folders_of_every_kind() -> Result<()> {
    with_rig(|rig| {
        rig.config.ttl_millis = 2000;
        // The kernel keeps the names of the first for ten times as long, and is told of changes.
        for (folder, count) in [("large", 100), ("small", 3), ("unlisted", 3)] {
            rig.put_many(&format!("{folder}/"), count, KIB)?;
        }
        rig.put("gone/file", KIB)?;
        rig.put("turns", KIB)?;
        rig.start()?;
        for folder in ["", "large", "small"] {
            rig.list(folder)?;
        }
        for folder in ["large", "small", "unlisted"] {
            rig.check(&format!("{folder}/000000"))?;
            rig.check(&format!("{folder}/000001"))?;
            assert_eq!(errno(rig.open(&format!("{folder}/new"))), Some(Errno::NOENT));
            rig.put(&format!("{folder}/000000"), 2 * KIB)?;
            rig.delete(&format!("{folder}/000001"))?;
            rig.put(&format!("{folder}/new"), KIB)?;
        }
        rig.delete("gone/file")?;
        rig.delete("turns")?;
        rig.put("turns/into-a-folder", KIB)?;
        Wait::seconds(12).until("the changes", || {
            for folder in ["large", "small", "unlisted"] {
                rig.check(&format!("{folder}/000000"))?;
                rig.check(&format!("{folder}/new"))?;
                ensure!(!rig.path(&format!("{folder}/000001")).exists(), "a deleted file is in {folder}");
            }
            ensure!(rig.list("small")? == ["000000", "000002", "new"]);
            let large = rig.list("large")?;
            ensure!(large.len() == 100 && large[99] == "new");
            ensure!(rig.list("")? == ["large", "small", "turns", "unlisted"]);
            rig.check("turns/into-a-folder")
        })
    })
}

#[test]
fn a_folder_that_is_no_longer_used_is_no_longer_listed_and_is_fresh_when_used_again() -> Result<()> {
    with_rig(|rig| {
        rig.config.ttl_millis = 300;
        rig.put_many("", 20, KIB)?;
        rig.start()?;
        rig.list("")?;
        eventually("the listings to stop", || {
            let before = rig.counts()?.pages;
            std::thread::sleep(std::time::Duration::from_secs(2));
            ensure!(before > 1 && rig.counts()?.pages == before);
            Ok(())
        })?;
        rig.put("new", KIB)?;
        assert_eq!(rig.list("")?.len(), 21);
        Ok(())
    })
}

#[test]
fn a_new_commit_replaces_every_name_and_keeps_the_data_of_unchanged_files() -> Result<()> {
    with_rig(|rig| {
        rig.config.ttl_millis = 2000;
        rig.put("same", MIB)?;
        rig.put("config", KIB)?;
        rig.put("deep/weights", KIB)?;
        rig.change(Change::Commit("one".into()))?;
        rig.start()?;
        ["same", "config", "deep/weights"].iter().try_for_each(|key| rig.check(key))?;
        rig.put("config", 2 * KIB)?;
        rig.put("deep/weights", 2 * KIB)?;
        rig.change(Change::Commit("two".into()))?;
        eventually("the new commit", || rig.check("config").and(rig.check("deep/weights")))?;
        eventually_eq("the known folders to be listed again", true, || Ok(rig.counts()?.pages >= 2))?;
        rig.check_uncached("same")?;
        assert_eq!(rig.counts()?.bytes, MIB + 6 * KIB);
        Ok(())
    })
}
