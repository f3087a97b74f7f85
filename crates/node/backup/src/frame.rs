//! The messages from the operator to a DataBackup's pod: a tag, a length of four bytes, and a payload.

use std::io::{self, ErrorKind, Read};
use std::time::Duration;

/// The most bytes in one frame.
pub const MAX_PAYLOAD: usize = 256 << 10;
/// The longest pause between frames. An empty [`Frame::Data`] fills it.
pub const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// One message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// The next bytes of the backup.
    Data(Vec<u8>),
    /// The backup is complete. It has the sources' bytes and files, if they were counted.
    Commit(Option<[u64; 2]>),
    /// The engine made no backup, for this reason.
    Abort(String),
}

impl Frame {
    /// The frame on the wire.
    pub fn encode(self) -> Vec<u8> {
        let (tag, payload) = match self {
            Self::Data(bytes) => (b'D', bytes),
            Self::Commit(totals) => (b'C', serde_json::json!(totals).to_string().into_bytes()),
            Self::Abort(reason) => (b'A', reason.into_bytes()),
        };
        let length = u32::try_from(payload.len()).unwrap_or(u32::MAX);
        [&[tag][..], &length.to_be_bytes(), &payload].concat()
    }

    /// Reads one frame.
    pub fn read(input: &mut dyn Read) -> io::Result<Self> {
        let mut header = [0; 5];
        input.read_exact(&mut header)?;
        let [tag, length @ ..] = header;
        let length = usize::try_from(u32::from_be_bytes(length)).ok().filter(|length| *length <= MAX_PAYLOAD);
        let mut payload = vec![0; length.ok_or(ErrorKind::InvalidData)?];
        input.read_exact(&mut payload)?;
        match tag {
            b'D' => Ok(Self::Data(payload)),
            b'C' => Ok(Self::Commit(serde_json::from_slice(&payload)?)),
            b'A' => Ok(Self::Abort(String::from_utf8_lossy(&payload).into())),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }
}
