//! The one process of a cluster that stays on the host, to clean up after the others.
//!
//! It is apart from the command that started the cluster, so even SIGKILL of that command leaves
//! nothing behind.

use std::env;
use std::fs::File;
use std::process::{self, Child, Command};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use forebay_testkit::programs;
use rustix::process::{Pid, getppid, setsid};

use super::cgroup::Cgroups;
use super::folder::{Folder, Marker};
use crate::progress;
use crate::tools::Tools;

pub const POLL: Duration = Duration::from_millis(100);

/// Starts the keeper, which takes over the folder's lock as its standard input.
pub fn spawn(tools: &Tools, folder: &Folder, lock: File) -> Result<Child> {
    let log = File::create(folder.logs().join("cluster.log"))?;
    let host_path = env::var_os("PATH").unwrap_or_default();
    let path = [tools.bin()].into_iter().chain(env::split_paths(&host_path));
    Command::new(folder.path().join("xtask"))
        .args(["cluster", "keeper"])
        .arg(folder.path())
        .arg(process::id().to_string())
        .current_dir(folder.path())
        // The user's proxies, cloud keys and kubeconfig have no place in the cluster.
        .env_clear()
        .env("PATH", env::join_paths(path)?)
        .env("LD_LIBRARY_PATH", tools.lib())
        // Kubernetes' programs collect garbage less often, which leaves the processors to the tests.
        .env("GOGC", "400")
        .env("FOREBAY_CACHE", tools.dir())
        .env("HOME", folder.path())
        .stdin(lock)
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()
        .context("cannot start the cluster's keeper")
}

pub fn run(folder: &Folder, owner: i32) -> Result<()> {
    // Out of reach of the terminal's Ctrl-C and hang-up.
    setsid()?;
    progress::catch_interrupts()?;
    let mut control = start_control(folder).inspect_err(|error| eprintln!("{error:#}")).ok();
    // Read now, in case someone deletes the cache while the cluster runs.
    let cgroups = Cgroups::load(folder.path())?;
    loop {
        let abandoned = getppid() != Pid::from_raw(owner) && !folder.has(Marker::Keep);
        let asked = folder.has(Marker::Stop) || !folder.has(Marker::Ours);
        if abandoned || asked || progress::is_interrupted() {
            break;
        }
        let running = control.as_mut().map(Child::try_wait);
        if !matches!(running, Some(Ok(None))) && !folder.has(Marker::Failed) {
            folder.mark(Marker::Failed)?;
        }
        thread::sleep(POLL);
    }
    if let (Err(_), Some(control)) = (folder.mark(Marker::Stop), &mut control) {
        control.kill()?;
    }
    // Before the wait, because this also thaws frozen processes, which cannot die.
    cgroups.remove()?;
    if let Some(mut control) = control {
        control.wait()?;
    }
    folder.remove()
}

fn start_control(folder: &Folder) -> Result<Child> {
    Cgroups::create(&folder.name(), folder.path())?;
    let mut command = Command::new(programs::find("setpriv")?);
    // No new /proc: through the host's, each first process can learn its id on the host.
    command.args(["--pdeathsig=KILL", "--", "unshare"]).args(["--net", "--mount", "--pid", "--fork", "--kill-child"]);
    Ok(folder.add_task(&mut command, "control").spawn()?)
}
