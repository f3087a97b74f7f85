//! A test's own mount table, folder and way to the S3 server.

use std::fs;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use forebay_testkit::{Bucket, KeyedS3, Missing, Process, Relay, S3, Sandbox, Shared, command, eventually, or_skip};

pub const FOREBAY_FS: &str = env!("CARGO_BIN_EXE_forebay-fs");
pub const ACCESS_KEY: &str = "reader";
pub const SECRET_KEY: &str = "CANARY-right-key";

/// A reader that hangs on a mount is freed when its server is killed.
const TIME_LIMIT: Duration = Duration::from_secs(180);

static MINIO: Shared<(KeyedS3, S3)> = Shared::new(|| {
    let mut server = KeyedS3::at(Ipv4Addr::LOCALHOST)?;
    let s3 = server.accept_only(ACCESS_KEY, SECRET_KEY)?;
    Ok((server, s3))
});

pub struct Machine {
    pub bucket: Bucket,
    pub relay: Relay,
    /// Of the programs that are started from now on.
    pub time_limit: Duration,
    /// It keeps the mount namespace alive.
    holder: Process,
    sandbox: Sandbox,
}

impl Machine {
    /// `None` if the test is skipped.
    pub fn new(bucket: &str) -> Result<Option<Self>> {
        let Some(()) = or_skip(may_mount())? else { return Ok(None) };
        let Some((_, s3)) = MINIO.get()? else { return Ok(None) };
        let sandbox = Sandbox::new()?;
        let holder = sandbox.spawn("holder", Command::new("unshare").args(["--mount", "sleep", "infinity"]))?;
        // unshare starts `sleep` only once it has made the mounts private.
        eventually("the namespace", || {
            ensure!(fs::read_to_string(format!("/proc/{}/comm", holder.id()))? == "sleep\n", "{}", holder.log()?);
            Ok(())
        })?;
        let relay = Relay::start((Ipv4Addr::LOCALHOST, 0).into(), s3.endpoint.trim_start_matches("http://").parse()?)?;
        Ok(Some(Self { bucket: s3.bucket(bucket)?, relay, time_limit: TIME_LIMIT, holder, sandbox }))
    }

    pub fn url(&self, prefix: &str) -> String {
        format!("s3://{}/{prefix}", self.bucket.name())
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.relay.address())
    }

    /// A file of the test's folder, as its programs name it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.dir().join(name)
    }

    /// The same for the test itself, with the namespace's mounts.
    pub fn seen(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.id(), self.path(name).display()).into()
    }

    pub fn namespace(&self) -> Result<fs::File> {
        Ok(fs::File::open(format!("/proc/{}/ns/mnt", self.holder.id()))?)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.seen(name)).with_context(|| format!("reading {name}"))
    }

    /// The types of the mounts on this folder, from the bottom.
    pub fn mounts_on(&self, name: &str) -> Result<Vec<String>> {
        let table = fs::read_to_string(format!("/proc/{}/mounts", self.holder.id()))?;
        let rows = table.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        Ok(rows.filter(|row| Path::new(row[1]) == self.path(name)).map(|row| row[2].into()).collect())
    }

    /// Runs in the namespace and the test's folder, with none of the user's keys or proxies.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--target", &self.holder.id().to_string(), "--", "env", "--ignore-environment"]);
        command.arg("--chdir").arg(self.sandbox.dir()).arg("PATH=/usr/sbin:/usr/bin:/sbin:/bin");
        command.arg("AWS_EC2_METADATA_DISABLED=true").arg(program.as_ref());
        command
    }

    /// The error output of a command that must fail.
    pub fn refusal(&self, command: &mut Command) -> Result<String> {
        let program = self.start(&format!("refused-{}", forebay_testkit::bytes::random_hex(4)?), command)?;
        ensure!(program.wait()?.code() == Some(1), "{}", program.log()?);
        program.log()
    }

    pub fn start(&self, name: &str, command: &Command) -> Result<Program> {
        let process = Arc::new(self.sandbox.spawn(name, command)?);
        let watched = process.clone();
        let (guard, dropped) = mpsc::channel::<()>();
        let time_limit = self.time_limit;
        std::thread::spawn(move || {
            let _ = dropped.recv_timeout(time_limit);
            watched.kill()
        });
        Ok(Program { process, _guard: guard })
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<String> {
        command::run(self.command(program).args(arguments))
    }
}

/// It is killed when it is dropped, or at the time limit.
pub struct Program {
    process: Arc<Process>,
    _guard: mpsc::Sender<()>,
}

impl Deref for Program {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Program {
    /// Waits for a line with `text`, and returns what follows that. It fails at once if the program has ended.
    pub fn says(&self, text: &str) -> Result<String> {
        eventually(text, || {
            let running = self.ensure_running();
            let log = self.log()?;
            match log.lines().find_map(|line| line.split_once(text)) {
                Some((_, rest)) => Ok(Ok(rest.to_owned())),
                None => running.map_or_else(|ended| Ok(Err(ended)), |()| Err(anyhow::Error::msg(log))),
            }
        })?
    }
}

fn may_mount() -> Result<()> {
    let is_possible = rustix::process::geteuid().is_root() && Path::new("/dev/fuse").exists();
    Ok(is_possible.then_some(()).ok_or(Missing("a private mount needs root and /dev/fuse".into()))?)
}
