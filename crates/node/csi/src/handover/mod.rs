//! Mounts for unprivileged FUSE pods, and keeps each mount alive while its pod is replaced.
//!
//! Each pod has a socket of its own, so the socket tells which Dataset a request is for. All that comes from it is
//! untrusted. Each connection has a thread, so that a pod can block only itself.

mod backing;
mod connection;
mod kernel;
mod outage;
mod session;
mod socket;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use self::session::{Condition, Session};
use self::socket::Socket;
use crate::{checkpoint::CheckpointEntry, mount::Mounter, volume::Fuse};

/// One FUSE pod's socket, and what that pod may have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The target path of the pod's inline volume.
    pub dir: PathBuf,
    pub fuse: Fuse,
    pub read_only: bool,
    /// Only files beneath these are registered for passthrough.
    pub caches: Vec<PathBuf>,
}

impl CheckpointEntry for Endpoint {
    fn path(&self) -> &Path {
        &self.dir
    }
}

/// What all sessions share.
struct Context {
    mounter: Arc<dyn Mounter>,
    /// How long a session may go without a server.
    timeout: Duration,
    changed: watch::Sender<()>,
    /// The plugin is about to end, so no pod may rely on it.
    is_closing: AtomicBool,
}

pub struct Handover {
    context: Arc<Context>,
    /// By their directories.
    sockets: Mutex<HashMap<PathBuf, Arc<Socket>>>,
    /// By their mount points.
    sessions: Mutex<HashMap<PathBuf, Arc<Session>>>,
}

impl Handover {
    pub fn new(mounter: Arc<dyn Mounter>, timeout: Duration) -> Self {
        let context = Context { mounter, timeout, changed: watch::Sender::new(()), is_closing: AtomicBool::new(false) };
        Self { context: Arc::new(context), sockets: Mutex::default(), sessions: Mutex::default() }
    }

    /// It must be called within the runtime. The first call for a directory decides.
    pub fn listen(&self, endpoint: Endpoint) -> io::Result<()> {
        let mut sockets = lock(&self.sockets);
        if !sockets.contains_key(&endpoint.dir) {
            let new_session = || Arc::new(Session::new(endpoint.fuse.clone(), self.context.clone()));
            let session = lock(&self.sessions).entry(endpoint.fuse.path.clone()).or_insert_with(new_session).clone();
            sockets.insert(endpoint.dir.clone(), Socket::listen(endpoint, session)?);
            self.context.changed.send_replace(());
        }
        Ok(())
    }

    /// Disconnects the pod. Its mount stays for a successor.
    pub fn stop_listening(&self, dir: &Path) {
        if let Some(socket) = lock(&self.sockets).remove(dir) {
            socket.close();
            self.context.changed.send_replace(());
        }
    }

    /// Signals each change of a [`Condition`] from now on.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.context.changed.subscribe()
    }

    /// Forgets those that have neither a mount nor a pod.
    pub fn sessions(&self) -> Vec<Arc<Session>> {
        let mut sessions = lock(&self.sessions);
        sessions.retain(|_, session| Arc::strong_count(session) > 1 || session.is_held());
        sessions.values().cloned().collect()
    }

    /// Whether the plugin holds the mount at `path` while no engine serves it. Any request to it would wait.
    pub fn is_paused(&self, path: &Path) -> bool {
        let session = lock(&self.sessions).get(path).cloned();
        session.is_some_and(|session| session.is_paused())
    }

    /// From now on, a FUSE pod that wants to end is told to wait for the next plugin.
    pub fn begin_closing(&self) {
        self.context.is_closing.store(true, Ordering::SeqCst);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
