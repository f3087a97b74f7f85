//! One Dataset's FUSE session on this node: its descriptors, and which pod may serve it.

use std::{
    collections::HashSet,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, PoisonError, atomic::Ordering},
    time::{Duration, Instant},
};

use forebay_handover::{
    Channel, Descriptors, Reply,
    device::{self, FS_TYPE, MountOptions},
};
use rustix::io::Errno;
use tracing::{info, warn};

use super::{Context, kernel, lock, outage::Outage};
use crate::{
    mount::{MountError, Mounter, Source},
    volume::Fuse,
};

/// How long a successor's request waits for its predecessor to end. The successor then asks again.
const LEASE_WAIT: Duration = Duration::from_secs(1);
/// Each mount makes the plugin and the kubelet read the whole mount table.
const MIN_MOUNT_INTERVAL: Duration = Duration::from_millis(200);
/// Each one keeps a file open in the kernel.
const MAX_BACKING_FILES: usize = 1 << 16;
const LEASE_TAKEN: &str = "another FUSE pod still serves the Dataset on this node";

pub struct Session {
    pub fuse: Fuse,
    context: Arc<Context>,
    /// Never held across a call that waits for a pod or for its file system.
    state: Mutex<State>,
    released: Condvar,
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

struct Lease {
    channel: Arc<Channel>,
    dir: PathBuf,
    is_leaving: bool,
}

/// A connection, and the directory of the socket that it came from.
#[derive(Clone, Copy)]
pub(super) struct Caller<'a> {
    pub channel: &'a Arc<Channel>,
    pub dir: &'a Path,
}

pub(super) enum Taken {
    Granted(Arc<Descriptors>),
    Wait(&'static str),
    /// The mount with this id is in the way, and the plugin does not hold it.
    Occupied(u64),
}

/// What, if anything, the plugin has to do about a session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    /// It is served, or there is nothing to serve.
    Settled,
    /// A pod is starting its engine, or may still return the descriptors.
    Starting,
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
        Self { fuse, context, state: Mutex::new(state), released: Condvar::new() }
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
        self.released.notify_all();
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

    /// Gives the caller the session, or a new one if there is none that it can continue.
    pub(super) fn take(&self, caller: Caller<'_>, options: MountOptions) -> Result<Taken, MountError> {
        let is_taken = |state: &mut State| state.lease.is_some() && state.lease_of(caller.channel).is_none();
        let waited = self.released.wait_timeout_while(lock(&self.state), LEASE_WAIT, is_taken);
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
    pub(super) fn take_back(&self, caller: Caller<'_>, descriptors: Descriptors) -> Reply {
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
        state.lease = Some(Lease { channel: caller.channel.clone(), dir: caller.dir.into(), is_leaving: false });
        self.context.changed.send_replace(());
    }

    pub(super) fn set_serving(&self, channel: &Arc<Channel>, is_serving: bool) -> Reply {
        self.with_lease(channel, |state| {
            if is_serving {
                state.outage.serve(Instant::now())
            } else {
                state.outage.pause(Instant::now())
            }
            Reply::Done
        })
    }

    pub(super) fn leave(&self, channel: &Arc<Channel>) -> Reply {
        self.with_lease(channel, |state| {
            if self.context.is_closing.load(Ordering::SeqCst) {
                return Reply::Wait("the CSI plugin is restarting".into());
            }
            state.lease.iter_mut().for_each(|lease| lease.is_leaving = true);
            Reply::Done
        })
    }

    pub(super) fn discard(&self, channel: &Arc<Channel>) -> Reply {
        self.with_lease(channel, |state| {
            warn!(path = %self.fuse.path.display(), "the FUSE pod cannot continue the mount, and gets a new one");
            state.lease = None;
            self.end(state);
            Reply::Done
        })
    }

    /// The connection has closed.
    pub(super) fn release(&self, channel: &Arc<Channel>) {
        self.with_lease(channel, |state| {
            let was_planned = state.lease.take().is_some_and(|lease| lease.is_leaving);
            state.outage.release(Instant::now(), was_planned);
            Reply::Done
        });
    }

    fn with_lease(&self, channel: &Arc<Channel>, change: impl FnOnce(&mut State) -> Reply) -> Reply {
        let mut state = lock(&self.state);
        if state.lease_of(channel).is_none() {
            return Reply::Refused("this connection does not serve the mount".into());
        }
        let reply = change(&mut state);
        self.released.notify_all();
        self.context.changed.send_replace(());
        reply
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
    fn lease_of(&self, channel: &Arc<Channel>) -> Option<&Lease> {
        self.lease.as_ref().filter(|lease| Arc::ptr_eq(&lease.channel, channel))
    }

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
