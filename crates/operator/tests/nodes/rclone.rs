//! The built-in rclone profile, on real nodes and a real S3 server.

mod credentials;
mod load;
mod reading;
mod servers;
mod sharing;
mod writing;

use crate::scene;
