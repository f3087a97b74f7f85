//! What is copied, and what is not.

use std::fs;

use anyhow::Result;
use forebay_fs_api::copy::{Amount, Options, Overwrite};
use forebay_testkit::bytes::random;

use super::{Copies, MIB, deleting, succeeded};

/// Each pairing of a directory and a bucket.
const HOPS: [(&str, &str); 4] = [("a", "s3:b"), ("s3:b", "s3:c"), ("s3:c", "d"), ("d", "e/f")];

/// Changes a byte, and keeps the size and the time.
fn edit_in_place(copies: &Copies, name: &str) -> Result<()> {
    let path = copies.0.path(name);
    let modified = fs::metadata(&path)?.modified()?;
    let mut content = fs::read(&path)?;
    content[1] ^= 1;
    fs::write(&path, content)?;
    Ok(fs::File::open(path)?.set_modified(modified)?)
}

#[test]
fn only_what_differs_is_copied_between_any_two_sides() -> Result<()> {
    let Some(copies) = Copies::new("hops")? else { return Ok(()) };
    copies.write("a/large", random(17 * MIB)?)?;
    for (name, content) in [("a/empty", ""), ("a/deep/er/small", "12345"), ("a/é %2F?#+", "odd")] {
        copies.write(name, content)?;
    }
    let all = Amount { files: 4, bytes: 17 * MIB as u64 + 8 };
    for (from, to) in HOPS {
        let report = copies.copy(from, to)?;
        assert_eq!((report.copied, report.total), (all, Some(all)), "{from} to {to}");
    }
    assert!(copies.files("e/f")? == copies.files("a")?);

    let before = copies.0.relay.traffic();
    for (from, to) in HOPS {
        assert_eq!(copies.copy(from, to)?.unchanged, all, "{from} to {to}");
    }
    let after = copies.0.relay.traffic();
    assert!(after.downloaded + after.uploaded - before.downloaded - before.uploaded < 100_000);

    edit_in_place(&copies, "a/large")?;
    edit_in_place(&copies, "a/deep/er/small")?;
    for (from, to) in HOPS {
        let report = copies.copy(from, to)?;
        assert_eq!((report.copied.files, report.unchanged.files), (2, 2), "{from} to {to}");
    }
    assert!(copies.files("e/f")? == copies.files("a")?);
    Ok(())
}

#[test]
fn files_that_others_wrote_are_compared_by_content() -> Result<()> {
    let Some(copies) = Copies::new("foreign")? else { return Ok(()) };
    copies.write("a/same", "same")?;
    copies.write("a/other", "mine")?;
    for (from, to) in HOPS {
        copies.write(&format!("{to}/same"), "same")?;
        copies.write(&format!("{to}/other"), "your")?;
        let report = copies.copy(from, to)?;
        assert_eq!((report.copied.files, report.unchanged.files), (1, 1), "{from} to {to}");
    }
    assert_eq!(copies.files("e/f")?, copies.files("a")?);

    // Only reading finds damage that keeps the time.
    edit_in_place(&copies, "d/same")?;
    let check_all = Options { overwrite: Overwrite::IfContentDiffers, ..Options::default() };
    assert_eq!(copies.copy_with("s3:c", "d", check_all)?.copied.files, 1);
    assert_eq!(copies.files("d")?, copies.files("a")?);
    Ok(())
}

#[test]
fn options_select_what_is_copied_and_deleted() -> Result<()> {
    let Some(copies) = Copies::new("selected")? else { return Ok(()) };
    for name in ["a/both", "a/new", "a/tmp/x"] {
        copies.write(name, "source")?;
    }
    for to in ["b", "s3:b"] {
        for name in ["both", "extra", "tmp/y"] {
            copies.write(&format!("{to}/{name}"), "old")?;
        }
        let report = copies.copy_with("a", to, Options { is_dry_run: true, ..deleting() })?;
        assert_eq!((report.copied.files, report.deleted, &*copies.names(to)?), (3, 2, "both extra tmp/y"));
        for (overwrite, copied) in [(Overwrite::Never, 0), (Overwrite::IfNewer, 0), (Overwrite::IfDifferent, 1)] {
            let options = Options { overwrite, only_existing: true, ..Options::default() };
            assert_eq!(copies.copy_with("a", to, options)?.copied.files, copied, "{overwrite:?}");
        }
        let before = copies.0.relay.traffic().uploaded;
        let forced = Options { overwrite: Overwrite::Always, include: vec!["b*".into()], ..Options::default() };
        assert_eq!(copies.copy_with("a", to, forced)?.copied.files, 1);
        assert_eq!(copies.0.relay.traffic().uploaded > before, to == "s3:b");

        copies.copy("a/new", to)?;
        assert_eq!(copies.names(to)?, "both extra new tmp/y");
        copies.copy_with("a", to, Options { exclude: vec!["tmp".into()], ..deleting() })?;
        assert_eq!(copies.names(to)?, "both new tmp/y");
    }
    copies.copy("s3:b/tmp/y", "one")?;
    assert_eq!(copies.names("one")?, "y");
    Ok(())
}

#[test]
fn shards_share_the_copies_and_the_deletions() -> Result<()> {
    let Some(copies) = Copies::new("sharded")? else { return Ok(()) };
    for number in 0..30 {
        copies.write(&format!("a/{}/{number}", number % 4), number.to_string())?;
        copies.write(&format!("c/extra-{number}"), "")?;
    }
    for (from, to, extra) in [("a", "s3:b", 0), ("s3:b", "c", 30)] {
        let plan = copies.plan(from, to, deleting());
        let shards = ["--shard=0", "--shard=1", "--shard=2"].map(|shard| copies.start(&plan, &["--shards=3", shard]));
        let reports = shards.into_iter().map(|shard| succeeded(&shard?)).collect::<Result<Vec<_>>>()?;
        assert!(reports.iter().all(|report| report.copied.files > 0));
        assert_eq!(reports.iter().map(|report| report.copied.files).sum::<u64>(), 30);
        assert_eq!(reports.iter().map(|report| report.deleted).sum::<u64>(), extra);
    }
    assert_eq!(copies.files("c")?, copies.files("a")?);
    Ok(())
}

#[test]
#[ignore = "it lists 400,000 files"]
fn slow_memory_does_not_grow_with_the_listing() -> Result<()> {
    let Some(mut copies) = Copies::new("huge")? else { return Ok(()) };
    copies.0.time_limit = std::time::Duration::from_secs(900);
    copies.0.shell("mkdir a; mount -t tmpfs -o nr_inodes=0 tmpfs a; cd a; seq -f %0200.0f 400000 | xargs touch")?;
    let copier = copies.start(&copies.plan("a", "b", Options { is_dry_run: true, ..Options::default() }), &[])?;
    let mut peak_kib = 0;
    while copier.ensure_running().is_ok() {
        let status = fs::read_to_string(format!("/proc/{}/status", copier.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse().ok());
        peak_kib = peak_kib.max(peak.unwrap_or(0));
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert_eq!(succeeded(&copier)?.copied.files, 400_000);
    // The names alone take 80 MB.
    assert!((1..50_000).contains(&peak_kib), "{peak_kib} KiB");
    Ok(())
}
