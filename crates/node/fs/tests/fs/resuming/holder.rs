//! The thread that starts and kills servers, and registers their passthrough files.
//!
//! It has a file table of its own. Otherwise a starting server would close the test's open files, and wait for itself.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{self, Child, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use forebay_handover::device::{abort, close_backing, open_backing};
use parking_lot::Mutex;
use rustix::thread::UnshareFlags;
use serde_json::Value;

use super::session::{MOUNT, SOCKET};
use crate::protocol::Command;

/// After this the connection is aborted, so that a test that hangs fails.
const TIME_LIMIT: Duration = Duration::from_secs(240);

pub type Job = Box<dyn FnOnce(&mut Servers) + Send>;

/// The last is the current one, if it lives.
pub struct Servers {
    program: File,
    children: Vec<Child>,
}

/// The stand-in for the CSI plugin.
#[derive(Default)]
pub struct Plugin {
    pub is_down: bool,
    /// It makes its next registration, and does not answer.
    pub loses_answer: bool,
    pub registered: BTreeSet<i32>,
}

#[allow(deprecated, reason = "only descriptors that exist already pass between the threads")]
pub fn unshare(flags: UnshareFlags) -> Result<()> {
    Ok(rustix::thread::unshare(flags)?)
}

/// Runs jobs until there are no more, then aborts the connection.
pub fn run(
    jobs: mpsc::Receiver<Job>,
    inherited: [&OwnedFd; 2],
    program: &File,
    plugin: Arc<Mutex<Plugin>>,
) -> Result<()> {
    unshare(UnshareFlags::FILES)?;
    let program = program.try_clone()?;
    for descriptor in inherited.map(AsFd::as_fd).into_iter().chain([program.as_fd()]) {
        rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::empty())?;
    }
    let listener = UnixListener::bind(SOCKET)?;
    rustix::fs::chmod(SOCKET, rustix::fs::Mode::from_raw_mode(0o666))?;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for socket in listener.incoming().map_while(Result::ok) {
                answer(socket, inherited[0].as_fd(), &mut plugin.lock()).ok();
            }
        });
        let mut servers = Servers { program, children: Vec::new() };
        let deadline = Instant::now() + TIME_LIMIT;
        while let Ok(job) = jobs.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            job(&mut servers);
        }
        drop(jobs);
        abort(MOUNT.as_ref()).ok();
        for mut child in servers.children {
            child.kill().and_then(|()| child.wait()).ok();
        }
        Ok(rustix::net::shutdown(&listener, rustix::net::Shutdown::Both)?)
    })
}

fn answer(mut socket: UnixStream, device: BorrowedFd, plugin: &mut Plugin) -> io::Result<()> {
    let mut request = String::new();
    BufReader::new(&socket).read_line(&mut request)?;
    let result = match request.trim().parse() {
        _ if plugin.is_down => return Ok(()),
        Ok(id) => close_backing(device, id).map(|()| i32::from(plugin.registered.remove(&id))),
        Err(_) => {
            open_backing(device, File::open(request.trim())?.as_fd()).inspect(|id| _ = plugin.registered.insert(*id))
        }
    };
    if std::mem::take(&mut plugin.loses_answer) {
        return Ok(());
    }
    socket.write_all(&result.unwrap_or_else(|errno| -errno.raw_os_error()).to_le_bytes())
}

fn send(server: &mut Child, command: &Command) -> Result<()> {
    Ok(server.stdin.as_mut().context("no input")?.write_all((serde_json::to_string(command)? + "\n").as_bytes())?)
}

pub fn call(server: &mut Child, command: &Command) -> Result<Value> {
    send(server, command)?;
    let mut answer = String::new();
    BufReader::new(server.stdout.as_mut().context("no output")?).read_line(&mut answer)?;
    let answer: Result<Value, String> = serde_json::from_str(&answer).context("the process has ended")?;
    answer.map_err(|error| anyhow!(error))
}

impl Servers {
    pub fn spawn(&mut self) -> Result<()> {
        let mut command = process::Command::new("setpriv");
        command.args(["--reuid=65532", "--regid=65532", "--clear-groups", "--bounding-set=-all", "--no-new-privs"]);
        // That user may be unable to reach the program by its path.
        command.arg(format!("/proc/self/fd/{}", self.program.as_raw_fd())).current_dir("/");
        self.children.push(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        Ok(())
    }

    fn current(&mut self) -> Result<&mut Child> {
        self.children.last_mut().context("no server")
    }

    pub fn call(&mut self, command: &Command) -> Result<Value> {
        call(self.current()?, command)
    }

    /// Returns once its descriptors are closed, which may be before its last thread has ended.
    pub fn kill(&mut self) -> Result<()> {
        let server = self.current()?;
        server.kill()?;
        server.stdin = None;
        io::copy(&mut server.stdout.take().context("it is dead")?, &mut io::sink())?;
        Ok(())
    }

    /// It waits for no answer. Returns the process's id.
    pub fn send(&mut self, command: &Command) -> Result<u32> {
        let server = self.current()?;
        send(server, command).map(|()| server.id())
    }
}
