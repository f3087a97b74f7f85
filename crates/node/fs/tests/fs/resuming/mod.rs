//! Sessions that outlive their server. The test holds the descriptors, and the servers have no privilege.
//!
//! Nothing here asks the kernel to resend requests, so it all holds for kernels that cannot.

mod holder;
mod opens;
mod readers;
mod requests;
mod session;
mod settings;
mod writers;
