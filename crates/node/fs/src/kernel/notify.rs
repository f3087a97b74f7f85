//! Invalidating the kernel's cached names, attributes and pages.
//!
//! The kernel accepts an invalidation only between a folder's lookups and listings, so no reply may wait for one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rustix::io::Errno;
use tokio::sync::{oneshot, watch};
use zerocopy::IntoBytes;

use super::abi::{InvalEntry, InvalInode, NOTIFY_INVAL_ENTRY, NOTIFY_INVAL_INODE};
use super::device::Device;
use crate::index::Id;

/// No file has this name, since it is not UTF-8.
const NO_NAME: &[u8] = b"\xff";
/// A folder that accepts no invalidation for this long counts as busy.
const BUSY: Duration = Duration::from_secs(1);

/// Names to drop, and what to call when they are.
type Notice = (Vec<String>, Box<dyn FnOnce() + Send>);

#[derive(Default)]
pub struct Kernel {
    device: RwLock<Option<Arc<Device>>>,
    /// Each folder here has a thread of its own. In a pool, invalidations could block all threads that replies need.
    queues: Mutex<HashMap<Id, Vec<Notice>>>,
    /// How many folders have a queue.
    queued: watch::Sender<usize>,
    /// Held for reading by each invalidation that may block, and for writing from a hand-over on.
    invalidating: RwLock<()>,
}

impl Kernel {
    /// Returns `false` if it was connected already. A file system serves one mount.
    pub fn connect(&self, device: Arc<Device>) -> bool {
        let mut connected = self.device.write();
        let is_new = connected.is_none();
        connected.get_or_insert(device);
        is_new
    }

    pub fn is_connected(&self) -> bool {
        self.device.read().is_some()
    }

    /// Waits for the invalidations in progress, and leaves all later ones to a successor.
    pub fn stop_invalidating(&self, timeout: Duration) {
        std::mem::forget(self.invalidating.try_write_for(timeout));
    }

    /// Sends notices that may wait for the reply to a request. Not even `SIGKILL` ends that wait.
    ///
    /// So they get a thread that holds no lock, socket or pipe of the process: a successor can start, and reply.
    fn send_blocking(&self, send: &(dyn Fn(&Device) + Sync)) {
        let Some(device) = self.device() else { return };
        let _invalidating = self.invalidating.read();
        std::thread::scope(|scope| {
            let isolated = || {
                device.close_all_others();
                send(&device);
            };
            if std::thread::Builder::new().name("invalidate".into()).spawn_scoped(scope, isolated).is_err() {
                send(&device);
            }
        });
    }

    fn device(&self) -> Option<Arc<Device>> {
        self.device.read().clone()
    }

    /// Drops these names of a folder, and the folder's listing and attributes. It may block.
    pub fn invalidate(&self, folder: Id, names: &[String]) {
        self.send_blocking(&|device| {
            // Invalidating `NO_NAME` waits for a running listing, which the kernel would otherwise cache afterwards.
            for name in names.iter().map(String::as_bytes).chain([NO_NAME]) {
                let entry = InvalEntry { parent: folder, name_length: name.len() as u32, flags: 0 };
                device.notify(NOTIFY_INVAL_ENTRY, &[entry.as_bytes(), name, &[0]]).ok();
            }
            drop_pages(device, folder);
        });
    }

    /// The same on another thread. The result is ready when it is done.
    pub fn invalidate_later(self: &Arc<Self>, folder: Id, names: Vec<String>) -> oneshot::Receiver<()> {
        let (done, is_done) = oneshot::channel();
        self.queue(folder, (names, Box::new(move || done.send(()).unwrap_or_default())));
        is_done
    }

    /// The same, for a caller whose own answer the folder may be waiting for.
    pub fn invalidate_unless_busy(self: &Arc<Self>, folder: Id, names: &[String]) {
        let (progress, has_progress) = mpsc::channel();
        for (names, progress) in names.chunks(50).zip(std::iter::repeat(progress)) {
            self.queue(folder, (names.to_vec(), Box::new(move || progress.send(()).unwrap_or_default())));
        }
        while has_progress.recv_timeout(BUSY).is_ok() {}
    }

    fn queue(self: &Arc<Self>, folder: Id, notice: Notice) {
        let mut queues = self.queues.lock();
        match queues.entry(folder) {
            Entry::Occupied(mut queue) => queue.get_mut().push(notice),
            Entry::Vacant(queue) => {
                let kernel = self.clone();
                match std::thread::Builder::new().name("notify".into()).spawn(move || kernel.send_queued(folder)) {
                    Ok(_) => queue.insert(Vec::new()).push(notice),
                    Err(error) => tracing::error!(%error, "cannot start a thread, so the kernel may keep old names"),
                }
            }
        }
        self.queued.send_replace(queues.len());
    }

    fn send_queued(&self, folder: Id) {
        loop {
            let mut queues = self.queues.lock();
            let notices = queues.get_mut(&folder).map(std::mem::take).unwrap_or_default();
            if notices.is_empty() {
                queues.remove(&folder);
                self.queued.send_replace(queues.len());
                return;
            }
            drop(queues);
            for (names, done) in notices {
                self.invalidate(folder, &names);
                done();
            }
        }
    }

    /// Drops an inode's pages and attributes. It blocks while they are being read.
    pub fn drop_pages(&self, inode: Id) {
        if self.holds(inode) {
            self.send_blocking(&|device| drop_pages(device, inode));
        }
    }

    /// Waits until no invalidation is queued.
    pub async fn settled(&self) {
        self.queued.subscribe().wait_for(|queued| *queued == 0).await.ok();
    }

    /// Whether the kernel has an inode, as it does while the file is open. Before the mount, any may be.
    ///
    /// Asking drops the inode's cached attributes.
    pub fn holds(&self, inode: Id) -> bool {
        // A negative offset leaves the inode's pages alone.
        let notice = InvalInode { inode, offset: -1, length: 0 };
        self.device().is_none_or(|device| device.notify(NOTIFY_INVAL_INODE, &[notice.as_bytes()]) != Err(Errno::NOENT))
    }
}

fn drop_pages(device: &Device, inode: Id) {
    device.notify(NOTIFY_INVAL_INODE, &[InvalInode { inode, offset: 0, length: 0 }.as_bytes()]).ok();
}
