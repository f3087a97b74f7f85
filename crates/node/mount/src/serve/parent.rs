//! What the engine and its supervisor tell each other, over the engine's standard input.

use std::os::fd::AsFd;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use forebay_handover::device::MountOptions;
use forebay_handover::{Channel, Descriptors};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use crate::mount_point::Mounted;

static SUPERVISOR: OnceLock<Channel> = OnceLock::new();

/// From the engine.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// Its settings are valid. It waits for a [`Start`].
    Wants(MountOptions),
    Serving,
    /// It ends, and its successor needs a new mount.
    Unresumable(String),
    /// It ends.
    Failed(String),
}

/// From the supervisor, with the [`Descriptors`].
#[derive(Serialize, Deserialize)]
pub struct Start {
    /// `None` if the plugin has mounted it, outside the pod.
    pub mounted: Option<Mounted>,
}

/// Ties the engine's life to the supervisor's. Call it on the main thread.
pub fn connect() -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let socket = std::io::stdin().as_fd().try_clone_to_owned()?;
    SUPERVISOR.get_or_init(|| socket.into());
    Ok(())
}

pub fn tell(notice: &Notice) -> Result<()> {
    supervisor()?.send(notice, &[]).context("cannot reach the supervisor; run `forebay-fs serve`")
}

/// Blocks for as long as another pod serves the mount.
pub fn await_session(options: MountOptions) -> Result<(Start, Descriptors)> {
    tell(&Notice::Wants(options))?;
    let (start, descriptors) = supervisor()?.receive().context("the supervisor sent no mount")?;
    Ok((start, Descriptors::from_received(descriptors).context("the supervisor sent no descriptors")?))
}

/// Gives the supervisor the cause for its termination message. It does nothing in any other process than the engine.
pub fn report_failure(message: &str) {
    let _ = tell(&Notice::Failed(message.into()));
}

fn supervisor() -> Result<&'static Channel> {
    SUPERVISOR.get().context("this process has no supervisor")
}
