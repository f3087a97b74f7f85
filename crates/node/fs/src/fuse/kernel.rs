//! Telling the kernel that what it has cached is outdated.
//!
//! It takes such a notice only between the lookups and listings in that folder. So no answer may wait for one.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::RwLock;
use rustix::io::Errno;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use zerocopy::IntoBytes;

use super::abi::{InvalEntry, InvalInode, NOTIFY_INVAL_ENTRY, NOTIFY_INVAL_INODE};
use super::device::Device;
use crate::index::Id;

/// No file has this name, since it is not UTF-8.
const NO_NAME: &[u8] = b"\xff";
/// A folder that takes no notice for this long counts as busy.
const BUSY: Duration = Duration::from_secs(1);

pub struct Kernel {
    device: RwLock<Option<Arc<Device>>>,
    runtime: Handle,
    /// The notices that have not been taken yet.
    queued: watch::Sender<usize>,
}

impl Kernel {
    pub fn new(runtime: Handle) -> Self {
        Self { device: RwLock::default(), runtime, queued: watch::Sender::new(0) }
    }

    /// Says whether it was not connected before. A file system serves one mount.
    pub(super) fn connect(&self, device: Arc<Device>) -> bool {
        let mut connected = self.device.write();
        let is_new = connected.is_none();
        connected.get_or_insert(device);
        is_new
    }

    fn device(&self) -> Option<Arc<Device>> {
        self.device.read().clone()
    }

    /// Drops these names of a folder, and the folder's listing and attributes. It may block.
    pub fn invalidate(&self, folder: Id, names: &[String]) {
        let Some(device) = self.device() else { return };
        // Even the notice of no name waits for a listing under way, which would otherwise be cached after this.
        for name in names.iter().map(String::as_bytes).chain([NO_NAME]) {
            let entry = InvalEntry { parent: folder, name_length: name.len() as u32, flags: 0 };
            device.notify(NOTIFY_INVAL_ENTRY, &[entry.as_bytes(), name, &[0]]).ok();
        }
        self.drop_pages(folder);
    }

    /// The same on another thread.
    pub fn invalidate_later(self: &Arc<Self>, folder: Id, names: Vec<String>) -> JoinHandle<()> {
        let kernel = self.clone();
        kernel.queued.send_modify(|queued| *queued += 1);
        self.runtime.spawn_blocking(move || {
            kernel.invalidate(folder, &names);
            kernel.queued.send_modify(|queued| *queued -= 1);
        })
    }

    /// The same, for a caller whose own answer the folder may be waiting for.
    pub fn invalidate_unless_busy(self: &Arc<Self>, folder: Id, names: Vec<String>) {
        let (progress, has_progress) = mpsc::channel();
        let kernel = self.clone();
        self.runtime.spawn_blocking(move || {
            for names in names.chunks(50) {
                kernel.invalidate(folder, names);
                progress.send(()).ok();
            }
        });
        while has_progress.recv_timeout(BUSY).is_ok() {}
    }

    /// Drops an inode's pages and attributes. It blocks while they are being read.
    pub fn drop_pages(&self, inode: Id) {
        if let Some(device) = self.device() {
            device.notify(NOTIFY_INVAL_INODE, &[InvalInode { inode, offset: 0, length: 0 }.as_bytes()]).ok();
        }
    }

    /// Waits until no notice is queued.
    pub async fn settled(&self) {
        self.queued.subscribe().wait_for(|queued| *queued == 0).await.ok();
    }

    /// Whether the kernel has an inode, as it does while the file is open. Before the mount, any may be.
    pub fn holds(&self, inode: Id) -> bool {
        // A negative offset leaves the inode's pages alone.
        let notice = InvalInode { inode, offset: -1, length: 0 };
        self.device().is_none_or(|device| device.notify(NOTIFY_INVAL_INODE, &[notice.as_bytes()]) != Err(Errno::NOENT))
    }
}
