//! One FUSE pod's socket, with a bounded number of connections.

use std::{
    fs::{DirBuilder, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use forebay_handover::{Channel, Listener};
use tokio::runtime::Handle;
use tracing::warn;

use super::{Endpoint, Session, connection::Connection, lock};
use crate::host::open_folder;

/// A pod needs two, and a few more while its engine restarts.
pub(super) const MAX_CONNECTIONS: usize = 8;
/// The pod's user can enter the directory, and leave nothing in it.
const DIR_MODE: u32 = 0o755;
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub(super) struct Socket {
    endpoint: Endpoint,
    session: Arc<Session>,
    listener: Listener,
    /// `None` once it is closed.
    channels: Mutex<Option<Vec<Arc<Channel>>>>,
}

impl Socket {
    pub fn listen(endpoint: Endpoint, session: Arc<Session>) -> io::Result<Arc<Self>> {
        match DirBuilder::new().mode(DIR_MODE).create(&endpoint.dir) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => open_folder(&endpoint.dir)?.set_permissions(Permissions::from_mode(DIR_MODE))?,
        }
        let listener = Listener::bind(&endpoint.dir)?;
        let socket = Arc::new(Self { endpoint, session, listener, channels: Mutex::new(Some(Vec::new())) });
        let (accepting, runtime) = (socket.clone(), Handle::current());
        thread::Builder::new().name("handover".into()).spawn(move || accepting.accept_all(&runtime))?;
        Ok(socket)
    }

    pub fn close(&self) {
        self.listener.shut_down();
        // Under the lock, so that no channel is closed here: unread descriptors in it can make that block.
        let mut channels = lock(&self.channels);
        channels.take().into_iter().flatten().for_each(|channel| channel.shut_down());
    }

    fn accept_all(self: Arc<Self>, runtime: &Handle) {
        // Counts threads and not channels, since a thread can be stuck in closing what it was sent.
        let threads = Arc::new(());
        loop {
            let started = match self.listener.accept() {
                Ok(None) => return,
                Ok(Some(_)) if Arc::strong_count(&threads) > MAX_CONNECTIONS => continue,
                Ok(Some(channel)) => {
                    let (socket, runtime, counted) = (self.clone(), runtime.clone(), threads.clone());
                    thread::Builder::new().name("handover".into()).spawn(move || {
                        socket.serve(&Arc::new(channel), runtime);
                        drop(counted);
                    })
                }
                Err(error) => Err(error),
            };
            if let Err(error) = started {
                warn!(dir = %self.endpoint.dir.display(), %error, "cannot accept a FUSE pod's connection");
                thread::sleep(RETRY_DELAY);
            }
        }
    }

    fn serve(&self, channel: &Arc<Channel>, runtime: Handle) {
        match lock(&self.channels).as_mut() {
            Some(channels) => channels.push(channel.clone()),
            None => return,
        }
        Connection::new(&self.endpoint, &self.session, channel, runtime).serve();
        self.session.release(channel);
        lock(&self.channels).iter_mut().for_each(|channels| channels.retain(|other| !Arc::ptr_eq(other, channel)));
    }
}
