//! The supervisor's connection to the CSI plugin. It has a thread of its own, so that an absent or slow plugin never
//! delays a restart of the engine.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use forebay_handover::device::MountOptions;
use forebay_handover::{Channel, Descriptors, Reply, Request};

use super::event::Event;
use super::keeper::Keeper;
use crate::mount_point::Mounted;

/// How often it looks for a plugin that has gone, or asks again.
const POLL_PERIOD: Duration = Duration::from_millis(100);

enum Command {
    Take(MountOptions),
    SetServing(bool),
    Discard,
    Leave,
}

pub struct Plugin(Sender<Command>);

impl Plugin {
    pub fn connect(dir: &Path, events: Sender<Event>) -> Result<Self> {
        ensure!(dir.is_dir(), "--plugin-dir: {} is not a directory; mount the plugin's volume there", dir.display());
        let (sender, commands) = mpsc::channel();
        let link = Link { dir: dir.into(), events, desired: Desired::default(), connection: None, problem: None };
        std::thread::Builder::new().name("plugin".into()).spawn(move || link.run(&commands))?;
        Ok(Self(sender))
    }

    fn send(&self, command: Command) {
        // The thread ends only with the process.
        let _ = self.0.send(command);
    }
}

impl Keeper for Plugin {
    fn take(&mut self, options: MountOptions) -> Result<()> {
        self.send(Command::Take(options));
        Ok(())
    }

    fn set_serving(&mut self, is_serving: bool) {
        self.send(Command::SetServing(is_serving));
    }

    fn discard(&mut self) {
        self.send(Command::Discard);
    }

    fn leave(&mut self) {
        self.send(Command::Leave);
    }

    /// Longer than the engine's own waits at a hand-over, during which it still serves, and shorter than the pod's 30 s.
    fn grace(&self) -> Duration {
        Duration::from_secs(28)
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn mounted(&self) -> Option<Mounted> {
        None
    }
}

/// What the plugin should know. Each new connection is told all of it.
#[derive(Default)]
struct Desired {
    session: Option<Arc<Descriptors>>,
    /// The options of a session that has been asked for.
    wanted: Option<MountOptions>,
    is_serving: bool,
    is_leaving: bool,
}

/// What the plugin has been told on one connection.
struct Connection {
    channel: Channel,
    has_lease: bool,
    is_serving: bool,
    is_leaving: bool,
}

impl Connection {
    /// It has no timeout, since giving up would end the lease.
    fn call(&self, request: &Request, descriptors: &[BorrowedFd<'_>]) -> Result<(Reply, Vec<OwnedFd>)> {
        self.channel.send(request, descriptors)?;
        Ok(self.channel.receive()?)
    }
}

struct Link {
    dir: PathBuf,
    events: Sender<Event>,
    desired: Desired,
    connection: Option<Connection>,
    /// The last one that was logged.
    problem: Option<String>,
}

/// The outcome of one request.
enum Step {
    Made,
    Wait(String),
    NoneLeft,
}

impl Link {
    fn run(mut self, commands: &Receiver<Command>) {
        let mut pause = Duration::ZERO;
        loop {
            match commands.recv_timeout(pause) {
                Ok(Command::Take(options)) => self.desired.wanted = Some(options),
                Ok(Command::SetServing(is_serving)) => self.desired.is_serving = is_serving,
                Ok(Command::Discard) => self.desired.session = None,
                Ok(Command::Leave) => self.desired.is_leaving = true,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            pause = POLL_PERIOD;
            match self.step() {
                Ok(Step::Made) => pause = Duration::ZERO,
                Ok(Step::NoneLeft) => self.problem = None,
                Ok(Step::Wait(cause)) => self.log(format!("waiting: {cause}")),
                Err(error) => self.log(format!("waiting for the CSI plugin: {error:#}")),
            }
        }
    }

    fn log(&mut self, problem: String) {
        if self.problem.as_ref() != Some(&problem) {
            tracing::info!("{problem}");
            self.problem = Some(problem);
        }
    }

    /// Any error drops the connection.
    fn step(&mut self) -> Result<Step> {
        let mut connection = match self.connection.take().filter(|connection| !connection.channel.is_closed()) {
            Some(connection) => connection,
            None => {
                let channel = Channel::connect(&self.dir, None)?;
                Connection { channel, has_lease: false, is_serving: false, is_leaving: false }
            }
        };
        let step = self.make_next_request(&mut connection)?;
        self.connection = Some(connection);
        Ok(step)
    }

    fn make_next_request(&mut self, connection: &mut Connection) -> Result<Step> {
        let Desired { session, wanted, is_serving, is_leaving } = &mut self.desired;
        let request = match (&session, connection.has_lease, *wanted) {
            (None, true, _) => Request::Discard,
            (None, false, Some(options)) => Request::Take(options),
            (Some(_), false, _) => Request::Return,
            (Some(_), true, _) if *is_serving && !connection.is_serving => Request::Serving,
            (Some(_), true, _) if !*is_serving && connection.is_serving => Request::Paused,
            (Some(_), true, _) if *is_leaving && !connection.is_leaving => Request::Leave,
            _ => return Ok(Step::NoneLeft),
        };
        let (reply, received) = match session.as_ref().filter(|_| request == Request::Return) {
            Some(session) => connection.call(&request, &session.to_send())?,
            None => connection.call(&request, &[])?,
        };
        let emit = |event| drop(self.events.send(event));
        match (request, reply) {
            (_, Reply::Wait(cause)) => return Ok(Step::Wait(cause)),
            (Request::Take(_), Reply::Done) => {
                let granted = Arc::new(Descriptors::from_received(received).context("it sent no descriptors")?);
                (*session, *wanted) = (Some(granted.clone()), None);
                connection.has_lease = true;
                emit(Event::Granted(granted));
            }
            (Request::Take(_), Reply::Refused(cause)) => {
                *wanted = None;
                emit(Event::Refused(cause));
            }
            (Request::Return, Reply::Done) => {
                tracing::info!("the CSI plugin holds the mount again");
                connection.has_lease = true;
            }
            (Request::Return, Reply::Stale) => session.take().into_iter().map(Event::Stale).for_each(emit),
            (Request::Discard, Reply::Done) => {
                (connection.has_lease, connection.is_serving, connection.is_leaving) = (false, false, false);
            }
            (Request::Serving | Request::Paused, Reply::Done) => connection.is_serving = *is_serving,
            (Request::Leave, Reply::Done) => {
                connection.is_leaving = true;
                emit(Event::MayStop);
            }
            (request, reply) => bail!("it answered {request:?} with {reply:?}"),
        }
        Ok(Step::Made)
    }
}
