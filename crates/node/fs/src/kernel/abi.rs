//! The messages and numbers of the kernel's `linux/fuse.h`. A request's struct has only the fields at its start that
//! are needed.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const MAJOR: u32 = 7;
/// The version that has passthrough.
pub const MINOR: u32 = 40;

pub mod opcode {
    pub const LOOKUP: u32 = 1;
    pub const FORGET: u32 = 2;
    pub const GETATTR: u32 = 3;
    pub const SETATTR: u32 = 4;
    pub const SYMLINK: u32 = 6;
    pub const MKNOD: u32 = 8;
    pub const MKDIR: u32 = 9;
    pub const UNLINK: u32 = 10;
    pub const RMDIR: u32 = 11;
    pub const RENAME: u32 = 12;
    pub const LINK: u32 = 13;
    pub const OPEN: u32 = 14;
    pub const READ: u32 = 15;
    pub const WRITE: u32 = 16;
    pub const STATFS: u32 = 17;
    pub const RELEASE: u32 = 18;
    pub const FSYNC: u32 = 20;
    pub const SETXATTR: u32 = 21;
    pub const REMOVEXATTR: u32 = 24;
    pub const FLUSH: u32 = 25;
    pub const INIT: u32 = 26;
    pub const OPENDIR: u32 = 27;
    pub const READDIR: u32 = 28;
    pub const RELEASEDIR: u32 = 29;
    pub const CREATE: u32 = 35;
    pub const INTERRUPT: u32 = 36;
    pub const DESTROY: u32 = 38;
    pub const IOCTL: u32 = 39;
    pub const BATCH_FORGET: u32 = 42;
    pub const FALLOCATE: u32 = 43;
    pub const READDIRPLUS: u32 = 44;
    pub const RENAME2: u32 = 45;
}

/// The flags of `INIT`.
pub mod feature {
    pub const ASYNC_READ: u64 = 1 << 0;
    pub const ATOMIC_O_TRUNC: u64 = 1 << 3;
    pub const BIG_WRITES: u64 = 1 << 5;
    pub const HAS_IOCTL_DIR: u64 = 1 << 11;
    pub const DO_READDIRPLUS: u64 = 1 << 13;
    pub const ASYNC_DIO: u64 = 1 << 15;
    pub const NO_OPEN_SUPPORT: u64 = 1 << 17;
    pub const PARALLEL_DIROPS: u64 = 1 << 18;
    pub const MAX_PAGES: u64 = 1 << 22;
    pub const NO_OPENDIR_SUPPORT: u64 = 1 << 24;
    pub const INIT_EXT: u64 = 1 << 30;
    pub const PASSTHROUGH: u64 = 1 << 37;
    pub const ALLOW_IDMAP: u64 = 1 << 40;
}

/// The fields that a `SETATTR` has.
pub mod setattr {
    pub const SIZE: u32 = 1 << 3;
    pub const MTIME: u32 = 1 << 5;
    pub const HANDLE: u32 = 1 << 6;
    pub const MTIME_NOW: u32 = 1 << 8;
}

pub const FOPEN_KEEP_CACHE: u32 = 1 << 1;
pub const FOPEN_CACHE_DIR: u32 = 1 << 3;
pub const FOPEN_NOFLUSH: u32 = 1 << 5;
pub const FOPEN_PASSTHROUGH: u32 = 1 << 7;

/// Set in the id of an interrupt, which is otherwise that of its request.
pub const INTERRUPT_BIT: u64 = 1;

pub const NOTIFY_INVAL_INODE: i32 = 2;
pub const NOTIFY_INVAL_ENTRY: i32 = 3;

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

messages! {
    InHeader { length: u32, opcode: u32, unique: u64, inode: u64, uid: u32, gid: u32, pid: u32, padding: u32 }
    OutHeader { length: u32, error: i32, unique: u64 }
    InitIn { major: u32, minor: u32, max_readahead: u32, flags: u32 }
    InitOut {
        major: u32, minor: u32, max_readahead: u32, flags: u32, max_background: u16, congestion_threshold: u16,
        max_write: u32, time_granularity: u32, max_pages: u16, map_alignment: u16, high_flags: u32,
        max_stack_depth: u32, unused: [u32; 6],
    }
    Attr {
        inode: u64, size: u64, blocks: u64, atime: i64, mtime: i64, ctime: i64, nanoseconds: [u32; 3], mode: u32,
        links: u32, uid: u32, gid: u32, device: u32, block_size: u32, flags: u32,
    }
    EntryOut {
        inode: u64, generation: u64, entry_seconds: u64, attr_seconds: u64, entry_nanoseconds: u32,
        attr_nanoseconds: u32, attr: Attr,
    }
    AttrOut { seconds: u64, nanoseconds: u32, padding: u32, attr: Attr }
    OpenOut { handle: u64, flags: u32, backing_id: i32 }
    ReadIn { handle: u64, offset: u64, size: u32, flags: u32 }
    Dirent { inode: u64, offset: u64, name_length: u32, kind: u32 }
    StatfsOut {
        blocks: u64, free_blocks: u64, available_blocks: u64, files: u64, free_files: u64, block_size: u32,
        name_length: u32, fragment_size: u32, padding: u32, spare: [u32; 6],
    }
    HandleIn { handle: u64 }
    WriteIn { handle: u64, offset: u64, size: u32, write_flags: u32, lock_owner: u64, flags: u32, padding: u32 }
    WriteOut { size: u32, padding: u32 }
    SetattrIn { valid: u32, padding: u32, handle: u64, size: u64, lock_owner: u64, atime: i64, mtime: i64 }
    CreateIn { flags: u32, mode: u32, umask: u32, open_flags: u32 }
    MknodIn { mode: u32, device: u32, umask: u32, padding: u32 }
    Rename2In { folder: u64, flags: u32, padding: u32 }
    InterruptIn { unique: u64 }
    IoctlIn { handle: u64, flags: u32, command: u32, argument: u64, in_size: u32, out_size: u32 }
    IoctlOut { result: i32, flags: u32, in_iovs: u32, out_iovs: u32 }
    InvalInode { inode: u64, offset: i64, length: i64 }
    InvalEntry { parent: u64, name_length: u32, flags: u32 }
}
