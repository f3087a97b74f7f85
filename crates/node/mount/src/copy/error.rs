//! Why a copy fails, and whether another attempt can help.

use std::fmt::Display;
use std::io;

use forebay_fs_api::store::{ErrorKind, StoreError};
use rustix::io::Errno;

const COPY_FAILED: &str = "CopyFailed";
const ACCESS_DENIED: &str = "AccessDenied";
const DESTINATION_FULL: &str = "DestinationFull";

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A file changed, or arrived damaged. It is looked up and copied again.
    Changed,
    /// Another process may succeed.
    Transient,
    /// Someone must change something.
    Final,
}

impl Error {
    fn new(kind: Kind, reason: &'static str, message: impl Display) -> Self {
        Self { kind, reason, message: message.to_string() }
    }

    pub fn changed(message: impl Display) -> Self {
        Self::new(Kind::Changed, COPY_FAILED, message)
    }

    pub fn corrupt(message: impl Display) -> Self {
        Self::new(Kind::Changed, "ChecksumMismatch", message)
    }

    pub fn transient(message: impl Display) -> Self {
        Self::new(Kind::Transient, COPY_FAILED, message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Kind::Final, COPY_FAILED, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(Kind::Final, "PathNotFound", message)
    }

    pub fn overlap() -> Self {
        Self::new(Kind::Final, "PathsOverlap", "one side is inside the other; copy between separate directories")
    }

    pub fn stopped() -> Self {
        Self::new(Kind::Transient, "Stopped", "the copier was told to stop")
    }

    pub fn context(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error.kind {
            ErrorKind::Changed => Self::changed(error),
            ErrorKind::Unavailable => Self::transient(error),
            ErrorKind::Denied => Self::new(Kind::Final, ACCESS_DENIED, error),
            ErrorKind::Full => Self::new(Kind::Final, DESTINATION_FULL, error),
            ErrorKind::Invalid | ErrorKind::TooLong | ErrorKind::Unsupported => Self::invalid(error),
        }
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT | Errno::STALE | Errno::EXIST => Self::changed(errno),
            Errno::ACCESS | Errno::PERM => {
                let user = rustix::process::geteuid().as_raw();
                let fix = "set the option runAsUser or fsGroup";
                Self::new(Kind::Final, ACCESS_DENIED, format!("permission denied to user {user}; {fix}"))
            }
            Errno::ROFS => Self::new(Kind::Final, ACCESS_DENIED, errno),
            Errno::NOSPC | Errno::DQUOT => Self::new(Kind::Final, DESTINATION_FULL, errno),
            Errno::NOTDIR | Errno::LOOP => Self::invalid("a file or a symbolic link is in the place of a directory"),
            Errno::ISDIR | Errno::NOTEMPTY => Self::invalid("a directory is in the place of the file"),
            Errno::NAMETOOLONG | Errno::ILSEQ | Errno::INVAL | Errno::FBIG | Errno::OPNOTSUPP => Self::invalid(errno),
            _ => Self::transient(errno),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match Errno::from_io_error(&error) {
            Some(errno) => errno.into(),
            None if error.kind() == io::ErrorKind::UnexpectedEof => Self::changed("the file has become shorter"),
            None => Self::transient(error),
        }
    }
}
