//! The file system on the real kernel, over mock stores. Each test has a server in a mount namespace of its own.

mod cache;
mod edits;
mod fetching;
mod harness;
mod loads;
#[path = "../../test-server/mapping.rs"]
mod mapping;
mod model;
mod names;
mod opens;
mod outages;
#[path = "../../test-server/protocol.rs"]
mod protocol;
mod resuming;
mod user_namespaces;
mod versions;
mod writing;
