//! Answering the kernel's requests. What the cache can answer is answered on the thread that took it, and what needs a
//! store becomes a task, so no thread ever waits for a store.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_fs_api::load;
use forebay_fs_api::report::is_valid_name;
use forebay_fs_api::settings::{Passthrough, Settings};
use prometheus_client::metrics::histogram::Histogram;
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::components::Components;
use super::opens::Opens;
use super::replies::{self, Ownership};
use super::waiting::Waiting;
use crate::cache::Buffer;
use crate::error::{Error, Result};
use crate::kernel::abi::{self, HandleIn, InHeader, InterruptIn, IoctlIn, IoctlOut, OpenOut, ReadIn, feature, opcode};
use crate::kernel::device::Device;
use crate::load::Loads;
use crate::read::{Reader, Started};
use crate::state::{Record, Word};
use crate::tree::{Answer, DirEntry, Tree};
use crate::write::Writes;

pub struct Server {
    pub(super) device: Arc<Device>,
    pub(super) tree: Arc<Tree>,
    reader: Arc<Reader>,
    pub(super) loads: Arc<Loads>,
    pub(super) writes: Arc<Writes>,
    opens: Arc<Opens>,
    pub(super) waiting: Arc<Waiting>,
    pub(super) ownership: Ownership,
    /// As they were at the start.
    settings: Settings,
    /// For each of [`TIMED`].
    durations: [Histogram; TIMED.len()],
}

/// The size that a writable file system shows, since a store has none and a file may be larger than the cache.
const WRITABLE_BYTES: u64 = 1 << 50;

const TIMED: [(u32, &str); 7] = [
    (opcode::WRITE, "write"),
    (opcode::FLUSH, "close"),
    (opcode::FSYNC, "fsync"),
    (opcode::LOOKUP, "lookup"),
    (opcode::OPEN, "open"),
    (opcode::READ, "read"),
    (opcode::READDIRPLUS, "readdir"),
];

/// A request, which must get exactly one reply.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) header: InHeader,
    /// Whether a predecessor had taken it.
    pub(super) is_replayed: bool,
    received: Instant,
}

/// Why a request gets an errno.
pub(super) enum Refusal {
    /// The errno is a normal answer, and not a failure.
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
        match error {
            Error::Refused(errno) => Self::Expected(errno),
            error => Self::Failed(error),
        }
    }
}

pub(super) fn parse<T: FromBytes>(body: &[u8]) -> Result<(T, &[u8]), Errno> {
    T::read_from_prefix(body).map_err(|_| Errno::INVAL)
}

impl Server {
    pub(crate) fn new(device: Arc<Device>, components: &Components) -> Self {
        let Components { tree, reader, loads, writes, opens, waiting, settings, .. } = components;
        Self {
            opens: opens.clone(),
            durations: TIMED.map(|(_, name)| tree.metrics.request_duration(name)),
            device,
            tree: tree.clone(),
            reader: reader.clone(),
            loads: loads.clone(),
            writes: writes.clone(),
            waiting: waiting.clone(),
            ownership: Ownership::new(settings),
            settings: settings.clone(),
        }
    }

    /// Takes one message, with its record if it is replayed. It must run within the runtime's context.
    pub(super) fn handle(self: &Arc<Self>, message: &[u8], buffer: &mut Buffer, replayed: Option<Record>) {
        let Ok((header, body)) = parse::<InHeader>(message) else { return };
        let request = Request { header, is_replayed: replayed.is_some(), received: Instant::now() };
        if let Err(refusal) = self.dispatch(request, body, buffer) {
            self.refuse(request, refusal);
        }
        let record = || replayed.unwrap_or_else(|| super::replay::save(&self.tree.state, header.unique, 0, message));
        self.waiting.keep(header.unique, record);
    }

    fn dispatch(self: &Arc<Self>, request: Request, body: &[u8], buffer: &mut Buffer) -> Result<(), Refusal> {
        let inode = request.header.inode;
        let is_writable = self.tree.cache.is_writable;
        if is_writable && self.dispatch_change(request, body)? {
            return Ok(());
        }
        match request.header.opcode {
            opcode::INIT => self.init(request, body)?,
            opcode::LOOKUP => self.lookup(request, body)?,
            opcode::GETATTR => {
                self.reply(request, &[self.ownership.attr_out(&self.tree.attributes(inode)?).as_bytes()])
            }
            opcode::OPEN => self.open(request)?,
            opcode::READ => self.read(request, parse(body)?.0, buffer)?,
            opcode::RELEASE => {
                self.opens.release(inode, parse::<HandleIn>(body)?.0.handle);
                self.reply(request, &[]);
            }
            opcode::OPENDIR if is_writable && self.tree.is_writable(inode)? => {
                let opened = OpenOut { handle: request.header.unique, ..OpenOut::default() };
                self.reply(request, &[opened.as_bytes()]);
            }
            opcode::OPENDIR if is_writable || !self.has(feature::NO_OPENDIR_SUPPORT) => {
                let opened = OpenOut { flags: abi::FOPEN_KEEP_CACHE | abi::FOPEN_CACHE_DIR, ..OpenOut::default() };
                self.reply(request, &[opened.as_bytes()]);
            }
            opcode::READDIR | opcode::READDIRPLUS => self.readdir(request, parse(body)?.0)?,
            opcode::RELEASEDIR => {
                self.tree.close_folder(parse(body)?.0);
                self.reply(request, &[]);
            }
            opcode::DESTROY => self.reply(request, &[]),
            opcode::STATFS if is_writable => self.reply(request, &[replies::statfs(WRITABLE_BYTES, 0).as_bytes()]),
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
            // The kernel then stops sending this kind of request.
            _ => return Err(Errno::NOSYS.into()),
        }
        Ok(())
    }

    fn has(&self, feature: u64) -> bool {
        self.tree.state.get(Word::Features) & feature != 0
    }

    fn init(&self, request: Request, body: &[u8]) -> Result<(), Errno> {
        let (reply, features) = super::init::negotiate(body, &self.settings, self.tree.state.mount_options())?;
        self.tree.state.set(Word::Features, features);
        let cause = match self.settings.passthrough {
            Passthrough::Off => "the settings say so",
            _ if self.tree.cache.is_writable => "the file system is writable",
            _ if self.has(feature::PASSTHROUGH) => "the kernel has it",
            _ => "the kernel lacks it",
        };
        self.opens.set_passthrough(self.has(feature::PASSTHROUGH), cause);
        self.reply(request, &[reply.as_bytes()]);
        Ok(())
    }

    fn lookup(self: &Arc<Self>, request: Request, body: &[u8]) -> Result<(), Refusal> {
        let name = CStr::from_bytes_until_nul(body).map_err(|_| Errno::INVAL)?.to_str().map_err(|_| Errno::NOENT)?;
        if !is_valid_name(name) {
            return Err(if name.len() > 255 { Errno::NAMETOOLONG } else { Errno::NOENT }.into());
        }
        let reply = |server: &Self, request: Request, answer: Answer| {
            answer.found.iter().for_each(|found| server.opens.record_reported(found));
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
        let opened = self.opens.open(request.header.inode, request.header.unique)?.ok_or(Errno::NOSYS)?;
        self.observe(request);
        if !self.device.reply(request.header.unique, &[opened.as_bytes()]) {
            self.opens.release(request.header.inode, opened.handle);
        }
        Ok(())
    }

    fn read(self: &Arc<Self>, request: Request, read: ReadIn, buffer: &mut Buffer) -> Result<()> {
        let inode = request.header.inode;
        let range = read.offset..read.offset + u64::from(read.size);
        if self.tree.cache.is_writable && self.writes.has_draft(inode) {
            self.reply_later(request, self.writes.clone().read(inode, range), |server, request, bytes| {
                server.reply(request, &[&bytes]);
                Ok(())
            });
            return Ok(());
        }
        match self.reader.read(inode, range, buffer)? {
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
        let has_attributes = opcode == opcode::READDIRPLUS;
        let most = replies::most_entries(read.size as usize, has_attributes);
        let send = move |server: &Self, request: Request, entries: Vec<DirEntry>| {
            entries.iter().for_each(|entry| server.opens.record_reported(&entry.attributes));
            server.reply(request, &[&server.ownership.entries(&entries, read.size as usize, has_attributes)]);
            Ok(())
        };
        if read.handle != 0 {
            self.reply_later(request, self.tree.clone().readdir_writable(inode, read.handle, read.offset, most), send);
            return Ok(());
        }
        let reply = move |server: &Self, request: Request, validity: Duration| {
            send(server, request, server.tree.readdir(inode, read.offset, most, validity)?)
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
        let registration = self.waiting.register(request.header.unique);
        let server = self.clone();
        tokio::spawn(async move {
            match registration
                .unless_interrupted(work)
                .await
                .map(|result| result.and_then(|value| reply(&server, request, value)))
            {
                Some(Ok(())) => {}
                Some(Err(error)) => server.refuse(request, error.into()),
                None => server.refuse(request, Errno::INTR.into()),
            }
        });
    }

    pub(super) fn reply(&self, request: Request, parts: &[&[u8]]) {
        self.device.reply(request.header.unique, parts);
        self.observe(request);
    }

    pub(super) fn refuse(&self, request: Request, refusal: Refusal) {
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

    pub(super) fn observe(&self, request: Request) {
        if let Some(position) = TIMED.iter().position(|(opcode, _)| *opcode == request.header.opcode) {
            self.durations[position].observe(request.received.elapsed().as_secs_f64());
        }
    }
}
