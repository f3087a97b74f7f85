//! A running reader program, on a node or on this machine.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use forebay_bench_reader::{Job, Reply};

pub const PROGRAM: &str = "forebay-bench-reader";

pub struct Reader {
    child: Child,
    jobs: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Reader {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("starting the reader")?;
        let (jobs, replies) = child.stdin.take().zip(child.stdout.take()).context("the reader has no pipes")?;
        Ok(Self { child, jobs, replies: BufReader::new(replies) })
    }

    pub fn on_this_machine() -> Result<Self> {
        Self::start(&mut Command::new(crate::sibling(PROGRAM)?))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns the seconds of each timed pass.
    pub fn run(&mut self, job: &Job) -> Result<Vec<f64>> {
        self.jobs.write_all((serde_json::to_string(job)? + "\n").as_bytes()).context("the reader has ended")?;
        let mut line = String::new();
        ensure!(self.replies.read_line(&mut line)? > 0, "the reader has ended");
        serde_json::from_str::<Reply>(&line)?.map_err(|message| anyhow!(message))
    }

    /// For a job of one timed pass.
    pub fn time(&mut self, job: &Job) -> Result<f64> {
        self.run(job)?.pop().context("the reader timed nothing")
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
