//! Others' file system testers, on a writable mount.

mod fsx;
mod pjdfstest;

use anyhow::Result;
use forebay_fs_api::config::Config;

use crate::machine::{Machine, Program};

/// Returns once the bucket's `data` is at `mnt/data`.
fn serve(machine: &Machine) -> Result<Program> {
    let config = Config { is_writable: true, ..machine.configure(vec![machine.mount_of("data")])? };
    machine.edit(&config)?;
    machine.serve()
}
