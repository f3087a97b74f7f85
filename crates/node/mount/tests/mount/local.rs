//! `forebay mount`, as somebody with no cluster types it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use forebay_testkit::bytes::random;
use forebay_testkit::{Missing, or_skip, programs};
use rustix::process::{Pid, Signal, kill_process};

use crate::machine::{ACCESS_KEY, FOREBAY_FS, Machine, SECRET_KEY};

/// `nobody`: fusermount3 needs a user with a name.
const USER: u32 = 65534;
const AS_USER: [&str; 4] = ["--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL"];

/// It is of another package, which `cargo test --workspace` builds.
fn forebay() -> Result<String> {
    let path = Path::new(FOREBAY_FS).with_file_name("forebay");
    let missing = || Missing("forebay is not built; run `cargo test --workspace`".into());
    Ok(path.is_file().then(|| path.display().to_string()).ok_or_else(missing)?)
}

/// `before` is variables, and then the program.
fn mount(machine: &Machine, before: &[&str], url: &str, dir: &str) -> Command {
    let mut command = machine.command("env");
    command.arg(format!("HOME={}", machine.path("home").display())).arg(format!("AWS_ACCESS_KEY_ID={ACCESS_KEY}"));
    command.arg(format!("AWS_SECRET_ACCESS_KEY={SECRET_KEY}")).args(before).args(["mount", url, dir]);
    command.args(["--endpoint", &machine.endpoint(), "--runtime-option=min-free-space=0"]);
    command
}

fn read_as_user(machine: &Machine, file: &str) -> Result<String> {
    machine.run("setpriv", &[&AS_USER[..], &["cat", file]].concat())
}

#[test]
fn root_mounts_for_itself_and_finds_its_cache_again() -> Result<()> {
    let Some(forebay) = or_skip(forebay())? else { return Ok(()) };
    let Some(machine) = Machine::new("mine")? else { return Ok(()) };
    let data = random(2 << 20)?;
    machine.bucket.put("pics/big", &data)?;
    machine.bucket.put("pics/note", "hello")?;
    let command = || mount(&machine, &[&forebay], &machine.url("pics"), "mnt");

    let first = machine.start("first", command().arg("--runtime-option=transfers=8"))?;
    first.says("Mounted ")?;
    first.says("warning: --runtime-option transfers has no effect")?;
    assert!(machine.read("mnt/big")? == data);
    assert!(format!("{:#}", read_as_user(&machine, "mnt/note").unwrap_err()).contains("Permission denied"));
    assert_eq!(fs::metadata(machine.path("home/.cache/forebay/mounts"))?.mode() & 0o777, 0o700);
    assert!(machine.refusal(&mut command())?.contains("already mounted"));
    assert!(
        machine.refusal(&mut mount(&machine, &[&forebay], &machine.url("pics"), "other"))?.contains("--cache-path")
    );
    kill_process(Pid::from_raw(first.id().try_into()?).context("no pid")?, Signal::INT)?;
    assert!(first.wait()?.success() && machine.mounts_on("mnt")?.is_empty(), "{}", first.log()?);
    assert!(!first.log()?.contains("CANARY"));

    let second = machine.start("second", command().arg("--allow-other"))?;
    second.says("Mounted ")?;
    assert_eq!(read_as_user(&machine, "mnt/note")?, "hello");
    second.kill()?;

    machine.relay.cut();
    let offline = machine.start("offline", command().arg("--no-check"))?;
    offline.says("Mounted ")?;
    assert_eq!(machine.mounts_on("mnt")?, ["fuse.forebay"]);
    assert!(machine.read("mnt/big")? == data);
    machine.run("umount", &["mnt"])?;
    assert!(offline.wait()?.success(), "{}", offline.log()?);
    Ok(())
}

#[test]
fn a_mistake_is_told_before_anything_is_mounted() -> Result<()> {
    let Some(forebay) = or_skip(forebay())? else { return Ok(()) };
    let Some(machine) = Machine::new("mistakes")? else { return Ok(()) };
    machine.bucket.put("1", "1")?;
    machine.replace("wrong", "CANARY-wrong-key")?;
    fs::create_dir_all(machine.path("full/of-files"))?;
    let url = machine.url("");
    for (url, dir, flags, cause) in [
        ("s3://no-such-bucket", "mnt", &[][..], "NoSuchBucket"),
        (&url, "mnt", &["--anonymous"], "AccessDenied"),
        (&url, "mnt", &["--option=access-key=reader", "--secret-option=secret-key=wrong"], "SignatureDoesNotMatch"),
        (&url, "mnt", &["--cache=1Mi"], "--cache: "),
        (&url, "mnt", &["--runtime-option=timeout=60"], "--runtime-option timeout: write a time"),
        (&url, "full", &[], "is not empty"),
        (&url, "inner", &["--cache-path=inner/cache"], "inside the mount"),
    ] {
        let said = machine.refusal(mount(&machine, &[&forebay], url, dir).args(flags))?;
        let error = said.lines().last().unwrap_or_default();
        assert!(error.starts_with("error: ") && error.contains(cause) && !said.contains("CANARY"), "{said}");
    }
    assert!(!machine.path("mnt").exists() && !machine.path("home").exists());
    Ok(())
}

#[test]
fn the_engine_is_found_on_the_path_or_else_named() -> Result<()> {
    let Some(forebay) = or_skip(forebay())? else { return Ok(()) };
    let Some(machine) = Machine::new("alone")? else { return Ok(()) };
    fs::write(machine.path("forebay"), "")?;
    machine.run("mount", &["--bind", &forebay, "forebay"])?;
    let said = machine.refusal(&mut mount(&machine, &["./forebay"], "s3://no-such-bucket", "mnt"))?;
    assert!(said.starts_with("error: forebay-fs is neither beside"), "{said}");

    let path = format!("PATH={}", Path::new(FOREBAY_FS).with_file_name("").display());
    let said = machine.refusal(&mut mount(
        &machine,
        &[&path, "./forebay", "--log-format=json"],
        "s3://no-such-bucket",
        "mnt",
    ))?;
    let last: serde_json::Value = serde_json::from_str(said.lines().last().unwrap_or_default())?;
    assert!(last["level"] == "ERROR" && last["message"].to_string().contains("NoSuchBucket"), "{said}");
    Ok(())
}

/// Sets the namespace up as a distribution does: `fusermount3` is set-user-ID, and all may open `/dev/fuse`.
fn install_fuse(machine: &Machine, forebay: &str, fusermount: &str) -> Result<()> {
    fs::create_dir(machine.path("bin"))?;
    machine.run("mount", &["-t", "tmpfs", "-o", "mode=755", "tmpfs", "bin"])?;
    machine.run("install", &["-m", "4755", fusermount, "bin"])?;
    machine.run("mknod", &["-m", "666", "bin/fuse", "c", "10", "229"])?;
    machine.run("mount", &["--bind", "bin/fuse", "/dev/fuse"])?;
    // The checkout may be in a folder that only root can enter.
    for (program, name) in [(forebay, "bin/forebay"), (FOREBAY_FS, "bin/forebay-fs")] {
        fs::write(machine.seen(name), "")?;
        machine.run("mount", &["--bind", program, name])?;
    }
    Ok(())
}

#[test]
fn a_user_mounts_without_root() -> Result<()> {
    let Some(fusermount) = or_skip(programs::find("fusermount3"))? else { return Ok(()) };
    let Some(forebay) = or_skip(forebay())? else { return Ok(()) };
    let Some(machine) = Machine::new("unprivileged")? else { return Ok(()) };
    machine.bucket.put("note", "hello")?;
    install_fuse(&machine, &forebay, &fusermount.to_string_lossy())?;
    fs::create_dir(machine.path("home"))?;
    chown(machine.path("home"), Some(USER), Some(USER))?;
    let path = format!("PATH={}:/usr/bin:/bin", machine.path("bin").display());
    let before = [&[&path, "setpriv"], &AS_USER[..], &["forebay"]].concat();

    let killed = machine.start("killed", &mount(&machine, &before, &machine.url(""), "home/mnt"))?;
    killed.says("Mounted ")?;
    killed.kill()?;
    let program = machine.start("again", &mount(&machine, &before, &machine.url(""), "home/mnt"))?;
    program.says("Mounted ")?;
    assert_eq!(read_as_user(&machine, "home/mnt/note")?, "hello");
    assert!(program.terminate()?.success() && machine.mounts_on("home/mnt")?.is_empty(), "{}", program.log()?);
    Ok(())
}
