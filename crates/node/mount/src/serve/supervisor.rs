//! The container's first process. It never sends the mount a request, and does little else that could crash it.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use forebay_handover::{Descriptors, LINGER, device};
use rustix::process::Signal;

use super::Options;
use super::child::EngineProcess;
use super::event::Event;
use super::keeper::{Keeper, OwnMount};
use super::parent::{Notice, Start};
use super::plugin::Plugin;
use super::restarts::{MAX_RESTARTS, Restarts, WINDOW};
use crate::process::Signals;

const WATCH_PERIOD: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
enum Phase {
    Running,
    /// It has been told to end, and serves on until the session is safe, or until then.
    Leaving(Instant),
    /// The engine has been told to end, and is killed then.
    Stopping(Instant),
}

/// What is known of one run of the engine.
#[derive(Default)]
struct Run {
    /// It has asked for the session, and not got it yet.
    is_waiting: bool,
    has_served: bool,
    needs_new_mount: bool,
    failure: Option<String>,
}

struct Supervisor {
    keeper: Box<dyn Keeper>,
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// For the log.
    place: String,
    timeout: Duration,
    phase: Phase,
    session: Option<Arc<Descriptors>>,
    /// Since when the session's readers have been waiting.
    paused_at: Option<Instant>,
    has_served: bool,
}

/// Returns once it has been told to end. An error ends the container, and leaves the session with the plugin.
pub fn supervise(options: &Options) -> Result<()> {
    let (sender, events) = mpsc::channel();
    forward_signals(sender.clone())?;
    let (keeper, place): (Box<dyn Keeper>, _) = match (&options.plugin_dir, &options.mount_point) {
        (Some(dir), _) => (Box::new(Plugin::connect(dir, sender.clone())?), "the CSI plugin's mount point".into()),
        (None, Some(dir)) => (Box::new(OwnMount::new(dir, sender.clone())?), dir.display().to_string()),
        (None, None) => bail!("pass --plugin-dir or --mount-point"),
    };
    let timeout = Duration::from_secs(options.handover_timeout);
    let phase = Phase::Running;
    Supervisor { keeper, sender, events, place, timeout, phase, session: None, paused_at: None, has_served: false }
        .run()
}

fn forward_signals(events: Sender<Event>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = runtime.block_on(async { Signals::listen() })?;
    let forward = async move {
        loop {
            signals.next().await;
            let _ = events.send(Event::Signal);
        }
    };
    Ok(std::thread::Builder::new()
        .name("signals".into())
        .spawn(move || -> () { runtime.block_on(forward) })
        .map(drop)?)
}

impl Supervisor {
    fn run(mut self) -> Result<()> {
        let mut restarts = Restarts::default();
        loop {
            let engine = EngineProcess::start(self.sender.clone())?;
            let run = self.watch(&engine).inspect_err(|_| engine.signal(Signal::KILL))?;
            self.keeper.set_serving(false);
            let status = engine.reap();
            if matches!(self.phase, Phase::Stopping(_)) {
                return run.failure.map_or(Ok(()), |failure| Err(anyhow::Error::msg(failure)));
            }
            self.keeper.check()?;
            let ending = status.map_or_else(|| "was killed".into(), |status| format!("ended with {status}"));
            let cause = run.failure.unwrap_or_else(|| format!("the engine {ending}"));

            let is_over = self.session.as_ref().is_some_and(|session| !device::is_connected(session.device.as_fd()));
            if run.needs_new_mount || is_over {
                tracing::warn!("{cause}; mounting again, so files that are open will fail");
                self.keeper.discard();
                (self.session, self.paused_at) = (None, None);
            } else {
                ensure!(self.has_served, "{cause}");
                tracing::warn!("{cause}; starting it again");
                self.paused_at = self.paused_at.or(self.session.as_ref().map(|_| Instant::now()));
            }
            if self.session.is_none() && matches!(self.phase, Phase::Leaving(_)) {
                return Ok(());
            }
            let delay = restarts.after_exit(Instant::now(), run.has_served).with_context(|| {
                format!("{cause} (the engine has been restarted {MAX_RESTARTS} times in {} s)", WINDOW.as_secs())
            })?;
            std::thread::sleep(delay);
        }
    }

    /// Returns once the engine has ended.
    fn watch(&mut self, engine: &EngineProcess) -> Result<Run> {
        let mut run = Run::default();
        loop {
            match self.events.recv_timeout(WATCH_PERIOD) {
                Ok(Event::EngineEnded) => return Ok(run),
                Ok(Event::Engine(notice)) => self.on_notice(notice, &mut run)?,
                Ok(Event::Granted(session)) => (self.session, self.paused_at) = (Some(session), Some(Instant::now())),
                Ok(Event::Refused(cause)) => bail!("the CSI plugin cannot mount: {cause}"),
                Ok(Event::Stale(stale)) if self.session.as_ref().is_some_and(|held| Arc::ptr_eq(held, &stale)) => {
                    run.needs_new_mount = true;
                    run.failure = Some("the CSI plugin has ended the mount".into());
                    engine.signal(Signal::KILL);
                }
                Ok(Event::Signal) if matches!(self.phase, Phase::Running) && self.session.is_some() => {
                    self.phase = Phase::Leaving(Instant::now() + LINGER);
                    self.keeper.leave();
                }
                Ok(Event::Signal) => self.stop(engine),
                Ok(Event::MayStop) if matches!(self.phase, Phase::Leaving(_)) => self.stop(engine),
                Ok(Event::Stale(_) | Event::MayStop) | Err(_) => {}
            }
            if let Some(session) = self.session.as_ref().filter(|_| run.is_waiting) {
                engine.give(&Start { mounted: self.keeper.mounted() }, session);
                run.is_waiting = false;
            }
            self.check_time(engine)?;
        }
    }

    fn on_notice(&mut self, notice: Notice, run: &mut Run) -> Result<()> {
        match notice {
            Notice::Wants(options) => {
                run.is_waiting = true;
                if self.session.is_none() {
                    self.keeper.take(options)?;
                }
            }
            Notice::Serving => {
                self.keeper.set_serving(true);
                (run.has_served, self.has_served, self.paused_at) = (true, true, None);
                tracing::info!("mounted at {}", self.place);
            }
            Notice::Unresumable(cause) => (run.needs_new_mount, run.failure) = (true, Some(cause)),
            Notice::Failed(cause) => drop(run.failure.get_or_insert(cause)),
        }
        Ok(())
    }

    fn check_time(&mut self, engine: &EngineProcess) -> Result<()> {
        match self.phase {
            Phase::Stopping(deadline) if Instant::now() >= deadline => engine.signal(Signal::KILL),
            Phase::Stopping(_) => {}
            Phase::Leaving(deadline) if Instant::now() >= deadline => {
                tracing::warn!("the CSI plugin has not taken over the mount, so it ends with this pod");
                self.stop(engine);
            }
            Phase::Running | Phase::Leaving(_) => {
                self.keeper.check()?;
                let is_overdue = self.paused_at.is_some_and(|paused_at| paused_at.elapsed() >= self.timeout);
                ensure!(!is_overdue, "the engine has not started within {} s", self.timeout.as_secs());
            }
        }
        Ok(())
    }

    /// A second call cuts the engine's wait for writers short.
    fn stop(&mut self, engine: &EngineProcess) {
        if !matches!(self.phase, Phase::Stopping(_)) {
            tracing::info!("stopping");
            self.phase = Phase::Stopping(Instant::now() + self.keeper.grace());
        }
        engine.signal(Signal::TERM);
    }
}
