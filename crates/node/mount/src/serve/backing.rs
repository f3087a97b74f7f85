//! Has the CSI plugin register the engine's passthrough files, which needs privilege.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use forebay_fs::BackingFiles;
use forebay_handover::{Channel, Reply, Request};
use parking_lot::Mutex;
use rustix::io::Errno;

/// A reader's `open` waits for the answer.
const TIMEOUT: Duration = Duration::from_millis(250);
/// How long the plugin is not asked after it has failed to answer. Files are read through the engine meanwhile.
const BACKOFF: Duration = Duration::from_secs(1);

pub struct PluginBacking {
    dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    channel: Option<Channel>,
    failed_at: Option<Instant>,
}

impl PluginBacking {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, state: Mutex::default() }
    }

    fn call(&self, request: &Request) -> Result<Reply, Errno> {
        let mut state = self.state.lock();
        if state.failed_at.is_some_and(|failed_at| failed_at.elapsed() < BACKOFF) {
            return Err(Errno::NOTCONN);
        }
        let open = state.channel.take().filter(|channel| !channel.is_closed());
        let answered = open.map_or_else(|| Channel::connect(&self.dir, Some(TIMEOUT)), Ok).and_then(|channel| {
            channel.send(request, &[])?;
            Ok((channel.receive()?.0, channel))
        });
        // After an error the connection is dropped, since its next reply may be to this request.
        let (reply, channel) =
            answered.inspect_err(|_| state.failed_at = Some(Instant::now())).or(Err(Errno::NOTCONN))?;
        state.channel = Some(channel);
        match reply {
            Reply::Errno(errno @ 1..4096) => Err(Errno::from_raw_os_error(errno)),
            reply => Ok(reply),
        }
    }
}

impl BackingFiles for PluginBacking {
    fn register(&self, file: BorrowedFd<'_>) -> Result<i32, Errno> {
        let stat = rustix::fs::fstat(file)?;
        let path = std::fs::read_link(format!("/proc/thread-self/fd/{}", file.as_raw_fd())).or(Err(Errno::NOENT))?;
        match self.call(&Request::OpenBacking { path, device: stat.st_dev, inode: stat.st_ino })? {
            Reply::Backing(id) => Ok(id),
            _ => Err(Errno::PROTO),
        }
    }

    fn unregister(&self, id: i32) -> Result<(), Errno> {
        match self.call(&Request::CloseBacking(id))? {
            Reply::Done => Ok(()),
            _ => Err(Errno::PROTO),
        }
    }
}
