//! Passes the right to serve a session from one pod to the next.

use std::{
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, atomic::Ordering},
    time::{Duration, Instant},
};

use forebay_handover::{
    Channel, Descriptors, Reply,
    device::{self, FS_TYPE, MountOptions},
};
use tracing::{info, warn};

use super::{Held, Session, State};
use crate::{
    handover::{kernel, lock, outage::Outage},
    mount::MountError,
};

/// How long a successor's request waits for its predecessor to end. The successor then asks again.
const LEASE_WAIT: Duration = Duration::from_secs(1);
/// Each mount makes the plugin and the kubelet read the whole mount table.
const MIN_MOUNT_INTERVAL: Duration = Duration::from_millis(200);
/// How long a pod that is told to end may be kept for readers that are ending too. It is less than the pod waits.
const MAX_STAY: Duration = Duration::from_secs(20);
const NO_LEASE: &str = "this connection does not serve the mount";
const LEASE_TAKEN: &str = "another FUSE pod still serves the Dataset on this node";

pub(super) struct Lease {
    pub channel: Arc<Channel>,
    pub dir: PathBuf,
    /// When the pod first asked to leave.
    asked_at: Option<Instant>,
    may_leave: bool,
    /// It has been told that it may.
    pub is_leaving: bool,
}

/// A connection, and the directory of the socket that it came from.
#[derive(Clone, Copy)]
pub(in crate::handover) struct Caller<'a> {
    pub channel: &'a Arc<Channel>,
    pub dir: &'a Path,
}

pub(in crate::handover) enum Taken {
    Granted(Arc<Descriptors>),
    Wait(&'static str),
    /// The mount with this id is in the way, and the plugin does not hold it.
    Occupied(u64),
}

impl Lease {
    pub fn is_kept(&self) -> bool {
        !self.may_leave && self.asked_at.is_some_and(|asked_at| asked_at.elapsed() < MAX_STAY)
    }
}

impl State {
    fn lease_of(&mut self, channel: &Arc<Channel>) -> Option<&mut Lease> {
        self.lease.as_mut().filter(|lease| Arc::ptr_eq(&lease.channel, channel))
    }
}

impl Session {
    /// Gives the caller the session, or a new one if there is none that it can continue.
    pub(in crate::handover) fn take(&self, caller: Caller<'_>, options: MountOptions) -> Result<Taken, MountError> {
        let is_taken = |state: &mut State| state.lease.is_some() && state.lease_of(caller.channel).is_none();
        let waited = self.lease_changed.wait_timeout_while(lock(&self.state), LEASE_WAIT, is_taken);
        let (mut state, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        if waited.timed_out() {
            return Ok(Taken::Wait(LEASE_TAKEN));
        }
        let mut mount = kernel::mount_at(&self.fuse.path)?;
        if let Some(held) = &state.held {
            let lacks_writing = options.is_writable && mount.as_ref().is_some_and(|mount| mount.fs_read_only);
            if self.is_intact(held) && !lacks_writing && !kernel::is_state_too_large(&held.descriptors) {
                let descriptors = held.descriptors.clone();
                info!(path = %self.fuse.path.display(), "handed the mount to a FUSE pod");
                self.grant(&mut state, caller);
                return Ok(Taken::Granted(descriptors));
            }
            state.lease = None;
            self.end(&mut state);
            mount = kernel::mount_at(&self.fuse.path)?;
        }
        if let Some(mount) = mount {
            state.outage.pause(Instant::now());
            return Ok(Taken::Occupied(mount.id));
        }
        if state.mounted_at.is_some_and(|mounted_at| mounted_at.elapsed() < MIN_MOUNT_INTERVAL) {
            return Ok(Taken::Wait("the last mount has only just ended"));
        }
        let descriptors = Arc::new(kernel::mount(&self.source(None), options)?);
        let number = device::number_at(&self.fuse.path).map_err(|_| MountError::Replaced)?;
        info!(path = %self.fuse.path.display(), "mounted for a FUSE pod");
        state.held = Some(Held::new(descriptors.clone(), number, !options.is_writable));
        state.mounted_at = Some(Instant::now());
        state.outage = Outage::beginning(Instant::now());
        self.grant(&mut state, caller);
        Ok(Taken::Granted(descriptors))
    }

    /// Takes the descriptors from a pod that has outlived the previous plugin, or its own connection.
    pub(in crate::handover) fn take_back(&self, caller: Caller<'_>, descriptors: Descriptors) -> Reply {
        let mut state = lock(&self.state);
        match &state.held {
            Some(held) if !kernel::have_same_state(&held.descriptors, &descriptors) => return Reply::Stale,
            // The previous connection of the same pod may not have been seen to close yet.
            Some(_) if state.lease.as_ref().is_some_and(|lease| lease.dir == caller.dir) => {
                return Reply::Wait(LEASE_TAKEN.into());
            }
            Some(_) if state.lease.is_some() => return Reply::Stale,
            Some(_) => {}
            None => {
                let mount = match kernel::mount_at(&self.fuse.path) {
                    Ok(mount) => mount.filter(|mount| mount.fs_type == FS_TYPE),
                    Err(error) => return Reply::Wait(error.to_string()),
                };
                let found = mount.and_then(|mount| Some((mount, device::number_at(&self.fuse.path).ok()?)));
                let found = found.filter(|(_, number)| kernel::serves(descriptors.device.as_fd(), *number));
                let Some((mount, number)) = found else { return Reply::Stale };
                info!(path = %self.fuse.path.display(), "got the mount back from its FUSE pod");
                state.held = Some(Held::new(Arc::new(descriptors), number, mount.fs_read_only));
                state.outage = Outage::beginning(Instant::now());
            }
        }
        self.grant(&mut state, caller);
        Reply::Done
    }

    fn grant(&self, state: &mut State, caller: Caller<'_>) {
        let (channel, dir) = (caller.channel.clone(), caller.dir.into());
        state.lease = Some(Lease { channel, dir, asked_at: None, may_leave: false, is_leaving: false });
        self.context.changed.send_replace(());
    }

    pub(in crate::handover) fn set_serving(&self, channel: &Arc<Channel>, is_serving: bool) -> Reply {
        self.with_lease(channel, |state| {
            if is_serving {
                state.outage.serve(Instant::now())
            } else {
                state.outage.pause(Instant::now())
            }
            Reply::Done
        })
    }

    pub(in crate::handover) fn leave(&self, channel: &Arc<Channel>) -> Reply {
        let mut state = lock(&self.state);
        if let Some(lease) = state.lease_of(channel).filter(|lease| lease.asked_at.is_none()) {
            lease.asked_at = Some(Instant::now());
            self.context.changed.send_replace(());
        }
        let is_kept = |state: &mut State| state.lease_of(channel).is_some_and(|lease| lease.is_kept());
        let waited = self.lease_changed.wait_timeout_while(state, LEASE_WAIT, is_kept);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        match state.lease_of(channel) {
            None => Reply::Refused(NO_LEASE.into()),
            Some(lease) if lease.is_kept() => Reply::Wait("the Dataset's readers are ending too".into()),
            Some(_) if self.context.is_closing.load(Ordering::SeqCst) => {
                Reply::Wait("the CSI plugin is restarting".into())
            }
            Some(lease) => {
                lease.is_leaving = true;
                Reply::Done
            }
        }
    }

    pub fn allow_leaving(&self) {
        lock(&self.state).lease.iter_mut().for_each(|lease| lease.may_leave = lease.asked_at.is_some());
        self.lease_changed.notify_all();
    }

    pub(in crate::handover) fn discard(&self, channel: &Arc<Channel>) -> Reply {
        self.with_lease(channel, |state| {
            warn!(path = %self.fuse.path.display(), "the FUSE pod cannot continue the mount, and gets a new one");
            state.lease = None;
            self.end(state);
            Reply::Done
        })
    }

    /// The connection has closed.
    pub(in crate::handover) fn release(&self, channel: &Arc<Channel>) {
        self.with_lease(channel, |state| {
            let was_planned = state.lease.take().is_some_and(|lease| lease.is_leaving);
            state.outage.release(Instant::now(), was_planned);
            Reply::Done
        });
    }

    fn with_lease(&self, channel: &Arc<Channel>, change: impl FnOnce(&mut State) -> Reply) -> Reply {
        let mut state = lock(&self.state);
        if state.lease_of(channel).is_none() {
            return Reply::Refused(NO_LEASE.into());
        }
        let reply = change(&mut state);
        self.lease_changed.notify_all();
        self.context.changed.send_replace(());
        reply
    }
}
