//! Runs test binaries side by side. Cargo runs them one after another, and most of their time is spent waiting.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{cargo, progress};

const MAX_BINARIES: usize = 3;

/// Test threads of all running binaries together, unless there are more cores.
const THREADS: usize = 8;

/// The targets that take longest start first, in this order. `juicefs` is mostly one long test.
const LONGEST_FIRST: [&str; 13] = [
    "nodes",
    "api",
    "juicefs",
    "native",
    "vineyard",
    "cacheruntime",
    "jindocache",
    "alluxio",
    "nodeconfig",
    "forebay-example",
    "fs",
    "thin",
    "mount",
];

pub struct Binary {
    target: String,
    executable: PathBuf,
    package_dir: PathBuf,
}

/// Builds the test binaries that `cargo_args` select, and returns them in the order to start them.
pub fn build(cargo_args: &[OsString]) -> Result<Vec<Binary>> {
    let output = cargo::command()
        .args(["test", "--workspace", "--no-run", "--message-format=json-render-diagnostics"])
        .args(cargo_args)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "the build of the tests failed");
    let messages = String::from_utf8_lossy(&output.stdout);
    let mut binaries: Vec<Binary> = messages.lines().filter_map(Binary::from_message).collect();
    ensure!(!binaries.is_empty(), "cargo built no test binary");
    binaries.sort_by_key(|binary| {
        let rank = LONGEST_FIRST.iter().position(|target| *target == binary.target);
        (rank.unwrap_or(usize::MAX), binary.target.clone())
    });
    Ok(binaries)
}

impl Binary {
    fn from_message(line: &str) -> Option<Self> {
        let message = serde_json::from_str::<Value>(line).ok().filter(|message| message["profile"]["test"] == true)?;
        Some(Self {
            target: message["target"]["name"].as_str()?.into(),
            executable: message["executable"].as_str()?.into(),
            package_dir: Path::new(message["manifest_path"].as_str()?).parent()?.into(),
        })
    }

    /// The command that cargo would run.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        cargo::forget_xtask(&mut command);
        command.current_dir(&self.package_dir).env("CARGO_MANIFEST_DIR", &self.package_dir);
        command
    }

    pub fn name(&self) -> String {
        let package = self.package_dir.strip_prefix(cargo::workspace_root()).unwrap_or(&self.package_dir);
        format!("{} ({})", self.target, package.display())
    }
}

struct Running {
    name: String,
    child: Child,
    threads: usize,
    /// A file and not a pipe, which a process that outlives its test would hold open. `None` if the output is live.
    output: Option<File>,
    started: Instant,
}

impl Running {
    fn start(name: String, mut command: Command, threads: usize, is_live: bool) -> Result<Self> {
        progress::note(&format!("Running {name} on {threads} threads"));
        let output = if is_live { None } else { Some(tempfile::tempfile()?) };
        if let Some(file) = &output {
            command.stdout(file.try_clone()?).stderr(file.try_clone()?);
        }
        command.stdin(Stdio::null()).env("RUST_TEST_THREADS", threads.to_string());
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child, threads, output, started: Instant::now() })
    }

    /// Waits for the binary, prints its whole output, and returns whether it passed.
    fn finish(&mut self) -> Result<bool> {
        let status = self.child.wait()?;
        let outcome = if status.success() { "passed".into() } else { format!("FAILED ({status})") };
        progress::note(&format!("{} {outcome} in {} s", self.name, self.started.elapsed().as_secs()));
        if let Some(file) = &mut self.output {
            file.rewind()?;
            io::copy(file, &mut io::stdout())?;
        }
        Ok(status.success())
    }
}

/// Runs each named command, and returns the names of those that failed. After an interrupt it starts no more.
pub fn run(commands: Vec<(String, Command)>) -> Result<Vec<String>> {
    let all_threads = thread::available_parallelism().map_or(1, usize::from).max(THREADS);
    let is_live = commands.len() == 1;
    let slots = commands.len().clamp(1, MAX_BINARIES);
    let mut queue = commands.into_iter();
    let mut running: Vec<Running> = Vec::new();
    let mut failed = Vec::new();
    loop {
        while running.len() < slots && !progress::is_interrupted() {
            let Some((name, command)) = queue.next() else { break };
            let free_threads = all_threads - running.iter().map(|binary| binary.threads).sum::<usize>();
            let threads = all_threads.div_ceil(slots).min(free_threads);
            match Running::start(name.clone(), command, threads, is_live) {
                Ok(binary) => running.push(binary),
                Err(error) => failed.push(format!("{name}: {error:#}")),
            }
        }
        if running.is_empty() {
            ensure!(!progress::is_interrupted(), "interrupted");
            return Ok(failed);
        }
        match running.iter_mut().position(|binary| !matches!(binary.child.try_wait(), Ok(None))) {
            Some(index) => {
                let mut binary = running.remove(index);
                match binary.finish() {
                    Ok(true) => {}
                    Ok(false) => failed.push(binary.name),
                    Err(error) => failed.push(format!("{}: {error:#}", binary.name)),
                }
            }
            None => thread::sleep(Duration::from_millis(50)),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn commands_overlap_and_a_failure_stops_no_other() -> Result<()> {
        let dir = tempfile::tempdir()?;
        let script = |name: &str, script: &str| {
            let mut command = Command::new("sh");
            command.args(["-c", script]).current_dir(dir.path());
            (name.to_owned(), command)
        };
        let waits = "for _ in $(seq 600); do [ -e last ] && exit 0; sleep 0.1; done; exit 1";
        let commands =
            vec![script("waits", waits), script("fails", "exit 1"), script("passes", ":"), script("last", ": >last")];
        assert_eq!(run(commands)?, ["fails"]);
        Ok(())
    }
}
