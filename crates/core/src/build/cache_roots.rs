//! Lists on the PV where the FUSE pods may have their caches.
//!
//! The CSI plugin gives an inline volume only under these roots. They come from a runtime that admission and the
//! tenant policy have passed, and nobody in the namespace can write a PV.

use std::collections::BTreeSet;

use forebay_api::inline::{CACHE_ROOTS, InlineVolume};
use forebay_controller::{Desired, Result};

use crate::objects::workload;

pub(super) fn annotate(pv: &mut Desired, fuse: &[Desired]) -> Result<()> {
    let volumes = fuse.iter().filter_map(workload::pod).flat_map(InlineVolume::of_pod);
    let roots: BTreeSet<String> = volumes.filter_map(|volume| volume.cache_root().map(String::from)).collect();
    let annotations = pv.metadata_mut().annotations.get_or_insert_default();
    // A user can add annotations to the PV through the runtime.
    annotations.remove(CACHE_ROOTS);
    if !roots.is_empty() {
        annotations.insert(CACHE_ROOTS.into(), serde_json::to_string(&roots)?);
    }
    Ok(())
}
