//! Has the test register passthrough files, as the CSI plugin does for a server with no privilege.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use forebay_fs::BackingFiles;
use rustix::io::Errno;

/// The test's socket. It gets the path of a file to register or the id to free, and answers with an id or `-errno`.
pub struct Registrar(pub PathBuf);

impl Registrar {
    fn call(&self, request: String) -> Result<i32, Errno> {
        let mut answer = [0; 4];
        let called = UnixStream::connect(&self.0).and_then(|mut socket| {
            socket.write_all((request + "\n").as_bytes())?;
            socket.read_exact(&mut answer)
        });
        match called.map(|()| i32::from_le_bytes(answer)) {
            Ok(id @ 0..) => Ok(id),
            Ok(errno) => Err(Errno::from_raw_os_error(-errno)),
            Err(_) => Err(Errno::NOTCONN),
        }
    }
}

impl BackingFiles for Registrar {
    fn register(&self, file: BorrowedFd<'_>) -> Result<i32, Errno> {
        self.call(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()))
    }

    fn unregister(&self, id: i32) -> Result<(), Errno> {
        self.call(id.to_string()).map(drop)
    }
}
