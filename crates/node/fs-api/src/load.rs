//! How a program asks the file system to fill its cache: an `ioctl` on a folder of the mount.
//!
//! So a loader needs only the volume, and reaches only what is under the folder that it has.

use serde::{Deserialize, Serialize};

/// The size of the `ioctl`'s buffer, which holds JSON and then spaces in both directions.
pub const MESSAGE_BYTES: usize = 16_000;
/// The `ioctl`'s number: `_IOWR('F', 0xB0, [u8; MESSAGE_BYTES])`.
pub const IOCTL: u32 = 3 << 30 | (MESSAGE_BYTES as u32) << 16 | (b'F' as u32) << 8 | 0xB0;

/// A step of a load. The caller picks the load's number at random. Each is answered with its [`Progress`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Call {
    /// Adds a file or folder to a load that has not started.
    Add {
        /// The load.
        load: u64,
        /// Relative to the folder that gets the call, with or without a slash before it.
        path: String,
    },
    /// Starts it.
    Start {
        /// The load.
        load: u64,
        /// Whether to list the sources afresh, however recent the listings are.
        refresh: bool,
        /// A limit on its downloads.
        bytes_per_second: Option<u64>,
        /// The most requests at once.
        requests: Option<usize>,
    },
    /// Asks how far it is. A load that gets no call for 10 seconds is cancelled.
    Poll {
        /// The load.
        load: u64,
    },
}

/// How far a load is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Whether the totals are final.
    pub is_counted: bool,
    /// The files under its paths.
    pub files_total: u64,
    /// Their size.
    pub bytes_total: u64,
    /// The files that are wholly cached.
    pub files_done: u64,
    /// The bytes that are cached.
    pub bytes_done: u64,
    /// How it ended, once it has.
    pub outcome: Option<Outcome>,
}

/// The end of a load. Each failure has a message for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// All is cached and synced to the disk.
    Complete,
    /// A path does not exist, or the paths hold no file. The others are loaded.
    PathNotFound(String),
    /// The files do not fit. Those that do are loaded.
    CacheFull(String),
    /// The store or the disk failed; another attempt may work.
    Failed(String),
}

/// `value` as the buffer holds it.
pub fn encode(value: &impl Serialize) -> std::io::Result<[u8; MESSAGE_BYTES]> {
    let mut buffer = [b' '; MESSAGE_BYTES];
    serde_json::to_writer(&mut buffer[..], value)?;
    Ok(buffer)
}

/// Makes a call on an open folder of the mount. Other file systems answer `ENOTTY` or `ENOSYS`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "ioctl has no safe wrapper")]
pub fn call(folder: &std::fs::File, call: &Call) -> std::io::Result<Progress> {
    use rustix::ioctl::{Opcode, Updater, ioctl};

    let mut buffer = encode(call)?;
    // SAFETY: the number encodes the buffer's size, and the kernel reads and writes no more than that.
    unsafe { ioctl(folder, Updater::<{ IOCTL as Opcode }, _>::new(&mut buffer)) }?;
    Ok(serde_json::from_slice(&buffer)?)
}
