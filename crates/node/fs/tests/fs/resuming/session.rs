//! A mount whose descriptors the test holds.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use forebay_fs::mock::{Counts, MockObject};
use forebay_fs_api::report::Report;
use forebay_handover::device::{self, MountOptions};
use forebay_testkit::eventually_eq;
use parking_lot::Mutex;
use rustix::mount::MountPropagationFlags;
use rustix::thread::UnshareFlags;
use serde::de::DeserializeOwned;

use super::holder::{self, Job, Plugin, Servers};
use crate::harness::{STORE, check_whole, default_config, joined};
use crate::protocol::{Change, Command, Config, Saved};

/// The test's folder is at `/tmp` in its mount namespace, where the servers' user can reach it.
pub const MOUNT: &str = "/tmp/mount";
pub const SOCKET: &str = "/tmp/plugin";
pub const CACHE: &str = "/tmp/cache";

pub struct Session<'a> {
    /// For the next server.
    pub config: Config,
    /// What the test has put in the store.
    pub objects: BTreeMap<String, MockObject>,
    pub plugin: Arc<Mutex<Plugin>>,
    pub delay_millis: u64,
    pub state: &'a OwnedFd,
    device: &'a OwnedFd,
    program: &'a File,
    jobs: mpsc::Sender<Job>,
    seeds: u64,
}

/// One round of a program that runs until the kills are over. It gets the round's number.
pub type Program<'a> = &'a (dyn Fn(u64) -> Result<()> + Sync);

/// A process that maps files. A mapping that waits for a server can keep its process from starting one.
pub struct Mapper(Mutex<Child>);

impl Mapper {
    pub fn call(&self, command: Command) -> Result<()> {
        holder::call(&mut self.0.lock(), &command).map(drop)
    }
}

impl Drop for Mapper {
    fn drop(&mut self) {
        let process = self.0.get_mut();
        process.kill().and_then(|()| process.wait()).ok();
    }
}

pub fn path(name: &str) -> PathBuf {
    Path::new(MOUNT).join(name)
}

/// Runs a test on a mount whose first server has its store, and does not serve yet.
pub fn with_session(is_writable: bool, test: impl FnOnce(&mut Session) -> Result<()> + Send) -> Result<()> {
    if !rustix::process::geteuid().is_root() || !Path::new("/dev/fuse").exists() {
        return forebay_testkit::skip("mounting needs root and /dev/fuse");
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fs::set_permissions(&folder, Permissions::from_mode(0o777))?;
    let in_namespace = || {
        holder::unshare(UnshareFlags::FILES | UnshareFlags::FS | UnshareFlags::NEWNS)?;
        rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let program = File::open(env!("CARGO_BIN_EXE_forebay-fs-test-server"))?;
        rustix::mount::mount_bind(folder.path(), "/tmp")?;
        fs::create_dir(MOUNT)?;
        let options = MountOptions { is_writable, has_default_permissions: !is_writable };
        let (device, state) = (&device::open()?, &device::new_state()?);
        device::mount(device.as_fd(), MOUNT.as_ref(), options)?;
        let mut config = default_config(CACHE.into());
        config.writable.extend(is_writable.then(|| "/".into()));
        let plugin = Arc::<Mutex<Plugin>>::default();
        let (jobs, queue) = mpsc::channel();
        std::thread::scope(|scope| {
            let (program, shared) = (&program, plugin.clone());
            let holder = scope.spawn(move || holder::run(queue, [device, state], program, shared));
            let objects = BTreeMap::new();
            let mut session =
                Session { config, objects, plugin, delay_millis: 0, state, device, program, jobs, seeds: 0 };
            let outcome = session.spawn().and_then(|()| test(&mut session));
            drop(session);
            joined(holder.join()).and(outcome)
        })
    };
    std::thread::scope(|scope| joined(scope.spawn(in_namespace).join()))
}

impl Session<'_> {
    pub fn with_servers<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Servers) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, outcome) = mpsc::channel();
        let job: Job = Box::new(move |servers| done.send(job(servers)).unwrap_or_default());
        self.jobs.send(job).map_err(|_| anyhow!("the test's time is over"))?;
        outcome.recv()?
    }

    pub fn call<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        Ok(serde_json::from_value(self.with_servers(move |servers| servers.call(&command))?)?)
    }

    /// Starts a server, which has the store and does not serve yet.
    pub fn spawn(&self) -> Result<()> {
        self.with_servers(Servers::spawn)?;
        self.change(Change::KeepIn("/tmp/store".into()))?;
        self.change(Change::DelayMillis(self.delay_millis)).map(drop)
    }

    pub fn serve(&self) -> Result<()> {
        let (device, state) = (self.device.as_raw_fd(), self.state.as_raw_fd());
        self.call(Command::Resume { config: self.config.clone(), device, state, registrar: SOCKET.into() })
    }

    pub fn kill(&self) -> Result<()> {
        self.with_servers(Servers::kill)
    }

    pub fn resume(&self) -> Result<()> {
        self.spawn().and_then(|()| self.serve())
    }

    pub fn crash(&self) -> Result<()> {
        self.kill().and_then(|()| self.resume())
    }

    pub fn hand_over(&self) -> Result<()> {
        self.call::<()>(Command::HandOver).and_then(|()| self.kill())
    }

    /// Runs the programs side by side, and kills the server at seeded random times. Each fifth hands over instead.
    pub fn kill_under(&self, seed: u64, kills: u32, programs: &[Program]) -> Result<()> {
        let is_over = AtomicBool::new(false);
        let rounds: Vec<AtomicU64> = programs.iter().map(|_| AtomicU64::new(0)).collect();
        std::thread::scope(|scope| {
            let start = |position: usize| {
                let (program, rounds, is_over) = (programs[position], &rounds[position], &is_over);
                scope.spawn(move || {
                    while !is_over.load(Relaxed) {
                        let round = rounds.load(Relaxed);
                        program(round).with_context(|| format!("program {position}, round {round}"))?;
                        rounds.fetch_add(1, Relaxed);
                    }
                    Ok(())
                })
            };
            let threads: Vec<_> = (0..programs.len()).map(start).collect();
            let mut random = fastrand::Rng::with_seed(seed);
            let outcome = (1..=kills).try_for_each(|kill| {
                std::thread::sleep(Duration::from_micros(random.u64(0..60_000)));
                if kill % 5 == 0 { self.hand_over() } else { self.kill() }?;
                self.resume()?;
                // A request that is under way through more early deaths is taken for their cause.
                let before: Vec<u64> = rounds.iter().map(|rounds| rounds.load(Relaxed)).collect();
                let has_gone_on = |at: usize| rounds[at].load(Relaxed) > before[at] || threads[at].is_finished();
                eventually_eq("each program to go on", true, || Ok(kill % 4 > 0 || (0..threads.len()).all(has_gone_on)))
            });
            is_over.store(true, Relaxed);
            if outcome.is_err() {
                device::abort(MOUNT.as_ref()).ok();
            }
            outcome.and(threads.into_iter().try_for_each(|thread| joined(thread.join())))
        })
    }

    /// Call it before a file is open for writing, since starting a process closes it.
    pub fn mapper(&self) -> Result<Mapper> {
        let mut command = process::Command::new(format!("/proc/self/fd/{}", self.program.as_raw_fd()));
        Ok(Mapper(Mutex::new(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?)))
    }

    pub fn change(&self, change: Change) -> Result<Counts> {
        self.call(Command::Store(STORE.into(), change))
    }

    pub fn counts(&self) -> Result<Counts> {
        self.change(Change::DelayMillis(self.delay_millis))
    }

    pub fn report(&self) -> Result<Report> {
        self.call(Command::Report)
    }

    /// Puts a new version of each key.
    pub fn put_all(&mut self, keys: &[String], size: u64) -> Result<()> {
        for key in keys {
            self.seeds += 1;
            self.objects.insert(key.clone(), MockObject { seed: self.seeds, size });
        }
        self.change(Change::Objects(keys.iter().map(|key| (key.clone(), Some(self.objects[key]))).collect())).map(drop)
    }

    pub fn put(&mut self, key: &str, size: u64) -> Result<MockObject> {
        self.put_all(&[key.into()], size).map(|()| self.objects[key])
    }

    pub fn put_many(&mut self, prefix: &str, count: usize, size: u64) -> Result<Vec<String>> {
        let keys: Vec<String> = (0..count).map(|number| format!("{prefix}{number:06}")).collect();
        self.put_all(&keys, size).map(|()| keys)
    }

    /// Fails unless the file is what the test has put.
    pub fn check(&self, key: &str) -> Result<()> {
        check_whole(&File::open(path(key))?, self.objects[key]).with_context(|| key.to_owned())
    }

    pub fn saved(&self) -> Result<Saved> {
        self.call(Command::Save(STORE.into(), "/tmp".into()))
    }

    /// An object's bytes, from the store itself.
    pub fn stored(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let read = |object: &MockObject| {
            fs::read(format!("/tmp/{}", object.seed)).unwrap_or_else(|_| object.bytes(0..object.size))
        };
        Ok(self.saved()?.objects.get(key).map(read))
    }
}

/// Makes the next read of a file reach the server.
pub fn drop_pages(file: &File) -> Result<()> {
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

pub fn list(folder: &str) -> Result<Vec<String>> {
    fs::read_dir(path(folder))?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}
