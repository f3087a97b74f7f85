//! Builds the pods from the model: FUSE, the source check, the sweeps and the loaders.

pub(crate) mod data_access;
pub(crate) mod fuse;
pub(crate) mod load;
pub(crate) mod privilege;
pub(crate) mod rclone_sweep;
pub(crate) mod source_check;
pub(crate) mod sweep;
