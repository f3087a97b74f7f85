//! The built-in rclone profile, on real nodes and a real S3 server.

mod credentials;
mod load;
mod reading;
mod scene;
mod servers;
mod sharing;
mod writing;
