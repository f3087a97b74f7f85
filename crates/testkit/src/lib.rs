//! Test support for Forebay: a real control plane on loopback, and waits that explain themselves.
//!
//! The API blocks, so that plain `#[test]`s can share one fixture through [`Shared`].

pub mod api_server;
mod audit;
pub mod bytes;
#[cfg(feature = "client")]
mod client;
pub mod command;
mod control_plane;
mod kubectl;
pub mod pki;
pub mod programs;
mod sandbox;
mod skip;
mod wait;

pub use audit::Request;
#[cfg(feature = "client")]
pub use client::block_on;
pub use control_plane::{ControlPlane, Options};
pub use kubectl::Kubectl;
pub use sandbox::{Process, Sandbox};
pub use skip::{Missing, Shared, or_skip, skip};
pub use wait::{Wait, eventually, eventually_eq};
