//! What a copy must never read, write or delete.

use std::os::unix::fs::symlink;

use anyhow::Result;
use forebay_fs_api::copy::{Endpoint, Options};

use super::{Copies, deleting};

#[test]
fn no_link_leads_out_of_either_side() -> Result<()> {
    let Some(copies) = Copies::new("links")? else { return Ok(()) };
    for name in ["outside/kept", "a/blobs/1", "a/kept", "b/extra"] {
        copies.write(name, name)?;
    }
    let outside = copies.0.path("outside");
    for (target, link) in [("blobs/1", "a/inside"), ("../outside/kept", "a/escape"), ("../outside/kept", "b/kept")] {
        symlink(target, copies.0.path(link))?;
    }
    symlink(&outside, copies.0.path("a/directory"))?;
    symlink(&outside, copies.0.path("b/blobs"))?;

    let failure = copies.failure(&copies.plan("a", "b", deleting()))?;
    assert!(failure.message.starts_with("\"blobs/1\": writing: a file or a symbolic link"), "{failure:?}");
    assert!(copies.0.path("b/extra").exists());
    copies.failure(&copies.plan("a", "b/blobs", Options::default()))?;
    copies.failure(&copies.plan("a/directory", "c", Options::default()))?;
    copies.failure(&copies.plan("a", "b/../outside", Options::default()))?;

    std::fs::remove_file(copies.0.path("b/blobs"))?;
    assert_eq!(copies.copy_with("a", "b", deleting())?.skipped, 2);
    assert_eq!(copies.names("b")?, "blobs/1 inside kept");
    assert_eq!(copies.files("b")?["inside"], b"a/blobs/1");
    assert_eq!(copies.files("outside")?, [("kept".into(), b"outside/kept".into())].into());
    Ok(())
}

#[test]
fn nothing_is_deleted_on_the_word_of_a_doubtful_source() -> Result<()> {
    let Some(copies) = Copies::new("doubtful")? else { return Ok(()) };
    for name in ["b/kept", "s3:b/kept", "s3:a/1", "a/1"] {
        copies.write(name, "1")?;
    }
    std::fs::create_dir(copies.0.path("empty"))?;
    for to in ["b", "s3:b"] {
        for from in ["mistyped", "s3:mistyped", "empty"] {
            assert_eq!(copies.failure(&copies.plan(from, to, deleting()))?.reason, "PathNotFound");
        }
        assert_eq!(copies.copy("empty", to)?.copied.files, 0);
    }
    let mut plan = copies.plan("s3:a", "b", deleting());
    copies.write("wrong", "CANARY-wrong-key")?;
    if let Endpoint::Store { mount, .. } = &mut plan.from {
        mount.secret_options.insert("secret-key".into(), copies.0.path("wrong"));
    }
    assert_eq!(copies.failure(&plan)?.reason, "AccessDenied");
    assert_eq!([copies.names("b")?, copies.names("s3:b")?], ["kept"; 2]);
    Ok(())
}

#[test]
fn a_side_inside_the_other_is_refused() -> Result<()> {
    let Some(copies) = Copies::new("nested")? else { return Ok(()) };
    copies.write("a/b/1", "1")?;
    copies.write("s3:a/b/1", "1")?;
    copies.0.shell("mkdir bound; mount --bind a/b bound")?;
    for (from, to) in [("a", "a"), ("a", "a/new"), ("a/b", "a"), ("a", "bound"), ("s3:a", "s3:a/c"), ("s3:a/b", "s3:a")]
    {
        assert_eq!(copies.failure(&copies.plan(from, to, deleting()))?.reason, "PathsOverlap", "{from} to {to}");
    }
    assert_eq!([copies.names("a")?, copies.names("s3:a")?], ["b/1"; 2]);
    assert_eq!(copies.copy("s3:a", "s3:ab")?.copied.files, 1);
    Ok(())
}
