//! Answers the requests of one connection.

use std::{
    io::{self, ErrorKind},
    os::fd::{AsFd, OwnedFd},
    path::Path,
    sync::Arc,
    time::Duration,
};

use forebay_handover::{Channel, Descriptors, Reply, Request, device::MountOptions};
use rustix::io::Errno;
use tokio::{runtime::Handle, time::timeout};

use super::{
    Endpoint, Session,
    backing::Caches,
    kernel,
    session::{Caller, Taken},
};
use crate::mount::MountError;

/// A dead mount fails at once, so one that takes longer than this is not dead.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// Less than the timeout of the pod's readiness probe.
const READINESS_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Connection<'a> {
    endpoint: &'a Endpoint,
    session: &'a Session,
    channel: &'a Arc<Channel>,
    caches: Caches<'a>,
    runtime: Handle,
}

impl<'a> Connection<'a> {
    pub fn new(endpoint: &'a Endpoint, session: &'a Session, channel: &'a Arc<Channel>, runtime: Handle) -> Self {
        Self { endpoint, session, channel, caches: Caches::new(&endpoint.caches), runtime }
    }

    /// Returns once the pod has gone, or has stopped reading its replies.
    pub fn serve(mut self) {
        loop {
            let sent = match self.channel.receive() {
                Ok((request, descriptors)) => self.answer(request, descriptors),
                Err(error) if error.kind() == ErrorKind::InvalidData => self.reply(Reply::Refused(error.to_string())),
                Err(error) => Err(error),
            };
            if sent.is_err() {
                return;
            }
        }
    }

    fn answer(&mut self, request: Request, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let reply = match request {
            Request::Take(options) => match self.take(options) {
                Ok(granted) => return self.channel.send(&Reply::Done, &granted.to_send()),
                Err(reply) => reply,
            },
            Request::Return => self.take_back(descriptors),
            Request::Serving => self.session.set_serving(self.channel, true),
            Request::Paused => self.session.set_serving(self.channel, false),
            Request::Leave => self.session.leave(self.channel),
            Request::Discard => self.session.discard(self.channel),
            Request::Probe => self.probe(),
            Request::OpenBacking { path, device, inode } => {
                self.open_backing(&path, device, inode).map_or_else(errno_reply, Reply::Backing)
            }
            Request::CloseBacking(id) => {
                self.session.close_backing(&self.endpoint.dir, id).map_or_else(errno_reply, |()| Reply::Done)
            }
        };
        self.reply(reply)
    }

    fn reply(&self, reply: Reply) -> io::Result<()> {
        let sent = self.channel.send(&reply, &[]);
        // Nobody else knows this id.
        if let (Err(_), Reply::Backing(id)) = (&sent, reply) {
            let _ = self.session.close_backing(&self.endpoint.dir, id);
        }
        sent
    }

    fn caller(&self) -> Caller<'_> {
        Caller { channel: self.channel, dir: &self.endpoint.dir }
    }

    fn take(&self, options: MountOptions) -> Result<Arc<Descriptors>, Reply> {
        let options = MountOptions { is_writable: options.is_writable && !self.endpoint.read_only, ..options };
        loop {
            let reply = match self.session.take(self.caller(), options) {
                Ok(Taken::Granted(descriptors)) => return Ok(descriptors),
                Ok(Taken::Wait(cause)) => Reply::Wait(cause.into()),
                Ok(Taken::Occupied(mount_id)) => match self.detach_if_dead(mount_id) {
                    Ok(true) => continue,
                    Ok(false) => Reply::Wait("an earlier FUSE pod still holds the mount".into()),
                    Err(error) => Reply::Refused(error.to_string()),
                },
                Err(error) => Reply::Refused(error.to_string()),
            };
            return Err(reply);
        }
    }

    /// A mount that does not answer may be paused, with a pod that has not reconnected yet.
    fn detach_if_dead(&self, mount_id: u64) -> Result<bool, MountError> {
        let (mounter, source) = (self.session.mounter(), self.session.source(Some(mount_id)));
        let detached = self.runtime.block_on(async {
            match timeout(PROBE_TIMEOUT, mounter.probe(&source)).await {
                Ok(Err(MountError::Dead)) => mounter.detach_if_dead(&source).await.map(|()| true),
                _ => Ok(false),
            }
        });
        detached.or_else(|error| if error == MountError::Replaced { Ok(false) } else { Err(error) })
    }

    fn probe(&self) -> Reply {
        let source = self.session.source(None);
        match self.runtime.block_on(async { timeout(READINESS_TIMEOUT, self.session.mounter().probe(&source)).await }) {
            Ok(Ok(())) => Reply::Done,
            Ok(Err(error)) => Reply::Wait(error.to_string()),
            Err(_) => Reply::Wait("the mount does not answer".into()),
        }
    }

    fn take_back(&self, descriptors: Vec<OwnedFd>) -> Reply {
        // Checked and closed without the session's lock, since closing another kind of file can block.
        match Descriptors::from_received(descriptors).filter(kernel::are_of_right_kinds) {
            Some(descriptors) => self.session.take_back(self.caller(), descriptors),
            None => Reply::Refused("the descriptors must be /dev/fuse and a memfd".into()),
        }
    }

    fn open_backing(&mut self, path: &Path, device: u64, inode: u64) -> Result<i32, Errno> {
        let file = self.caches.open(path, device, inode)?;
        self.session.open_backing(&self.endpoint.dir, file.as_fd())
    }
}

fn errno_reply(errno: Errno) -> Reply {
    Reply::Errno(errno.raw_os_error())
}
