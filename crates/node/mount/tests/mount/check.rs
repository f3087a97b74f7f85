//! The verdicts of `forebay-fs check`.

use std::fs;

use anyhow::Result;
use forebay_fs_api::program::SourceCheck;

use crate::machine::{FOREBAY_FS, Machine};

fn check(machine: &Machine) -> Result<SourceCheck> {
    let printed = machine.run(FOREBAY_FS, &["check", "--config=config.json", "--output=verdict"])?;
    assert_eq!(printed.trim_end(), fs::read_to_string(machine.path("verdict"))?);
    assert!(!printed.contains("CANARY"), "{printed}");
    Ok(serde_json::from_str(&printed)?)
}

#[test]
fn readable_sources_are_counted_and_an_empty_one_is_named() -> Result<()> {
    let Some(machine) = Machine::new("counted")? else { return Ok(()) };
    for (key, content) in [("a/1", "12345"), ("a/deep/er/2", "678"), ("b/nothing", ""), ("ab", "outside")] {
        machine.bucket.put(key, content)?;
    }
    machine.configure(["a", "mistyped", "b"].map(|prefix| machine.mount_of(prefix)).into())?;
    let expected = SourceCheck { empty: vec![1], files: 3, bytes: 8, is_complete: true, ..SourceCheck::default() };
    assert_eq!(check(&machine)?, expected);
    assert!(!machine.path("cache").exists());
    Ok(())
}

#[test]
fn each_unreadable_source_gets_its_own_cause() -> Result<()> {
    let Some(machine) = Machine::new("unreadable")? else { return Ok(()) };
    machine.bucket.put("a/1", "1")?;
    let mut mounts = ["a"; 4].map(|prefix| machine.mount_of(prefix));
    mounts[1].mount_point = "s3://no-such-bucket".into();
    for (index, file, content) in [(2, "wrong", "CANARY-wrong-key"), (3, "empty", "\n")] {
        machine.replace(file, content)?;
        mounts[index].secret_options.insert("secret-key".into(), machine.path(file));
    }
    machine.configure(mounts.into())?;
    let verdict = check(&machine)?;
    assert_eq!((verdict.failures.len(), verdict.files, verdict.is_complete), (3, 1, false), "{verdict:?}");
    for (failure, expected) in
        verdict.failures.iter().zip([(1, "NoSuchBucket"), (2, "SignatureDoesNotMatch"), (3, "is empty")])
    {
        assert!(failure.mount == expected.0 && failure.message.contains(expected.1), "{failure:?}");
    }

    machine.configure(vec![machine.mount_of("a")])?;
    machine.relay.cut();
    let verdict = check(&machine)?;
    assert!(verdict.failures.len() == 1 && verdict.empty.is_empty(), "{verdict:?}");
    Ok(())
}
