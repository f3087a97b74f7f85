//! Passes rclone's log on without secrets, and remembers the errors that its API does not give.

use std::time::Duration;

use forebay_fs_api::source::Redactor;
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::ChildStderr,
    sync::watch,
    time::timeout,
};

#[derive(Default)]
struct Errors {
    count: u64,
    last: Option<String>,
    last_upload: Option<FailedUpload>,
    /// An unsent file that was moved to where no mount is.
    misplaced: Option<String>,
}

#[derive(Clone)]
pub(crate) struct FailedUpload {
    /// As rclone's queue names the file. It is not redacted, so it is never shown.
    pub name: String,
    pub message: String,
}

#[derive(Clone)]
pub(crate) struct Log(watch::Receiver<Errors>);

#[derive(Default, Deserialize)]
struct Line {
    level: String,
    msg: String,
    #[serde(default)]
    object: String,
}

impl Log {
    pub(crate) fn follow(stderr: Option<ChildStderr>, redactor: watch::Receiver<Redactor>) -> Self {
        let (errors, receiver) = watch::channel(Errors::default());
        tokio::spawn(async move {
            let Some(stderr) = stderr else { return };
            let mut lines = BufReader::new(stderr).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                errors.send_modify(|errors| pass_on(&line, &redactor.borrow(), errors));
            }
        });
        Self(receiver)
    }

    /// For use after rclone has exited: it waits for the log's end.
    pub(crate) async fn last_error(&mut self) -> Option<String> {
        let end = async { while self.0.changed().await.is_ok() {} };
        timeout(Duration::from_secs(1), end).await.ok();
        self.0.borrow().last.clone()
    }

    /// How many there have been.
    pub(crate) fn errors(&self) -> u64 {
        self.0.borrow().count
    }

    pub(crate) fn failed_upload(&self) -> Option<FailedUpload> {
        self.0.borrow().last_upload.clone()
    }

    pub(crate) fn misplaced_file(&self) -> Option<String> {
        self.0.borrow().misplaced.clone()
    }
}

/// An error without the parts that differ on each request, which would bury the store's reason
/// and rewrite the Dataset's status at every retry.
pub(crate) fn gist(error: &str) -> String {
    let error = error.strip_prefix("error in ListJSON: ").unwrap_or(error);
    let is_noise = |part: &&str| {
        ["RequestID: ", "RequestId:", "Time:", "HostID: ", "https response error StatusCode: 0"]
            .iter()
            .any(|noise| part.starts_with(noise))
    };
    // Azure's errors are several lines, with rules between them.
    let lines = error.lines().map(str::trim).filter(|line| !line.trim_matches('-').is_empty());
    let parts = lines.flat_map(|line| line.split(", "));
    parts.filter(|part| !is_noise(part)).collect::<Vec<_>>().join(", ")
}

fn pass_on(line: &[u8], redactor: &Redactor, errors: &mut Errors) {
    // A panic or a bad flag is not written as JSON.
    let line = serde_json::from_slice(line).unwrap_or_else(|_| Line {
        level: "error".into(),
        msg: String::from_utf8_lossy(line).into_owned(),
        ..Line::default()
    });
    let message = redactor.clean(line.msg.trim());
    let object = redactor.clean(&line.object);
    // At its start rclone tries to tidy away the cache folders that were sealed on purpose.
    let is_about_seal = line.msg.contains("permission denied")
        && ["Failed to rmdir", "failed to remove empty directories"].iter().any(|t| line.msg.contains(t));
    if is_about_seal || message.is_empty() {
        return;
    }
    if matches!(line.level.as_str(), "debug" | "info" | "notice") {
        tracing::info!(target: "rclone", object, "{message}");
        return;
    }
    tracing::warn!(target: "rclone", object, "{message}");
    if message.contains("failed to upload") || message.contains("failed to reload item") {
        let cause = message.split_once("from cache to remote: ").map_or(&*message, |split| split.1);
        errors.last_upload = Some(FailedUpload { name: line.object, message: format!("{object}: {}", gist(cause)) });
    }
    if message.contains("failed to write metadata file") && message.ends_with("permission denied") {
        errors.misplaced = Some(object);
    }
    errors.count += 1;
    errors.last = Some(message);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gist_is_the_same_for_every_request() {
        let error = "error in ListJSON: StatusCode: 403, RequestID: 18F4, HostID: dd90, api error X";
        assert_eq!(gist(error), "StatusCode: 403, api error X");
        assert_eq!(gist("GET /c\n-----\nRESPONSE 403\nRequestId:7\n"), "GET /c, RESPONSE 403");
    }

    #[test]
    fn a_failed_upload_is_remembered_with_its_file_and_without_the_key() {
        let mut redactor = Redactor::default();
        redactor.add("CANARY&91c4");
        let mut errors = Errors::default();
        let line = br#"{"level":"error","object":"out/x","msg":"vfs cache: failed to upload try #1, will retry in 10s: vfs cache: failed to transfer file from cache to remote: bad key CANARY\u002691c4"}"#;
        pass_on(line, &redactor, &mut errors);
        pass_on(b"panic: CANARY&91c4", &redactor, &mut errors);
        assert_eq!(errors.last_upload.unwrap().message, "out/x: bad key [redacted]");
        assert_eq!(errors.last.unwrap(), "panic: [redacted]");
    }
}
