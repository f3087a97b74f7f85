//! The engine's process, as its supervisor sees it.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use forebay_fs_api::program::PROGRAM;
use forebay_handover::{Channel, Descriptors};
use rustix::process::{Pid, Signal, kill_process};

use super::event::Event;
use super::parent::Start;

/// A process closes its descriptors just before it can be reaped.
const EXIT_WAIT: Duration = Duration::from_millis(50);

pub struct EngineProcess {
    child: Child,
    channel: Arc<Channel>,
}

impl EngineProcess {
    /// Runs this program again, with `engine` for `serve`. Call it on the main thread, which the child dies with.
    pub fn start(events: Sender<Event>) -> Result<Self> {
        let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
        *arguments.iter_mut().find(|word| *word == "serve").context("the command is not `serve`")? = "engine".into();
        let (channel, theirs) = Channel::pair()?;
        let mut command = Command::new(std::env::current_exe()?);
        // In a group of its own, so that a terminal's Ctrl-C reaches it only through the supervisor.
        command.arg0(PROGRAM).args(arguments).stdin(OwnedFd::from(theirs)).process_group(0);
        let engine = Self { child: command.spawn().context("cannot start the engine")?, channel: Arc::new(channel) };

        let channel = engine.channel.clone();
        std::thread::Builder::new().name("engine".into()).spawn(move || {
            while let Ok((notice, _)) = channel.receive() {
                let _ = events.send(Event::Engine(notice));
            }
            // Not when it is reaped: one of its threads may wait in the kernel until its successor serves.
            let _ = events.send(Event::EngineEnded);
        })?;
        Ok(engine)
    }

    /// If this fails the engine has ended, which is an event of its own.
    pub fn give(&self, start: &Start, descriptors: &Descriptors) {
        if self.channel.send(start, &descriptors.to_send()).is_err() {
            self.signal(Signal::KILL);
        }
    }

    pub fn signal(&self, signal: Signal) {
        // It is not reaped before `reap`, so the id is still its own.
        let _ = kill_process(Pid::from_child(&self.child), signal);
    }

    /// Call it after [`Event::EngineEnded`]. If the process lingers, a thread reaps it later.
    pub fn reap(mut self) -> Option<ExitStatus> {
        let began = Instant::now();
        while began.elapsed() < EXIT_WAIT {
            match self.child.try_wait() {
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                ended => return ended.ok().flatten(),
            }
        }
        self.signal(Signal::KILL);
        drop(std::thread::Builder::new().name("reaper".into()).spawn(move || self.child.wait()));
        None
    }
}
