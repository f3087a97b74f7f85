//! The program of a DataBackup's pod.
//!
//! The pod has the backup's volume and no access to the engine. The operator runs [`Command::Feed`] in it, and sends it
//! the master's backup as [`Frame`]s. The pod's main process, [`Command::Write`], stores them.

mod destination;
mod frame;
mod receive;
#[cfg(test)]
mod tests;

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use forebay_api::operation::Progress;
use serde_json::json;

pub use self::destination::Destination;
pub use self::frame::{Frame, KEEP_ALIVE, MAX_PAYLOAD};
use self::receive::Failure;

/// The reason of a backup that failed, as Fluid has it.
pub const FAILED: &str = "BackupFailed";

/// An abstract socket, so only this pod can reach it.
const SOCKET: &str = "forebay-backup";
const TERMINATION_LOG: &str = "/dev/termination-log";
const CONNECT_ATTEMPTS: u32 = 50;
const CONNECT_INTERVAL: Duration = Duration::from_millis(100);

/// `forebay backup`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Wait for one backup, and store it
    Write(Destination),
    /// Pass standard input to the process that writes
    Feed,
}

impl Command {
    /// Blocks until the work is done.
    pub fn run(self) -> io::Result<ExitCode> {
        let address = SocketAddr::from_abstract_name(SOCKET)?;
        match self {
            Self::Write(destination) => {
                let listener = UnixListener::bind_addr(&address)?;
                Ok(report(receive::first_complete(&listener, &destination)))
            }
            Self::Feed => feed(&address).map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Writes the result in the form of a [`forebay_loader::Report`].
fn report(outcome: Result<Progress, Failure>) -> ExitCode {
    let (report, code) = match outcome {
        Ok(progress) => (json!({"progress": progress}), 0),
        Err(Failure { message, is_final }) => {
            let code = if is_final { forebay_loader::FINAL_EXIT } else { 1 };
            (json!({"failure": {"reason": FAILED, "message": message}}), code)
        }
    };
    let _ = writeln!(io::stdout(), "{report}");
    let _ = std::fs::write(TERMINATION_LOG, report.to_string());
    code.into()
}

/// Ends when the writer closes the connection, since not every API server can close a command's input.
fn feed(address: &SocketAddr) -> io::Result<()> {
    let mut connection = UnixStream::connect_addr(address);
    for _ in 0..CONNECT_ATTEMPTS {
        if connection.is_ok() {
            break;
        }
        thread::sleep(CONNECT_INTERVAL);
        connection = UnixStream::connect_addr(address);
    }
    let mut connection = connection?;
    let mut sender = connection.try_clone()?;
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut sender);
        sender.shutdown(std::net::Shutdown::Write)
    });
    connection.read_to_end(&mut Vec::new()).map(drop)
}
