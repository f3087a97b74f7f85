//! Answering the kernel's requests. What the cache can answer is answered on the thread that took it, and what needs a
//! store becomes a task, so no thread ever waits for a store.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use forebay_fs_api::load;
use forebay_fs_api::report::is_valid_name;
use forebay_fs_api::settings::{Passthrough, Settings};
use prometheus_client::metrics::histogram::Histogram;
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::abi::{self, InHeader, InterruptIn, IoctlIn, IoctlOut, OpenOut, ReadIn, feature, opcode};
use super::device::Device;
use super::opens::Opens;
use super::replies::{self, Ownership};
use super::waiting::Waiting;
use crate::cache::Buffer;
use crate::error::{Error, Result};
use crate::load::Loads;
use crate::read::{Reader, Started};
use crate::tree::{Answer, Tree};

pub struct Server {
    pub(super) device: Arc<Device>,
    pub(super) tree: Arc<Tree>,
    reader: Arc<Reader>,
    loads: Arc<Loads>,
    opens: Opens,
    waiting: Arc<Waiting>,
    ownership: Ownership,
    passthrough: Passthrough,
    /// What `INIT` agreed on.
    features: AtomicU64,
    /// For each of [`TIMED`].
    durations: [Histogram; TIMED.len()],
}

const TIMED: [(u32, &str); 4] =
    [(opcode::LOOKUP, "lookup"), (opcode::OPEN, "open"), (opcode::READ, "read"), (opcode::READDIRPLUS, "readdir")];

/// A request that is owed one reply.
#[derive(Clone, Copy)]
struct Request {
    header: InHeader,
    received: Instant,
}

/// Why a request gets an errno.
enum Refusal {
    /// It is the right answer.
    Expected(Errno),
    Failed(Error),
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self::Expected(errno)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn parse<T: FromBytes>(body: &[u8]) -> Result<(T, &[u8]), Errno> {
    T::read_from_prefix(body).map_err(|_| Errno::INVAL)
}

impl Server {
    pub fn new(
        descriptor: std::os::fd::OwnedFd,
        (tree, reader, loads): (Arc<Tree>, Arc<Reader>, Arc<Loads>),
        settings: &Settings,
    ) -> Self {
        let device = Arc::new(Device::new(descriptor));
        Self {
            opens: Opens::new(tree.clone(), reader.clone(), device.clone(), settings.passthrough),
            durations: TIMED.map(|(_, name)| tree.metrics.request_duration(name)),
            device,
            tree,
            reader,
            loads,
            waiting: Arc::default(),
            ownership: Ownership::new(settings),
            passthrough: settings.passthrough,
            features: AtomicU64::new(0),
        }
    }

    /// Takes one message. It must run within the runtime's context.
    pub(super) fn handle(self: &Arc<Self>, message: &[u8], buffer: &mut Buffer) {
        let Ok((header, body)) = parse::<InHeader>(message) else { return };
        let request = Request { header, received: Instant::now() };
        if let Err(refusal) = self.dispatch(request, body, buffer) {
            self.refuse(request, refusal);
        }
    }

    fn dispatch(self: &Arc<Self>, request: Request, body: &[u8], buffer: &mut Buffer) -> Result<(), Refusal> {
        let inode = request.header.inode;
        match request.header.opcode {
            opcode::INIT => self.init(request, body)?,
            opcode::LOOKUP => self.lookup(request, body)?,
            opcode::GETATTR => {
                self.reply(request, &[self.ownership.attr_out(&self.tree.attributes(inode)?).as_bytes()])
            }
            opcode::OPEN => self.open(request)?,
            opcode::READ => self.read(request, parse(body)?.0, buffer)?,
            opcode::RELEASE => {
                self.opens.release(inode);
                self.reply(request, &[]);
            }
            opcode::OPENDIR if !self.has(feature::NO_OPENDIR_SUPPORT) => {
                let opened = OpenOut { flags: abi::FOPEN_KEEP_CACHE | abi::FOPEN_CACHE_DIR, ..OpenOut::default() };
                self.reply(request, &[opened.as_bytes()]);
            }
            opcode::READDIR | opcode::READDIRPLUS => self.readdir(request, parse(body)?.0)?,
            opcode::RELEASEDIR | opcode::DESTROY => self.reply(request, &[]),
            opcode::STATFS => {
                let cached = self.tree.metrics.cached_bytes.get().unsigned_abs();
                self.reply(request, &[replies::statfs(self.tree.cache.capacity(), cached).as_bytes()]);
            }
            opcode::IOCTL => self.ioctl(request, body)?,
            // This makes the kernel send it again if its request is still unanswered, and on its way to a task.
            opcode::INTERRUPT if !self.waiting.interrupt(parse::<InterruptIn>(body)?.0.unique) => {
                std::thread::sleep(Duration::from_millis(1));
                return Err(Errno::AGAIN.into());
            }
            opcode::INTERRUPT | opcode::FORGET | opcode::BATCH_FORGET => {}
            code if opcode::CHANGES.contains(&code) => return Err(Errno::ROFS.into()),
            // The kernel then does without, and does not ask again.
            _ => return Err(Errno::NOSYS.into()),
        }
        Ok(())
    }

    fn has(&self, feature: u64) -> bool {
        self.features.load(Relaxed) & feature != 0
    }

    fn init(&self, request: Request, body: &[u8]) -> Result<(), Errno> {
        let (reply, features) = super::init::negotiate(body, self.passthrough)?;
        self.features.store(features, Relaxed);
        let why = match self.passthrough {
            Passthrough::Off => "the settings say so",
            _ if self.has(feature::PASSTHROUGH) => "the kernel has it",
            _ => "the kernel lacks it",
        };
        self.opens.set_passthrough(self.has(feature::PASSTHROUGH), why);
        self.reply(request, &[reply.as_bytes()]);
        Ok(())
    }

    fn lookup(self: &Arc<Self>, request: Request, body: &[u8]) -> Result<(), Refusal> {
        let name = CStr::from_bytes_until_nul(body).map_err(|_| Errno::INVAL)?.to_str().map_err(|_| Errno::NOENT)?;
        if !is_valid_name(name) {
            return Err(if name.len() > 255 { Errno::NAMETOOLONG } else { Errno::NOENT }.into());
        }
        let reply = |server: &Self, request: Request, answer: Answer| {
            answer.found.iter().for_each(|found| server.opens.note_told(found));
            server.reply(request, &[server.ownership.entry_out(&answer).as_bytes()]);
            Ok(())
        };
        match self.tree.lookup_cached(request.header.inode, name)? {
            Some(answer) => reply(self, request, answer)?,
            None => self.reply_later(request, self.tree.clone().lookup(request.header.inode, name.into()), reply),
        }
        Ok(())
    }

    fn open(&self, request: Request) -> Result<(), Refusal> {
        let opened = self.opens.open(request.header.inode)?.ok_or(Errno::NOSYS)?;
        self.observe(request);
        if !self.device.reply(request.header.unique, &[opened.as_bytes()]) {
            self.opens.release(request.header.inode);
        }
        Ok(())
    }

    fn read(self: &Arc<Self>, request: Request, read: ReadIn, buffer: &mut Buffer) -> Result<()> {
        match self.reader.read(request.header.inode, read.offset..read.offset + u64::from(read.size), buffer)? {
            Started::Done(bytes) => self.reply(request, &[bytes]),
            Started::Pending(pending) => {
                self.reply_later(request, self.reader.clone().finish(pending), |server, request, parts| {
                    server.reply(request, &parts.iter().map(|part| &part[..]).collect::<Vec<_>>());
                    Ok(())
                });
            }
        }
        Ok(())
    }

    fn readdir(self: &Arc<Self>, request: Request, read: ReadIn) -> Result<()> {
        let InHeader { inode, opcode, .. } = request.header;
        let reply = move |server: &Self, request: Request, validity: Duration| {
            let validity = (opcode == opcode::READDIRPLUS).then_some(validity);
            let most = replies::most_entries(read.size as usize, validity.is_some());
            let entries = server.tree.readdir(inode, read.offset, most)?;
            entries.iter().for_each(|entry| server.opens.note_told(&entry.attributes));
            server.reply(request, &[&server.ownership.entries(&entries, read.size as usize, validity)]);
            Ok(())
        };
        if let Some(validity) = self.tree.prepare_readdir_cached(inode, read.offset)? {
            return reply(self, request, validity);
        }
        let tree = self.tree.clone();
        self.reply_later(request, async move { tree.prepare_readdir(inode).await }, reply);
        Ok(())
    }

    fn ioctl(&self, request: Request, body: &[u8]) -> Result<(), Errno> {
        let (ioctl, message) = parse::<IoctlIn>(body)?;
        if ioctl.command != load::IOCTL {
            return Err(Errno::NOTTY);
        }
        let call = serde_json::from_slice(message).map_err(|_| Errno::INVAL)?;
        let progress = load::encode(&self.loads.call(request.header.inode, call)).map_err(|_| Errno::OVERFLOW)?;
        self.reply(request, &[IoctlOut::default().as_bytes(), &progress]);
        Ok(())
    }

    fn reply_later<T: Send + 'static>(
        self: &Arc<Self>,
        request: Request,
        work: impl Future<Output = Result<T>> + Send + 'static,
        reply: impl FnOnce(&Self, Request, T) -> Result<()> + Send + 'static,
    ) {
        let work = self.waiting.run(request.header.unique, work);
        let server = self.clone();
        tokio::spawn(async move {
            match work.await.map(|result| result.and_then(|value| reply(&server, request, value))) {
                Some(Ok(())) => {}
                Some(Err(error)) => server.refuse(request, error.into()),
                None => server.refuse(request, Errno::INTR.into()),
            }
        });
    }

    fn reply(&self, request: Request, parts: &[&[u8]]) {
        self.device.reply(request.header.unique, parts);
        self.observe(request);
    }

    fn refuse(&self, request: Request, refusal: Refusal) {
        let errno = match refusal {
            Refusal::Expected(errno) => errno,
            Refusal::Failed(error) => {
                tracing::debug!(%error, request.header.opcode, request.header.inode, "a request failed");
                self.tree.metrics.errors.inc();
                error.errno()
            }
        };
        self.device.reply_error(request.header.unique, errno);
        self.observe(request);
    }

    fn observe(&self, request: Request) {
        if let Some(position) = TIMED.iter().position(|(opcode, _)| *opcode == request.header.opcode) {
            self.durations[position].observe(request.received.elapsed().as_secs_f64());
        }
    }
}
