//! The threads that serve one mount.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_handover::device::MountOptions;
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;

use super::dispatch::Server;
use super::init::max_write;
use super::{mount, replay};
use crate::cache::Buffer;
use crate::error::{Error, Result};
use crate::state::{Span, Word};

const PAGE: usize = 4096;

/// A mount that is being served.
#[derive(Clone)]
pub struct Session {
    /// `None` if somebody else has mounted it.
    folder: Option<PathBuf>,
    has_ended: Arc<(Mutex<bool>, Condvar)>,
}

impl Session {
    /// Mounts at `folder`, and serves with what `serve` makes of the descriptor.
    pub(crate) fn mount(
        folder: &Path,
        options: MountOptions,
        serve: impl FnOnce(OwnedFd) -> Result<Self>,
    ) -> Result<Self> {
        let folder = folder.canonicalize().map_err(|error| Error::io("mount", folder, error))?;
        let descriptor = mount::mount(&folder, options)?;
        let answers = || folder.metadata().map_err(|error| Error::io("examine", &folder, error));
        match serve(descriptor).and_then(|session| answers().map(|_| session)) {
            Ok(session) => Ok(Self { folder: Some(folder), ..session }),
            Err(error) => mount::unmount(&folder).and(Err(error)),
        }
    }

    /// Starts up to `max_threads`. They block on the disk, so there are more than cores.
    pub(crate) fn start(server: Server, runtime: &Handle, max_threads: usize) -> Result<Self> {
        if !server.tree.kernel.connect(server.device.clone()) {
            return Err(Error::Other("the file system is mounted already".into()));
        }
        let server = Arc::new(server);
        let mut messages = server.tree.state.take_buffers();
        let _context = runtime.enter();
        server.tree.catch_up(server.ownership.digest());
        server.loads.inherit();
        server.replay(&mut messages);
        let session = Self { folder: None, has_ended: Arc::default() };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        for message in messages.into_iter().take((2 * cores).max(8).min(max_threads)) {
            let server = server.clone();
            let runtime = runtime.clone();
            let session = session.clone();
            let thread = std::thread::Builder::new().name("fuse".into()).spawn(move || {
                let _context = runtime.enter();
                let _end_on_drop = EndOnDrop(session);
                serve(&server, message);
            });
            thread.map_err(|error| Error::Other(format!("cannot start a thread: {error}")))?;
        }
        Ok(session)
    }

    /// Blocks until the mount has ended, or can no longer be served.
    pub fn wait(&self) {
        let (has_ended, changed) = &*self.has_ended;
        changed.wait_while(&mut has_ended.lock(), |has_ended| !*has_ended);
    }

    /// Detaches the mount, if [`crate::Filesystem::mount`] made it. Open files are served until the process ends.
    pub fn unmount(&self) -> Result<()> {
        self.folder.as_deref().map_or(Ok(()), mount::unmount)
    }
}

/// Ends the session when its thread exits or panics. Otherwise the thread's current request would hang forever.
struct EndOnDrop(Session);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        let (has_ended, changed) = &*self.0.has_ended;
        *has_ended.lock() = true;
        changed.notify_all();
    }
}

/// `message` is in the session's state, where a successor finds the request that this thread was serving.
fn serve(server: &Arc<Server>, mut message: Span) {
    let capacity = max_write(server.tree.cache.is_writable) + PAGE;
    // The kernel fails a request if the process is killed while it has to fault in a page of the buffer.
    message.bytes_mut()[..capacity].fill(0);
    let mut buffer = Buffer::lasting();
    while !server.tree.index.is_broken() {
        match server.device.receive(&mut message.bytes_mut()[..capacity]) {
            Ok(Some(_)) if server.tree.state.get(Word::IsHandedOver) != 0 => loop {
                std::thread::park();
            },
            Ok(Some(length)) => server.handle(&message.bytes()[..length], &mut buffer, None),
            Ok(None) => return,
            Err(error) => return tracing::error!(%error, "cannot read /dev/fuse"),
        }
        replay::clear(&mut message);
    }
}
