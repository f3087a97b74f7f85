//! The file system over mock stores, steered through standard input. It ends with that input, or at its time limit.

mod durable;
mod mapping;
mod protocol;
mod registrar;

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::CString;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use forebay_fs::mock::{Contents, MockObject, MockStore};
use forebay_fs::{Filesystem, Mount};
use forebay_fs_api::settings::{FreeSpace, Passthrough, Settings};
use prometheus_client::registry::Registry;
use rustix::mount::MountFlags;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::mapping::Mapping;
use crate::protocol::{Change, Command, Config, Saved};
use crate::registrar::Registrar;

const TIME_LIMIT: Duration = Duration::from_secs(300);

struct Server {
    runtime: Runtime,
    stores: BTreeMap<String, Arc<MockStore>>,
    /// Several stand for several nodes. Commands go to the first.
    filesystems: Vec<Filesystem>,
    mapping: Option<Mapping>,
}

fn main() -> Result<(), Box<dyn Error>> {
    std::thread::spawn(|| {
        std::thread::sleep(TIME_LIMIT);
        std::process::exit(1);
    });
    let mut server = Server { runtime: runtime()?, stores: BTreeMap::new(), filesystems: Vec::new(), mapping: None };
    for line in std::io::stdin().lines() {
        let answer = server.run(serde_json::from_str(&line?)?).map_err(|error| error.to_string());
        println!("{}", json!(answer));
    }
    std::process::exit(0)
}

impl Server {
    fn run(&mut self, command: Command) -> Result<Value, Box<dyn Error>> {
        Ok(match command {
            Command::Store(name, change) => {
                let mut state = self.stores.entry(name).or_default().state();
                match change {
                    Change::Objects(objects) => {
                        for (key, object) in objects {
                            state.contents.objects.remove(&key);
                            state.contents.objects.extend(object.map(|object| (key, object)));
                        }
                        state.observer.iter().for_each(|observe| observe(&state.contents));
                    }
                    Change::Fault(fault) => state.fault = fault,
                    Change::DelayMillis(millis) => state.delay = Duration::from_millis(millis),
                    Change::ChangesUntilSilence(changes) => state.changes_until_silence = Some(changes),
                    Change::KeepIn(folder) => durable::keep_in(&folder, &mut state)?,
                    Change::CannotCopy => state.cannot_copy = true,
                    Change::Commit(commit) => state.commit = Some(commit),
                }
                json!(state.counts)
            }
            Command::Tmpfs(path, bytes) => {
                let options = CString::new(format!("size={bytes}"))?;
                json!(rustix::mount::mount("tmpfs", path, "tmpfs", MountFlags::empty(), options.as_c_str())?)
            }
            Command::Start(config, folder) => {
                let filesystem =
                    Filesystem::open(settings(&config), self.mounts(&config), self.runtime.handle().clone())?;
                let session = filesystem.mount(&folder)?;
                std::thread::spawn(move || {
                    session.wait();
                    std::process::exit(1);
                });
                self.filesystems.push(filesystem);
                Value::Null
            }
            Command::StartOnDescriptor(config, folder) => {
                let device = std::fs::File::options().read(true).write(true).open("/dev/fuse")?;
                let options =
                    format!("fd={},rootmode=40000,user_id=0,group_id=0,default_permissions", device.as_raw_fd());
                let options = CString::new(options)?;
                rustix::mount::mount("test", folder, "fuse", MountFlags::RDONLY, options.as_c_str())?;
                let filesystem =
                    Filesystem::open(settings(&config), self.mounts(&config), self.runtime.handle().clone())?;
                filesystem.serve(device.into())?;
                self.filesystems.push(filesystem);
                Value::Null
            }
            Command::Resume { config, device, state, registrar } => {
                let mounts = self.mounts(&config);
                let resume = || {
                    Filesystem::resume(
                        settings(&config),
                        mounts.clone(),
                        self.runtime.handle().clone(),
                        inherited(state)?,
                    )
                };
                // The predecessor's output may close a moment before its locks do.
                let filesystem = loop {
                    match resume() {
                        Err(forebay_fs::Error::InUse(_)) => std::thread::sleep(Duration::from_millis(1)),
                        resumed => break resumed?,
                    }
                };
                filesystem.serve_with(inherited(device)?, Arc::new(Registrar(registrar)))?;
                self.filesystems.push(filesystem);
                Value::Null
            }
            Command::CheckMapping(path, object) => {
                let mapping = self.mapping.take().map_or_else(|| Mapping::new(&std::fs::File::open(path)?), Ok)?;
                if mapping.bytes() != object.bytes(0..object.size) {
                    return Err("the mapping has wrong bytes".into());
                }
                json!(self.mapping.insert(mapping).release_pages()?)
            }
            Command::WriteMapping(path, offset, bytes) => {
                Mapping::writable(&std::fs::File::options().read(true).write(true).open(path)?)?.write(offset, &bytes);
                Value::Null
            }
            Command::HandOver => {
                self.filesystem()?.hand_over();
                Value::Null
            }
            Command::Apply(config) => {
                let mounts = self.mounts(&config);
                json!(self.filesystem()?.apply(settings(&config), mounts)?)
            }
            Command::Report => json!(self.filesystem()?.report()),
            Command::Metrics => {
                let mut registry = Registry::default();
                self.filesystem()?.register_metrics(&mut registry);
                let mut text = String::new();
                prometheus_client::encoding::text::encode(&mut text, &registry)?;
                json!(text)
            }
            Command::Evict(path) => json!(self.filesystem()?.evict(&path)?),
            Command::Close => json!(self.filesystem()?.close()?),
            Command::Save(name, folder) => {
                let Contents { objects, uploads, written, numbers } =
                    self.stores.entry(name).or_default().state().contents.clone();
                for (seed, (_, bytes)) in written {
                    let path = folder.join(seed.to_string());
                    if !path.exists() {
                        std::fs::write(path, bytes)?;
                    }
                }
                json!(Saved { objects, uploads: uploads.into_keys().collect(), numbers })
            }
            Command::Restore(name, folder, Saved { objects, uploads, numbers }) => {
                let read = |object: &MockObject| {
                    Some((
                        object.seed,
                        (String::new(), std::fs::read(folder.join(object.seed.to_string())).ok()?.into()),
                    ))
                };
                let written = objects.values().filter_map(read).collect();
                let uploads = uploads.into_iter().map(|id| (id, BTreeMap::new())).collect();
                self.stores.entry(name).or_default().state().contents = Contents { objects, uploads, written, numbers };
                Value::Null
            }
            Command::Flush => json!(self.filesystem()?.flush()?),
        })
    }

    fn filesystem(&self) -> Result<&Filesystem, &'static str> {
        self.filesystems.first().ok_or("it has not been started")
    }

    fn mounts(&mut self, config: &Config) -> Vec<Mount> {
        let mount = |(path, name): &(String, String)| Mount {
            path: path.clone(),
            identity: name.clone(),
            is_writable: config.writable.contains(path),
            store: self.stores.entry(name.clone()).or_default().clone(),
        };
        config.mounts.iter().map(mount).collect()
    }
}

fn settings(config: &Config) -> Settings {
    Settings {
        min_free_space: FreeSpace::Bytes(config.min_free_bytes),
        memory_bytes: config.memory_bytes,
        is_writable: !config.writable.is_empty(),
        metadata_ttl: Duration::from_millis(config.ttl_millis),
        timeout: Duration::from_millis(config.timeout_millis),
        bytes_per_second: config.bytes_per_second,
        passthrough: match config.passthrough {
            None => Passthrough::Auto,
            Some(true) => Passthrough::On,
            Some(false) => Passthrough::Off,
        },
        uid: config.uid,
        ..Settings::new(config.cache.clone())
    }
}

#[allow(unsafe_code, reason = "an inherited descriptor is only a number")]
fn inherited(descriptor: i32) -> forebay_fs::Result<OwnedFd> {
    // SAFETY: the test has left it open for this process, which never closes it.
    let copy = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned();
    copy.map_err(|error| forebay_fs::Error::Other(error.to_string()))
}

/// With as few threads as the real program has.
fn runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).max_blocking_threads(32).enable_all().build()
}
