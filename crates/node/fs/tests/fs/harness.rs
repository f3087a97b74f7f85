//! A server to test, and the ways in which programs read from it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use forebay_fs::mock::{Counts, Fault, MockObject};
use forebay_fs_api::report::Report;
use forebay_fs_api::settings::CacheFolder;
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

pub use crate::mapping::Mapping;
use crate::protocol::{Change, Command, Config, Saved};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
/// The store that is mounted at `/` unless a test says otherwise.
pub const STORE: &str = "bucket";

pub struct Harness {
    pub config: Config,
    /// What [`STORE`] holds.
    pub objects: BTreeMap<String, MockObject>,
    server: Server,
    seeds: u64,
    folder: TempDir,
}

struct Server(Child);

impl Server {
    fn spawn() -> Result<Self> {
        let mut command = process::Command::new("unshare");
        command.args(["--mount", "--propagation=private", env!("CARGO_BIN_EXE_forebay-fs-test-server")]);
        Ok(Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    fn kill(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a test on a harness that is yet to be started.
pub fn with_harness(test: impl FnOnce(&mut Harness) -> Result<()>) -> Result<()> {
    if !rustix::process::geteuid().is_root() || !Path::new("/dev/fuse").exists() {
        return forebay_testkit::skip("mounting needs root and /dev/fuse");
    }
    // Otherwise each program that another test starts would close this one's files, and so sync them.
    #[allow(deprecated, reason = "no descriptor passes between tests")]
    rustix::thread::unshare(rustix::thread::UnshareFlags::FILES)?;
    // Unlike the system's folder for temporary files, this is on a disk.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fs::create_dir(folder.path().join("mount"))?;
    let config = default_config(folder.path().join("cache"));
    test(&mut Harness { config, objects: BTreeMap::new(), server: Server::spawn()?, seeds: 0, folder })
}

pub fn default_config(cache: PathBuf) -> Config {
    Config {
        cache: vec![CacheFolder { path: cache, quota: 512 * MIB }],
        mounts: vec![("/".into(), STORE.into())],
        writable: Vec::new(),
        min_free_bytes: 0,
        memory_bytes: 256 * MIB,
        ttl_millis: 600_000,
        timeout_millis: 60_000,
        bytes_per_second: None,
        passthrough: None,
        uid: 0,
    }
}

/// Runs a test with passthrough, as far as the kernel has it, and then without.
pub fn in_both_read_modes(test: impl Fn(&mut Harness) -> Result<()>) -> Result<()> {
    [true, false].into_iter().try_for_each(|passthrough| {
        let with_read_mode = |harness: &mut Harness| {
            harness.config.passthrough = Some(passthrough);
            test(harness)
        };
        with_harness(with_read_mode).with_context(|| format!("passthrough: {passthrough}"))
    })
}

impl Harness {
    pub fn call<T: DeserializeOwned>(&mut self, command: Command) -> Result<T> {
        let line = serde_json::to_string(&command)? + "\n";
        self.server.0.stdin.as_mut().context("no input")?.write_all(line.as_bytes())?;
        let mut answer = String::new();
        BufReader::new(self.server.0.stdout.as_mut().context("no output")?).read_line(&mut answer)?;
        serde_json::from_str::<Result<T, String>>(&answer)
            .context("the server has ended")?
            .map_err(|error| anyhow!(error))
    }

    pub fn start(&mut self) -> Result<()> {
        self.call(Command::Start(self.config.clone(), self.folder.path().join("mount")))
    }

    pub fn apply(&mut self) -> Result<()> {
        self.call(Command::Apply(self.config.clone()))
    }

    /// Kills the server. Its successor has the same objects, a healthy store and counts of zero, and is not started.
    pub fn kill(&mut self) -> Result<()> {
        let saved = self.saved()?;
        self.server.kill();
        self.server = Server::spawn()?;
        self.call(Command::Restore(STORE.into(), self.scratch("saved"), saved))
    }

    /// What [`STORE`] holds now, with all that has been written to it.
    pub fn saved(&mut self) -> Result<Saved> {
        fs::create_dir_all(self.scratch("saved"))?;
        self.call(Command::Save(STORE.into(), self.scratch("saved")))
    }

    pub fn keys(&mut self) -> Result<Vec<String>> {
        Ok(self.saved()?.objects.into_keys().collect())
    }

    /// An object's bytes, from the store itself.
    pub fn stored(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        let saved = self.saved()?;
        let read = |object: MockObject| {
            fs::read(self.scratch("saved").join(object.seed.to_string()))
                .unwrap_or_else(|_| object.bytes(0..object.size))
        };
        Ok(saved.objects.get(key).copied().map(read))
    }

    /// Starts it with `/` writable.
    pub fn start_writable(&mut self) -> Result<()> {
        self.config.writable = vec!["/".into()];
        self.start()
    }

    /// Starts another file system on the same store, with a cache of its own, and returns its root.
    pub fn start_other_node(&mut self) -> Result<PathBuf> {
        let mut config = self.config.clone();
        let folder = self.scratch("other-mount");
        config.cache[0].path = self.scratch("other-cache");
        fs::create_dir(&folder)?;
        self.call::<()>(Command::Start(config, folder.clone()))?;
        Ok(self.inside(&folder))
    }

    /// Flushes, kills and starts.
    pub fn restart(&mut self) -> Result<()> {
        self.call::<()>(Command::Flush)?;
        self.kill()?;
        self.start()
    }

    pub fn change(&mut self, change: Change) -> Result<Counts> {
        self.call(Command::Store(STORE.into(), change))
    }

    /// Puts a new version of each key.
    pub fn put_all(&mut self, keys: &[String], size: u64) -> Result<()> {
        let mut objects = Vec::new();
        for key in keys {
            self.seeds += 1;
            let object = MockObject { seed: self.seeds, size };
            self.objects.insert(key.clone(), object);
            objects.push((key.clone(), Some(object)));
        }
        self.change(Change::Objects(objects)).map(drop)
    }

    pub fn put(&mut self, key: &str, size: u64) -> Result<MockObject> {
        self.put_all(&[key.into()], size)?;
        Ok(self.objects[key])
    }

    /// Puts `count` objects whose keys have this start, and returns the keys in order.
    pub fn put_many(&mut self, prefix: &str, count: usize, size: u64) -> Result<Vec<String>> {
        let keys: Vec<String> = (0..count).map(|number| format!("{prefix}{number:06}")).collect();
        self.put_all(&keys, size)?;
        Ok(keys)
    }

    pub fn delete(&mut self, key: &str) -> Result<()> {
        self.objects.remove(key);
        self.change(Change::Objects(vec![(key.into(), None)])).map(drop)
    }

    pub fn fail(&mut self, fault: Option<Fault>) -> Result<()> {
        self.change(Change::Fault(fault)).map(drop)
    }

    pub fn counts(&mut self) -> Result<Counts> {
        self.change(Change::Objects(Vec::new()))
    }

    pub fn report(&mut self) -> Result<Report> {
        self.call(Command::Report)
    }

    /// A path of the server's namespace, from outside.
    pub fn inside(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.server.0.id(), path.display()).into()
    }

    /// The server's mount namespace.
    pub fn namespace(&self) -> io::Result<File> {
        File::open(format!("/proc/{}/ns/mnt", self.server.0.id()))
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.inside(&self.scratch("mount")).join(name)
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        File::open(self.path(name))
    }

    /// Fails unless the file is what the store has now.
    pub fn check(&self, key: &str) -> Result<()> {
        check_whole(&self.open(key)?, self.objects[key]).with_context(|| key.to_owned())
    }

    /// The same, with nothing from the kernel's page cache.
    pub fn check_uncached(&self, key: &str) -> Result<()> {
        rustix::fs::fadvise(self.open(key)?, 0, None, rustix::fs::Advice::DontNeed)?;
        self.check(key)
    }

    pub fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        fs::read_dir(self.path(folder))?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    /// The cache's files of objects' data.
    pub fn data_files(&self) -> Vec<PathBuf> {
        let folders = self.config.cache.iter().map(|folder| self.inside(&folder.path).join("forebay-native/data"));
        folders.flat_map(|folder| everything_under(&folder)).filter(|path| path.is_file()).collect()
    }
}

fn everything_under(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.flat_map(|entry| everything_under(&entry.path())).chain([path.to_owned()]).collect()
}

/// As `du` counts. Names are read first and files examined later, so a file and its successor are not both counted.
pub fn disk_usage(folder: &Path) -> u64 {
    everything_under(folder).iter().filter_map(|path| path.metadata().ok()).map(|file| file.blocks() * 512).sum()
}

pub fn check_range(file: &File, object: MockObject, range: Range<u64>) -> Result<()> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    assert!(bytes == object.bytes(range.clone()), "wrong bytes in {range:?} of {object:?}");
    Ok(())
}

pub fn check_whole(file: &File, object: MockObject) -> Result<()> {
    let size = file.metadata()?.len();
    ensure!(size == object.size, "it has {size} bytes, not {}", object.size);
    for start in (0..size).step_by(MIB as usize) {
        check_range(file, object, start..size.min(start + MIB))?;
    }
    ensure!(file.read_at(&mut [0], size)? == 0, "it goes on past its size");
    Ok(())
}

/// Closes a file, with the error that dropping it would hide.
#[allow(unsafe_code, reason = "close has no safe wrapper that gives its error")]
pub fn close(file: File) -> io::Result<()> {
    let descriptor = std::os::fd::IntoRawFd::into_raw_fd(file);
    unsafe extern "C" {
        fn close(descriptor: i32) -> i32;
    }
    // SAFETY: nothing else owns the descriptor.
    if unsafe { close(descriptor) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Bytes that differ from those of every other seed.
pub fn content(seed: u64, size: u64) -> Vec<u8> {
    MockObject { seed: 100_000 + seed, size }.bytes(0..size)
}

/// A thread's value, or its panic.
pub fn joined<T>(result: std::thread::Result<T>) -> T {
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn errno<T>(result: Result<T, impl Into<anyhow::Error>>) -> Option<Errno> {
    let error = result.err()?.into();
    error.downcast_ref().copied().or_else(|| Errno::from_io_error(error.downcast_ref()?))
}
