//! Who makes the mount, and ends it.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use forebay_handover::Descriptors;
use forebay_handover::device::{self, DEVICE, MountOptions};

use super::event::Event;
use crate::mount_point::{self, Mounted};

/// No method waits for another process.
pub trait Keeper {
    /// Asks for a session, which comes as [`Event::Granted`].
    fn take(&mut self, options: MountOptions) -> Result<()>;

    fn set_serving(&mut self, is_serving: bool);

    /// Ends the session.
    fn discard(&mut self);

    /// Asks to stop the engine. The answer is [`Event::MayStop`].
    fn leave(&mut self);

    /// How long the engine then gets to end.
    fn grace(&self) -> Duration;

    /// Fails once the container should end.
    fn check(&self) -> Result<()>;

    /// The mount, if it is in this pod.
    fn mounted(&self) -> Option<Mounted>;
}

/// A mount that the supervisor makes by itself, with privilege. It ends when this is dropped.
pub struct OwnMount {
    dir: PathBuf,
    events: Sender<Event>,
    session: Option<(Mounted, Arc<Descriptors>)>,
}

impl OwnMount {
    pub fn new(dir: &Path, events: Sender<Event>) -> Result<Self> {
        Ok(Self { dir: std::path::absolute(dir)?, events, session: None })
    }
}

impl Keeper for OwnMount {
    fn take(&mut self, options: MountOptions) -> Result<()> {
        let dir = &self.dir;
        mount_point::take_over(dir)?;
        let device = device::open().with_context(|| format!("cannot open {DEVICE}"))?;
        let descriptors = Arc::new(Descriptors { device, state: device::new_state()? });
        device::mount(descriptors.device.as_fd(), dir, options)
            .with_context(|| format!("cannot mount at {}, which needs a privileged container", dir.display()))?;
        self.session = Some((Mounted::at(dir)?, descriptors.clone()));
        if let Err(error) = device::raise_read_ahead(dir) {
            tracing::warn!(%error, "the kernel keeps its small read-ahead, so large reads are slower");
        }
        let _ = self.events.send(Event::Granted(descriptors));
        Ok(())
    }

    fn set_serving(&mut self, _: bool) {}

    fn discard(&mut self) {
        // What is there now may be a successor's.
        if self.session.take().is_some_and(|(mounted, _)| mounted.ensure_in_place().is_ok())
            && let Err(error) = device::abort(&self.dir)
        {
            tracing::warn!(%error, "cannot unmount {}", self.dir.display());
        }
    }

    fn leave(&mut self) {
        let _ = self.events.send(Event::MayStop);
    }

    /// It waits 20 s for writers, and 5 s for stores.
    fn grace(&self) -> Duration {
        Duration::from_secs(28)
    }

    /// New readers would wait forever. The kubelet restarts the container, which mounts again.
    fn check(&self) -> Result<()> {
        let Some((mounted, descriptors)) = &self.session else { return Ok(()) };
        mounted.ensure_in_place()?;
        ensure!(device::is_connected(descriptors.device.as_fd()), "the mount's connection was aborted");
        Ok(())
    }

    fn mounted(&self) -> Option<Mounted> {
        self.session.as_ref().map(|(mounted, _)| mounted.clone())
    }
}

impl Drop for OwnMount {
    fn drop(&mut self) {
        self.discard();
    }
}
