//! Agreeing on features with the kernel. Its flags decide and not its version, since distributions backport.

use forebay_fs_api::settings::{Passthrough, Settings};
use forebay_handover::device::MountOptions;
use rustix::io::Errno;
use zerocopy::FromBytes;

use crate::kernel::abi::{InitIn, InitOut, MAJOR, MINOR, feature};

/// The version of Linux 3.15, from which the reply has its full size.
const MIN_MINOR: u32 = 23;

const REQUESTED_FEATURES: u64 = feature::ASYNC_READ
    | feature::ATOMIC_O_TRUNC
    | feature::BIG_WRITES
    | feature::HAS_IOCTL_DIR
    | feature::DO_READDIRPLUS
    | feature::ASYNC_DIO
    | feature::NO_OPEN_SUPPORT
    | feature::PARALLEL_DIROPS
    | feature::MAX_PAGES
    | feature::NO_OPENDIR_SUPPORT
    | feature::INIT_EXT;

/// The most data in one request. A buffer for requests needs a page more.
pub fn max_write(is_writable: bool) -> usize {
    if is_writable { 1 << 20 } else { 32 << 10 }
}

/// The reply to `INIT`, and the features that both sides have.
pub fn negotiate(request: &[u8], settings: &Settings, options: MountOptions) -> Result<(InitOut, u64), Errno> {
    let (init, rest) = InitIn::read_from_prefix(request).map_err(|_| Errno::PROTO)?;
    if init.major != MAJOR || init.minor < MIN_MINOR {
        return Err(Errno::PROTO);
    }
    let &Settings { passthrough, is_writable, memory_bytes, .. } = settings;
    let mut offered = u64::from(init.flags);
    if offered & feature::INIT_EXT != 0 {
        offered |= u32::read_from_prefix(rest).map_or(0, |(high, _)| u64::from(high) << 32);
    }
    let mut requested = REQUESTED_FEATURES;
    // An inode cannot be open with and without passthrough, so a file read with it could not be written.
    if passthrough != Passthrough::Off && !is_writable {
        requested |= feature::PASSTHROUGH;
    }
    // Pods with a user namespace need this. Without `default_permissions`, it would make the kernel end the session.
    if options.has_default_permissions {
        requested |= feature::ALLOW_IDMAP;
    }
    let features = offered & requested;
    // Reads that wait for a store must not hold up those of cached files. But a write that waits has its data in memory.
    let max_background = if is_writable { (memory_bytes / (8 << 20)).clamp(12, 4096) as u16 } else { 4096 };
    let reply = InitOut {
        major: MAJOR,
        minor: MINOR,
        // It is only a limit, on what the mounter may have set by now.
        max_readahead: u32::MAX,
        flags: features as u32,
        high_flags: (features >> 32) as u32,
        max_background,
        congestion_threshold: max_background,
        max_write: max_write(is_writable) as u32,
        time_granularity: 1,
        max_pages: 256,
        // With more, the mount could not be a layer of an overlay.
        max_stack_depth: 1,
        ..InitOut::default()
    };
    Ok((reply, features))
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn takes_passthrough_only_if_it_is_offered_and_wanted() {
        let settings = |passthrough| Settings { passthrough, ..Settings::new(Vec::new()) };
        let has_it = |request: &[u32], wish| {
            negotiate(request.as_bytes(), &settings(wish), crate::state::options_for(&settings(wish))).unwrap().1
                & feature::PASSTHROUGH
                != 0
        };
        assert!(has_it(&[7, 41, 0, !0, !0], Passthrough::Auto));
        assert!(!has_it(&[7, 41, 0, !0, !0], Passthrough::Off));
        assert!(!has_it(&[7, 38, 0, !0, 0b111], Passthrough::On));
        assert!(!has_it(&[7, 32, 0, !0 >> 4], Passthrough::On));
        assert_eq!(size_of::<InitOut>(), 64);
    }
}
