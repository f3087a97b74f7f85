//! The stores against real servers and misbehaving ones, all on loopback.

// Test code fails by panicking, in its helpers too.
#![allow(clippy::unwrap_used, clippy::panic)]

mod aws;
mod azure;
mod gateway;
mod gcs;
mod hub;
mod minio;
mod s3_writes;
mod support;
mod web;
