//! Tests on real nodes, with Forebay installed from `deploy/`. `cargo xtask test` runs them.

// Outside `#[test]` functions too, a failed expectation should stop the test.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod commands;
mod csi;
mod data_process;
mod doctor;
mod doctor_mounts;
mod install;
mod node_removal;
mod sidecars;
mod workers;
