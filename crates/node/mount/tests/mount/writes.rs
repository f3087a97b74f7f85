//! Programs that write through the real mount to a real MinIO.

use std::fs::{self, File};
use std::io::Write;

use anyhow::{Context, Result, ensure};
use forebay_fs_api::config::{Config, MountConfig};
use forebay_testkit::bytes::{random, random_hex};
use forebay_testkit::{eventually, eventually_eq};
use rustix::process::{Pid, Signal, kill_process};

use crate::machine::{ACCESS_KEY, FOREBAY_FS, Machine, Program, SECRET_KEY};
use crate::server::Server;

const MIB: usize = 1 << 20;
const ENCRYPTING: &[(&str, &str)] = &[
    ("MINIO_KMS_AUTO_ENCRYPTION", "on"),
    ("MINIO_KMS_SECRET_KEY", "test-key:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="),
];

impl Machine {
    pub fn configure_writable(&self, mounts: Vec<MountConfig>) -> Result<Config> {
        let config = Config { is_writable: true, ..self.configure(mounts)? };
        self.edit(&config).map(|()| config)
    }

    /// Files are written by other processes: each program that a test starts would close, and so sync, the test's own.
    pub fn shell(&self, script: &str) -> Result<String> {
        self.run("sh", &["-ec", script])
    }

    /// A program that keeps `file` open and copies a pipe into it, until the pipe is dropped.
    fn writer(&self, file: &str) -> Result<(Program, File)> {
        let pipe = format!("pipe-{}", random_hex(4)?);
        self.run("mkfifo", &[&pipe])?;
        let arguments = [format!("if={pipe}"), format!("of={file}"), "bs=1M".into()];
        let writer = self.start(&pipe, self.command("dd").args(arguments))?;
        Ok((writer, File::options().write(true).open(self.path(&pipe))?))
    }
}

#[test]
fn saves_appends_and_renames_are_in_an_encrypting_store_when_they_return() -> Result<()> {
    let Some(mut machine) = Machine::new("encrypting")? else { return Ok(()) };
    let minio = Server::start(&mut machine, ENCRYPTING)?;
    let large = random(20 * MIB)?;
    fs::write(machine.path("large"), &large)?;
    machine.configure_writable(vec![machine.mount_of("out")])?;
    let server = machine.serve()?;

    machine.shell("echo PLAINTEXT > mnt/out/log; echo second >> mnt/out/log")?;
    assert_eq!(machine.bucket.get("out/log")?, b"PLAINTEXT\nsecond\n");
    let stored = fs::read(minio.0.data_dir().join("own/out/log/xl.meta"))?;
    assert!(!String::from_utf8_lossy(&stored).contains("PLAINTEXT"), "the server does not encrypt");

    machine.shell("cp large mnt/out/draft; mv mnt/out/draft mnt/out/model; printf end >> mnt/out/model")?;
    assert!(machine.bucket.get("out/model")? == [&large[..], b"end"].concat());
    assert_eq!((machine.bucket.list()?, minio.uploads()?), (vec!["out/log".into(), "out/model".into()], 0));
    let report = machine.report()?;
    assert!(report.written_bytes >= large.len() as u64 && report.write_errors == 0, "{report:?}\n{}", server.log()?);
    Ok(())
}

#[test]
fn removing_everything_keeps_the_bucket_and_what_is_read_only() -> Result<()> {
    let Some(machine) = Machine::new("removed")? else { return Ok(()) };
    machine.bucket.put("a/b/file", "data")?;
    let whole = MountConfig { path: "/all".into(), ..machine.mount_of("") };
    let guarded = MountConfig { read_only: true, ..machine.mount_of("a") };
    let mut config = machine.configure_writable(vec![whole, guarded])?;
    let _server = machine.serve()?;
    let refusal = |script| format!("{:#}", machine.shell(script).unwrap_err());

    assert!(refusal("rm mnt/a/b/file").contains("Read-only file system"));
    // The mount's own folder stays.
    refusal("rm -rf mnt/all");
    assert!(machine.bucket.list()?.is_empty());
    machine.shell("echo again > mnt/all/file")?;
    assert_eq!(machine.bucket.list()?, ["file"]);

    config.is_writable = false;
    machine.edit(&config)?;
    eventually("the edit", || machine.report()?.config_problem.context("it is not in effect"))?;
    assert!(refusal("rm mnt/all/file").contains("Read-only file system"));
    Ok(())
}

#[test]
fn a_kill_keeps_the_old_object_and_a_stop_waits_for_writers() -> Result<()> {
    let Some(mut machine) = Machine::new("killed")? else { return Ok(()) };
    let minio = Server::start(&mut machine, &[])?;
    machine.bucket.put("out/model", "old")?;
    machine.configure_writable(vec![machine.mount_of("out")])?;
    let server = machine.serve()?;
    let (writer, mut pipe) = machine.writer("mnt/out/model")?;
    pipe.write_all(&vec![7; 40 * MIB])?;
    eventually_eq("the upload", 1, || minio.uploads())?;
    server.kill()?;
    drop(pipe);
    assert!(!writer.wait()?.success());

    let server = machine.serve()?;
    eventually_eq("the abort", 0, || minio.uploads())?;
    assert_eq!([machine.bucket.get("out/model")?, machine.read("mnt/out/model")?], [b"old"; 2]);

    let (writer, mut pipe) = machine.writer("mnt/out/model")?;
    eventually_eq("the writer", 1, || Ok(machine.report()?.open_writers))?;
    kill_process(Pid::from_raw(server.id().try_into()?).context("no pid")?, Signal::TERM)?;
    server.says("files that are open for writing")?;
    pipe.write_all(b"new")?;
    drop(pipe);
    ensure!(writer.wait()?.success() && server.wait()?.success(), "{}{}", writer.log()?, server.log()?);
    assert_eq!(machine.bucket.get("out/model")?, b"new");
    Ok(())
}

#[test]
fn a_local_mount_takes_writes_only_with_the_flag() -> Result<()> {
    let Some(machine) = Machine::new("flagged")? else { return Ok(()) };
    for flag in [None, Some("--writable")] {
        let mut mount = machine.command("env");
        mount.args([format!("AWS_ACCESS_KEY_ID={ACCESS_KEY}"), format!("AWS_SECRET_ACCESS_KEY={SECRET_KEY}")]);
        mount.args([FOREBAY_FS, "mount", &machine.url("out"), "mnt", "--endpoint", &machine.endpoint()]);
        mount.args(["--cache-path=cache", "--runtime-option=min-free-space=0"]).args(flag);
        let program = machine.start(flag.unwrap_or("plain"), &mount)?;
        program.says("Mounted ")?;
        assert!(machine.bucket.list()?.is_empty(), "the check wrote");
        assert_eq!(machine.shell("echo saved > mnt/file").is_ok(), flag.is_some());
        assert!(program.terminate()?.success(), "{}", program.log()?);
    }
    assert_eq!(machine.bucket.get("out/file")?, b"saved\n");
    Ok(())
}
