//! What the tests of every store share.

pub mod contract;
mod mount;
mod programs;
mod server;
pub mod writing;

pub use mount::{Mount, Source};
pub use programs::{Program, client, node, rsa_key};
pub use server::{Request, Response, Server, tunnel_to};
