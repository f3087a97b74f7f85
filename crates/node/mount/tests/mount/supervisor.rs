//! `forebay-fs serve` keeps its mount while the engine, the plugin or the pod itself is replaced.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use forebay_handover::Request;
use forebay_testkit::bytes::{random, random_hex};
use forebay_testkit::{eventually, eventually_eq};
use rustix::fs::{Advice, CWD, FileType, Mode, fadvise, fstatfs, mknodat};
use rustix::process::{Pid, Signal, kill_process};

use crate::machine::{FOREBAY_FS, Machine, Program};
use crate::plugin::Plugin;

const SIZE: usize = 2 << 20;

impl Machine {
    /// Starts a FUSE pod's command with no capability.
    fn serve_for_plugin(&self, flags: &[&str]) -> Result<Program> {
        let mut serve = self.command("setpriv");
        serve.args(["--bounding-set=-all", "--inh-caps=-all", FOREBAY_FS]);
        serve.args(["serve", "--config=config.json", "--plugin-dir=plugin", "--listen=0", "--run-dir=run"]).args(flags);
        self.start(&format!("serve-{}", random_hex(4)?), &serve)
    }

    /// Each program that any test starts closes a copy of this file, and must not wait for a paused mount then. The
    /// kernel stops asking once the engine has declined one `FLUSH`.
    fn hold_file(&self) -> Result<File> {
        drop(File::open(self.seen("mnt/a/file"))?);
        Ok(File::open(self.seen("mnt/a/file"))?)
    }

    /// Returns the content of `mnt/a/file`.
    fn configure_one_file(&self) -> Result<Vec<u8>> {
        let content = random(SIZE)?;
        self.bucket.put("a/file", &content)?;
        self.configure(vec![self.mount_of("a")]).map(|_| content)
    }
}

impl Program {
    fn kill_engine(&self) -> Result<()> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.id()))?;
        let engine = children.split_whitespace().last().context("no engine runs")?;
        Ok(kill_process(Pid::from_raw(engine.parse()?).context("no id")?, Signal::KILL)?)
    }

    fn await_starts(&self, count: usize) -> Result<()> {
        eventually("the engine", || {
            let log = self.log()?;
            ensure!(log.matches("mounted at").count() == count, "{log}");
            Ok(())
        })
    }
}

/// Makes requests that no cache in the kernel answers.
fn reread(file: &File) -> Result<Vec<u8>> {
    fstatfs(file)?;
    fadvise(file, 0, None, Advice::DontNeed)?;
    let mut content = vec![0; SIZE];
    file.read_exact_at(&mut content, 0)?;
    Ok(content)
}

#[test]
fn a_killed_engine_is_restarted_under_its_readers_until_it_keeps_crashing() -> Result<()> {
    let Some(machine) = Machine::new("crashes")? else { return Ok(()) };
    let content = machine.configure_one_file()?;
    let server = machine.serve()?;
    let held = machine.hold_file()?;
    for restarts in 1..=10 {
        server.kill_engine()?;
        server.await_starts(restarts + 1)?;
        assert!(reread(&held)? == content);
    }
    machine.ask(&["ready"])?;
    assert_eq!(machine.mounts_on("mnt")?, ["fuse.forebay"]);

    server.kill_engine()?;
    assert_eq!(server.wait()?.code(), Some(1));
    server.says("has been restarted 10 times")?;
    assert!(reread(&held).is_err() && machine.mounts_on("mnt")?.is_empty());
    Ok(())
}

#[test]
fn a_pod_without_privilege_hands_over_and_waits_for_a_plugin_to_hand_over_to() -> Result<()> {
    let Some(machine) = Machine::new("handover")? else { return Ok(()) };
    let content = machine.configure_one_file()?;
    fs::create_dir(machine.path("plugin"))?;
    let first = machine.serve_for_plugin(&[])?;
    first.says("waiting for the CSI plugin")?;
    assert!(machine.ask(&["ready"]).is_err());
    let plugin = Plugin::start(&machine)?;
    first.await_starts(1)?;
    machine.ask(&["ready"])?;
    let held = machine.hold_file()?;
    assert!(reread(&held)? == content);

    plugin.fail_probes();
    assert!(machine.ask(&["ready"]).is_err());
    drop(plugin);
    machine.ask(&["ready"])?;
    kill_process(Pid::from_raw(first.id().try_into()?).context("no id")?, Signal::TERM)?;
    first.kill_engine()?;
    first.await_starts(2)?;
    assert!(reread(&held)? == content);
    let plugin = Plugin::start(&machine)?;
    assert!(first.wait()?.success(), "{}", first.log()?);
    assert_eq!([Request::Return, Request::Leave].map(|kind| plugin.count(|request| *request == kind)), [1, 1]);
    assert!(machine.ask(&["ready"]).is_err());

    // A successor that fails leaves the session for the next.
    let config = fs::read(machine.path("config.json"))?;
    machine.replace("config.json", "{")?;
    let failed = machine.serve_for_plugin(&[])?;
    assert_eq!(failed.wait()?.code(), Some(1));
    assert!(failed.log()?.lines().last().is_some_and(|last| last.contains("malformed")), "{}", failed.log()?);
    machine.replace("config.json", config)?;
    let second = machine.serve_for_plugin(&[])?;
    assert!(reread(&held)? == content);
    second.await_starts(1)?;

    drop(held);
    if machine.report()?.passthrough {
        eventually("a passthrough open", || {
            ensure!(machine.read("mnt/a/file")? == content);
            ensure!(plugin.count(|request| matches!(request, Request::OpenBacking { .. })) > 0, "none was asked for");
            Ok(())
        })?;
        eventually_eq("its end", true, || Ok(plugin.count(|request| matches!(request, Request::CloseBacking(_))) > 0))?;
    }
    Ok(())
}

#[test]
fn a_session_that_cannot_be_resumed_is_mounted_anew() -> Result<()> {
    let Some(machine) = Machine::new("unresumable")? else { return Ok(()) };
    let content = machine.configure_one_file()?;
    let plugin = Plugin::start(&machine)?;
    let first = machine.serve_for_plugin(&[])?;
    let held = first.await_starts(1).and_then(|()| machine.hold_file())?;
    assert!(first.terminate()?.success(), "{}", first.log()?);

    let mut config = machine.configure(vec![machine.mount_of("a")])?;
    // The kernel would enforce it, as the first mount has `default_permissions`.
    config.options.insert("file-mode".into(), "0600".into());
    machine.edit(&config)?;
    let second = machine.serve_for_plugin(&[])?;
    second.await_starts(1)?;
    assert_eq!(plugin.count(|request| *request == Request::Discard), 1);
    assert!(reread(&held).is_err() && machine.read("mnt/a/file")? == content);
    Ok(())
}

#[test]
fn readers_get_an_error_if_only_the_supervisor_holds_the_mount_and_no_engine_starts() -> Result<()> {
    let Some(machine) = Machine::new("timeout")? else { return Ok(()) };
    machine.configure_one_file()?;
    let plugin = Plugin::start(&machine)?;
    let server = machine.serve_for_plugin(&["--handover-timeout=5"])?;
    server.await_starts(1)?;
    let held = machine.hold_file()?;
    drop(plugin);

    // The next engine hangs as it reads its settings.
    mknodat(CWD, machine.path("fifo"), FileType::Fifo, Mode::RWXU, 0)?;
    fs::rename(machine.path("fifo"), machine.path("config.json"))?;
    server.kill_engine()?;
    server.says("starting it again")?;
    assert!(reread(&held).is_err());
    assert_eq!(server.wait()?.code(), Some(1));
    server.says("the engine has not started within 5 s").map(drop)
}
