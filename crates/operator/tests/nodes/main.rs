//! Tests on real nodes, with Forebay installed from `deploy/`. `cargo xtask test` runs them.

// Outside `#[test]` functions too, a failed expectation should stop the test.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod alluxio;
mod csi;
mod doctor;
mod install;
mod jindocache;
mod juicefs;
mod load;
mod nodeconfig;
mod rclone;
mod workers;
