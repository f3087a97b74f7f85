//! Receives a backup. A transfer that breaks off is discarded, and the operator starts another.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use forebay_api::operation::Progress;
use forebay_api::quantity::display_rounded;
use serde_json::json;

use crate::destination::{Destination, verify};
use crate::frame::{Frame, KEEP_ALIVE};

const READ_TIMEOUT: Duration = KEEP_ALIVE.saturating_mul(3);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Failure {
    pub message: String,
    /// Whether a retry would fail in the same way.
    pub is_final: bool,
}

impl Failure {
    fn transient(message: String) -> Self {
        Self { message, is_final: false }
    }

    fn writing(error: io::Error) -> Self {
        let fix = match error.kind() {
            ErrorKind::PermissionDenied => "; set spec.runAs to a user who may write there",
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; it needs room for the last backup and the new one",
            ErrorKind::ReadOnlyFilesystem | ErrorKind::NotADirectory | ErrorKind::AlreadyExists => "; name another",
            _ => "",
        };
        Self { message: format!("spec.backupPath cannot be written: {error}{fix}"), is_final: !fix.is_empty() }
    }
}

pub(crate) fn first_complete(listener: &UnixListener, destination: &Destination) -> Result<Progress, Failure> {
    destination.remove_abandoned_drafts();
    // This fails before the master does any work.
    destination.draft().map_err(Failure::writing)?;
    loop {
        let accepted = listener.accept().and_then(|(connection, _)| {
            connection.set_read_timeout(Some(READ_TIMEOUT))?;
            Ok(connection)
        });
        let mut connection = accepted.map_err(|error| Failure::transient(format!("awaiting the backup: {error}")))?;
        if let Some(progress) = one_transfer(&mut connection, destination)? {
            return Ok(progress);
        }
    }
}

/// `None` if the transfer broke off.
pub(crate) fn one_transfer(input: &mut dyn Read, destination: &Destination) -> Result<Option<Progress>, Failure> {
    let mut archive = destination.draft().map_err(Failure::writing)?;
    let mut size = 0;
    let mut reported_at = Instant::now();
    loop {
        match Frame::read(input) {
            Ok(Frame::Data(bytes)) => {
                archive.write_all(&bytes).map_err(Failure::writing)?;
                size += bytes.len() as u64;
            }
            Ok(Frame::Commit(totals)) => {
                let damaged = |error| Failure::transient(format!("the master's backup is damaged: {error}"));
                verify(archive.as_file()).map_err(damaged)?;
                destination.commit(archive, totals).map_err(Failure::writing)?;
                return Ok(Some(progress(size, size, totals.map(|[_, files]| files))));
            }
            Ok(Frame::Abort(reason)) => return Err(Failure::transient(reason)),
            Err(_) => return Ok(None),
        }
        if reported_at.elapsed() >= PROGRESS_INTERVAL {
            reported_at = Instant::now();
            let _ = writeln!(io::stdout(), "{}", json!({"progress": progress(size, 0, None)}));
        }
    }
}

/// The bytes are those of the archive, whose size is known only at its end.
fn progress(written: u64, total: u64, files: Option<u64>) -> Progress {
    let mut progress = Progress::new((written, total), (files, files.unwrap_or_default()));
    progress.summary = format!("{} written", display_rounded(written));
    progress
}
