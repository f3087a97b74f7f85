//! The components of one file system, which its public handle, the FUSE server and the periodic tasks share.

use std::sync::Arc;
use std::time::Instant;

use forebay_fs_api::settings::Settings;
use tokio::runtime::Handle;

use super::opens::Opens;
use super::waiting::Waiting;
use crate::load::Loads;
use crate::read::Reader;
use crate::tree::Tree;
use crate::write::Writes;

pub(crate) struct Components {
    pub tree: Arc<Tree>,
    pub reader: Arc<Reader>,
    pub loads: Arc<Loads>,
    pub writes: Arc<Writes>,
    pub opens: Arc<Opens>,
    pub waiting: Arc<Waiting>,
    /// As they were at the start.
    pub settings: Settings,
    pub runtime: Handle,
    pub started: Instant,
}

/// A file system that is dropped leaves its state to a successor.
impl Drop for Components {
    fn drop(&mut self) {
        self.tree.state.close();
    }
}
