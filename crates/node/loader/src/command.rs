//! Runs one of an engine's commands, and reads its output as it comes: a listing may not fit in memory.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::process::Stdio;

use forebay_api::quantity::engine_bytes;
use forebay_fs_api::source::Redactor;
use parking_lot::Mutex;
use regex::{Captures, Regex};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use crate::Command;
use crate::report::Totals;

const QUOTED_LINES: usize = 5;

impl Command {
    /// Whether its output includes the number of cached bytes.
    pub(crate) fn reports_cached_bytes(&self) -> bool {
        self.statistics.as_ref().is_some_and(|pattern| pattern.contains("<cached>"))
    }

    /// The error quotes the end of the output, without the values in `secrets`.
    pub(crate) async fn run(&self, secrets: &[String]) -> Result<Totals, String> {
        let title =
            self.words.iter().take(3).take_while(|word| !word.contains('/')).cloned().collect::<Vec<_>>().join(" ");
        let last_lines = Mutex::default();
        self.run_and_parse(&last_lines).await.map_err(|problem| {
            let output = Vec::from(last_lines.into_inner()).join(" ");
            let colon = if output.is_empty() { "" } else { ": " };
            redact(format!("`{title}` {problem}{colon}{output}"), secrets)
        })
    }

    async fn run_and_parse(&self, last_lines: &Mutex<VecDeque<String>>) -> Result<Totals, String> {
        let compile = |pattern: &Option<String>| pattern.as_deref().map(Regex::new).transpose();
        let patterns = compile(&self.statistics).and_then(|statistics| Ok((statistics, compile(&self.failure)?)));
        let (statistics, failure) = patterns.map_err(|error| format!("has a bad pattern: {error}"))?;
        let (program, arguments) = self.words.split_first().ok_or("is empty")?;
        let mut process = tokio::process::Command::new(program);
        process.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            process.kill_on_drop(true).spawn().map_err(|error| format!("cannot start ({})", error.kind()))?;

        let remember = |line: &str| {
            let mut lines = last_lines.lock();
            // A Java stack trace would push its own first line out.
            if !line.trim().is_empty() && !line.starts_with('\t') {
                lines.push_back(line.trim().into());
            }
            if lines.len() > QUOTED_LINES {
                lines.pop_front();
            }
        };
        let (mut totals, mut has_unparsed_numbers, mut has_failed) = (None::<Totals>, false, false);
        let read = |line: &str| {
            has_failed |= failure.as_ref().is_some_and(|pattern| pattern.is_match(line));
            match statistics.as_ref().and_then(|pattern| pattern.captures(line)).and_then(|captures| parse(&captures)) {
                Some(found) => totals = Some(totals.unwrap_or_default().plus(found)),
                None => {
                    has_unparsed_numbers |= line.trim_start().starts_with(|first: char| first.is_ascii_digit());
                    remember(line);
                }
            }
        };
        tokio::join!(each_line(child.stdout.take(), read), each_line(child.stderr.take(), remember));
        let status = child.wait().await.map_err(|error| format!("was lost: {error}"))?;
        if has_failed || !status.success() {
            return Err(if has_failed { "failed".into() } else { format!("failed ({status})") });
        }
        // Only a list of files may be empty. Output in an unknown form must not be taken for an empty folder.
        let lists_files =
            |pattern: &Regex| pattern.as_str().contains("<bytes>") && !pattern.as_str().contains("<files>");
        let may_be_empty = statistics.as_ref().is_none_or(|pattern| lists_files(pattern) && !has_unparsed_numbers);
        totals.or(may_be_empty.then(Totals::default)).ok_or("printed no statistics that can be read".into())
    }
}

fn parse(line: &Captures) -> Option<Totals> {
    let number = |name: &str, absent: u64| match line.name(name).map(|group| group.as_str()) {
        Some(text) => text.parse().ok().or_else(|| engine_bytes(text).ok()),
        None => Some(absent),
    };
    let (bytes, bytes_done, files) = (number("bytes", 0)?, number("cached", 0)?, number("files", 1)?);
    let is_done = line.name("cached").is_some() && bytes_done >= bytes;
    let hides_files_done = files > 1 && bytes_done > 0 && !is_done;
    Some(Totals { bytes, files, bytes_done, files_done: if is_done { files } else { 0 }, hides_files_done })
}

async fn each_line(stream: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(&str)) {
    let Some(mut lines) = stream.map(|stream| BufReader::new(stream).split(b'\n')) else { return };
    while let Ok(Some(line)) = lines.next_segment().await {
        take(String::from_utf8_lossy(&line).trim_end());
    }
}

fn redact(text: String, secrets: &[String]) -> String {
    let mut values = Vec::new();
    secrets.iter().for_each(|secret| collect_values(Path::new(secret), &mut values));
    Redactor::from_iter(values).clean(&text)
}

fn collect_values(path: &Path, values: &mut Vec<String>) {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().for_each(|entry| collect_values(&entry.path(), values)),
        Err(_) => values.push(String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()),
    }
}
