//! Marks the FUSE pods that edits may replace under their readers.

use forebay_controller::digest;

use super::component::Component;
use crate::objects::metadata_keys::HAND_OVER;

impl Component {
    /// Says that a FUSE pod can take over the live mount of any other that was built with the same `mount_settings`.
    /// Edits then reach nodes that have readers.
    ///
    /// The pod must be ready only while it serves, and its command must succeed with `--help` appended. After a failed
    /// edit the template goes back and the ConfigMaps do not, so the template must hold all that needs a restart.
    pub fn hands_over(&mut self, mount_settings: &str) {
        self.pod_metadata.annotations.insert(HAND_OVER.into(), digest(mount_settings));
    }
}
