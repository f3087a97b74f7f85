//! The real `forebay-fs` against a real MinIO, with no cluster. Each test mounts in a namespace of its own.
#![cfg(target_os = "linux")]

mod check;
mod copy;
mod local;
mod machine;
mod migration;
mod plugin;
mod pod;
mod rclone;
mod serve;
mod server;
mod supervisor;
mod testers;
mod writes;
