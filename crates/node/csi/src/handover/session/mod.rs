//! One Dataset's FUSE session on this node: its descriptors, and which pod may serve it.

mod lease;

use std::{
    collections::HashSet,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    sync::{Arc, Condvar, Mutex},
    time::Instant,
};

use forebay_handover::{Descriptors, device};
use rustix::io::Errno;
use tracing::{info, warn};

use self::lease::Lease;
pub(super) use self::lease::{Caller, Taken};
use super::{Context, lock, outage::Outage};
use crate::{
    mount::{Mounter, Source},
    volume::Fuse,
};

/// Each one keeps a file open in the kernel.
const MAX_BACKING_FILES: usize = 1 << 16;

pub struct Session {
    pub fuse: Fuse,
    context: Arc<Context>,
    /// Never held across a call that waits for a pod or for its file system.
    state: Mutex<State>,
    lease_changed: Condvar,
}

struct State {
    held: Option<Held>,
    /// Only while `held` is set.
    lease: Option<Lease>,
    outage: Outage,
    mounted_at: Option<Instant>,
}

struct Held {
    descriptors: Arc<Descriptors>,
    /// The major and minor number of the mount.
    number: (u32, u32),
    is_read_only: bool,
    /// Those registered since the plugin started.
    backing_ids: HashSet<i32>,
}

/// What, if anything, the plugin has to do about a session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    /// It is served, or there is nothing to serve.
    Settled,
    /// A pod is starting its engine, or may still return the descriptors.
    Starting,
    /// Its pod has been told to end, and waits for [`Session::allow_leaving`].
    Leaving,
    /// Only the plugin holds it.
    Vacant,
    /// No engine has served it within the timeout.
    Overdue,
    /// The same, but the plugin does not hold it, so a pod that has not reconnected may be serving.
    Unreturned,
    /// It has been unmounted or aborted.
    Broken,
}

impl Session {
    pub(super) fn new(fuse: Fuse, context: Arc<Context>) -> Self {
        let state = State { held: None, lease: None, outage: Outage::beginning(Instant::now()), mounted_at: None };
        Self { fuse, context, state: Mutex::new(state), lease_changed: Condvar::new() }
    }

    pub(super) fn mounter(&self) -> &dyn Mounter {
        &*self.context.mounter
    }

    pub fn source(&self, mount_id: Option<u64>) -> Source {
        Source::whole(self.fuse.root(), &self.fuse.path, mount_id)
    }

    pub fn is_held(&self) -> bool {
        lock(&self.state).held.is_some()
    }

    pub(super) fn is_paused(&self) -> bool {
        let state = lock(&self.state);
        state.held.is_some() && state.outage.since().is_some()
    }

    /// Whether the session would end with the plugin.
    pub fn needs_plugin(&self) -> bool {
        let state = lock(&self.state);
        state.held.is_some() && state.lease.as_ref().is_none_or(|lease| lease.is_leaving)
    }

    pub fn condition(&self) -> Condition {
        self.condition_of(&lock(&self.state))
    }

    fn condition_of(&self, state: &State) -> Condition {
        let is_overdue = state.outage.since().map(|since| since.elapsed() >= self.context.timeout);
        match (&state.held, is_overdue) {
            (Some(held), _) if !self.is_intact(held) => Condition::Broken,
            (_, None | Some(false)) if state.lease.as_ref().is_some_and(Lease::is_kept) => Condition::Leaving,
            (_, None) => Condition::Settled,
            (Some(_), Some(true)) => Condition::Overdue,
            (None, Some(true)) => Condition::Unreturned,
            (Some(_), Some(false)) if state.lease.is_none() => Condition::Vacant,
            (_, Some(false)) => Condition::Starting,
        }
    }

    fn is_intact(&self, held: &Held) -> bool {
        device::number_at(&self.fuse.path) == Ok(held.number) && device::is_connected(held.descriptors.device.as_fd())
    }

    /// Aborts and unmounts, unless the condition has changed meanwhile. Returns whether it did.
    pub fn end_if(&self, condition: Condition) -> bool {
        let mut state = lock(&self.state);
        if self.condition_of(&state) != condition {
            return false;
        }
        if condition == Condition::Unreturned {
            self.abort();
        }
        self.end(&mut state);
        // Its pod reconnects, and learns that its descriptors are stale.
        state.lease.take().inspect(|lease| lease.channel.shut_down());
        self.lease_changed.notify_all();
        true
    }

    /// Gives a mount that the plugin does not hold another timeout.
    pub fn extend_if_unreturned(&self) {
        let mut state = lock(&self.state);
        if state.held.is_none() {
            state.outage = Outage::beginning(Instant::now());
        }
    }

    /// Closes the plugin's descriptors, before it exits. A thread that waits for a hung mount would keep them open.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        match state.lease.take() {
            Some(lease) if !lease.is_leaving => lease.channel.shut_down(),
            _ => self.end(&mut state),
        }
        state.held = None;
    }

    fn end(&self, state: &mut State) {
        // What is at the path now may be another's.
        if state.held.take().is_some_and(|held| device::number_at(&self.fuse.path) == Ok(held.number)) {
            self.abort();
        }
        state.outage = Outage::default();
        self.context.changed.send_replace(());
    }

    fn abort(&self) {
        match device::abort(&self.fuse.path) {
            Ok(()) => info!(path = %self.fuse.path.display(), "unmounted"),
            Err(Errno::INVAL | Errno::NOENT) => {}
            Err(error) => warn!(path = %self.fuse.path.display(), %error, "cannot unmount"),
        }
    }

    /// Only on a read-only mount, where the kernel never opens the file for writing with the plugin's credentials.
    pub(super) fn open_backing(&self, dir: &Path, file: BorrowedFd<'_>) -> Result<i32, Errno> {
        let mut state = lock(&self.state);
        let held = state.held_for(dir)?;
        if !held.is_read_only {
            return Err(Errno::PERM);
        }
        if held.backing_ids.len() >= MAX_BACKING_FILES {
            return Err(Errno::MFILE);
        }
        let id = device::open_backing(held.descriptors.device.as_fd(), file)?;
        held.backing_ids.insert(id);
        Ok(id)
    }

    pub(super) fn close_backing(&self, dir: &Path, id: i32) -> Result<(), Errno> {
        let mut state = lock(&self.state);
        let held = state.held_for(dir)?;
        held.backing_ids.remove(&id);
        device::close_backing(held.descriptors.device.as_fd(), id)
    }
}

impl State {
    /// For the pod whose socket is in `dir`. Its supervisor may not have reconnected yet.
    fn held_for(&mut self, dir: &Path) -> Result<&mut Held, Errno> {
        let has_lease = self.lease.as_ref().is_some_and(|lease| lease.dir == dir);
        self.held.as_mut().filter(|_| has_lease).ok_or(Errno::NOTCONN)
    }
}

impl Held {
    fn new(descriptors: Arc<Descriptors>, number: (u32, u32), is_read_only: bool) -> Self {
        Self { descriptors, number, is_read_only, backing_ids: HashSet::new() }
    }
}
