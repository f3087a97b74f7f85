//! Answering the requests that only a writable file system gets, and its opens.
//!
//! A change is never interrupted: the kernel would not learn whether it was made.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use rustix::fs::{FileType, OFlags, RenameFlags};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::dispatch::{Refusal, Request, Server, parse};
use crate::error::{Error, Result};
use crate::index::{Id, now};
use crate::kernel::abi::{
    self, CreateIn, HandleIn, MknodIn, OpenOut, Rename2In, SetattrIn, WriteIn, WriteOut, opcode, setattr,
};
use crate::write::{Handle, Writes};

/// A name for a new entry, and the rest of the message.
fn name(body: &[u8]) -> Result<(String, &[u8]), Errno> {
    let name = std::ffi::CStr::from_bytes_until_nul(body).map_err(|_| Errno::INVAL)?;
    Ok((name.to_str().map_err(|_| Errno::ILSEQ)?.into(), &body[name.count_bytes() + 1..]))
}

fn is_for_writing(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

/// A file of a read-only mount has the handle 0.
fn opened(handle: Handle) -> OpenOut {
    let flags = abi::FOPEN_KEEP_CACHE | if handle.is_writer() { 0 } else { abi::FOPEN_NOFLUSH };
    OpenOut { handle: handle.0, flags, backing_id: 0 }
}

impl Server {
    /// Returns whether the request was one of these.
    pub(super) fn dispatch_change(self: &Arc<Self>, request: Request, body: &[u8]) -> Result<bool, Refusal> {
        let inode = request.header.inode;
        let writes = self.writes.clone();
        let Request { header: abi::InHeader { unique, .. }, is_replayed, .. } = request;
        match request.header.opcode {
            opcode::OPEN => self.open_writable(request, OFlags::from_bits_retain(parse(body)?.0))?,
            opcode::RELEASE => match parse::<HandleIn>(body)?.0.handle {
                0 => self.reply(request, &[]),
                handle => self.answer_empty(request, async move {
                    writes.release(inode, Handle(handle)).await;
                    Ok(())
                }),
            },
            opcode::WRITE => {
                let (WriteIn { offset, size, .. }, bytes) = parse(body)?;
                let reply = move |server: &Self, request, ()| {
                    server.reply(request, &[WriteOut { size, padding: 0 }.as_bytes()])
                };
                if writes.try_write(inode, offset, bytes) {
                    reply(self, request, ());
                } else {
                    self.answer(request, writes.write(inode, offset, Bytes::copy_from_slice(bytes)), reply);
                }
            }
            // A reader's close must not publish what a writer has half done.
            opcode::FLUSH if !Handle(parse::<HandleIn>(body)?.0.handle).is_writer() => self.reply(request, &[]),
            opcode::FLUSH => self.answer_empty(request, writes.sync(inode, true)),
            opcode::FSYNC if parse::<HandleIn>(body)?.0.handle == 0 => self.reply(request, &[]),
            opcode::FSYNC => self.answer_empty(request, writes.sync(inode, false)),
            opcode::SETATTR => self.set_attributes(request, parse(body)?.0)?,
            opcode::CREATE => {
                let (CreateIn { flags, .. }, rest) = parse(body)?;
                self.create(request, name(rest)?.0, OFlags::from_bits_retain(flags));
            }
            opcode::MKNOD => {
                let (MknodIn { mode, .. }, rest) = parse(body)?;
                if FileType::from_raw_mode(mode) != FileType::RegularFile {
                    return Err(Errno::OPNOTSUPP.into());
                }
                let name = name(rest)?.0;
                self.answer_entry(request, async move {
                    let handle = Handle::new(unique, false);
                    let attempt = writes.attempt(unique);
                    let answer = writes.clone().create(attempt, (inode, name), true, handle).await?;
                    writes.release(answer.found.map_or(0, |found| found.inode), handle).await;
                    Ok(answer)
                });
            }
            opcode::MKDIR => self
                .answer_entry(request, writes.create_folder(inode, name(parse::<[u32; 2]>(body)?.1)?.0, is_replayed)),
            opcode::UNLINK => self.answer_empty(request, writes.unlink(inode, name(body)?.0, is_replayed)),
            opcode::RMDIR => self.answer_empty(request, writes.remove_folder(inode, name(body)?.0, is_replayed)),
            opcode::RENAME => {
                let (folder, names) = parse(body)?;
                self.rename(request, folder, names, RenameFlags::empty())?;
            }
            opcode::RENAME2 => {
                let (Rename2In { folder, flags, .. }, names) = parse(body)?;
                self.rename(request, folder, names, RenameFlags::from_bits_retain(flags))?;
            }
            opcode::SYMLINK | opcode::LINK | opcode::FALLOCATE | opcode::SETXATTR | opcode::REMOVEXATTR => {
                return Err(Errno::OPNOTSUPP.into());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn open_writable(self: &Arc<Self>, request: Request, flags: OFlags) -> Result<(), Refusal> {
        let inode = request.header.inode;
        let is_writer = is_for_writing(flags);
        if !self.tree.is_writable(inode)? {
            if is_writer {
                return Err(Errno::ROFS.into());
            }
            self.reply(request, &[opened(Handle(0)).as_bytes()]);
            return Ok(());
        }
        let handle = Handle::new(request.header.unique, is_writer);
        let open = self.writes.clone().open(inode, handle, flags.contains(OFlags::TRUNC));
        self.answer(request, open, move |server, request, ()| server.reply_opened(request, inode, handle, &[]));
        Ok(())
    }

    fn create(self: &Arc<Self>, request: Request, name: String, flags: OFlags) {
        let handle = Handle::new(request.header.unique, is_for_writing(flags));
        let attempt = self.writes.attempt(request.header.unique);
        let is_exclusive = flags.contains(OFlags::EXCL);
        let create = self.writes.clone().create(attempt, (request.header.inode, name), is_exclusive, handle);
        self.answer(request, create, move |server, request, answer| {
            let entry = server.ownership.entry_out(&answer);
            server.reply_opened(request, entry.inode, handle, entry.as_bytes());
        });
    }

    fn reply_opened(&self, request: Request, inode: Id, handle: Handle, entry: &[u8]) {
        self.observe(request);
        if !self.device.reply(request.header.unique, &[entry, opened(handle).as_bytes()]) {
            tokio::spawn(self.writes.clone().release(inode, handle));
        }
    }

    /// The owner and the modes are settings of the whole file system. Changing them succeeds, as archivers expect.
    fn set_attributes(self: &Arc<Self>, request: Request, change: SetattrIn) -> Result<(), Refusal> {
        let inode = request.header.inode;
        if !self.tree.is_writable(inode)? {
            return Err(Errno::ROFS.into());
        }
        let (writes, tree): (Arc<Writes>, _) = (self.writes.clone(), self.tree.clone());
        let has = move |field: u32| change.valid & field != 0;
        let work = async move {
            if has(setattr::SIZE) {
                let is_open = has(setattr::HANDLE) && Handle(change.handle).is_writer();
                writes
                    .set_size(inode, change.size, (!is_open).then(|| Handle::new(request.header.unique, true)))
                    .await?;
            }
            if has(setattr::MTIME) {
                writes.set_modified(inode, if has(setattr::MTIME_NOW) { now() } else { change.mtime }).await?;
            }
            tree.attributes(inode)
        };
        self.answer(request, work, |server, request, attributes| {
            server.reply(request, &[server.ownership.attr_out(&attributes).as_bytes()]);
        });
        Ok(())
    }

    fn rename(self: &Arc<Self>, request: Request, folder: Id, names: &[u8], flags: RenameFlags) -> Result<(), Errno> {
        if !RenameFlags::NOREPLACE.contains(flags) {
            return Err(Errno::INVAL);
        }
        let (from, rest) = name(names)?;
        let (from, to) = ((request.header.inode, from), (folder, name(rest)?.0));
        let attempt = self.writes.attempt(request.header.unique);
        let rename = self.writes.clone().rename(attempt.clone(), from, to, flags.is_empty());
        self.answer(request, rename, move |server, request, ()| {
            server.reply(request, &[]);
            drop(attempt);
        });
        Ok(())
    }

    fn answer_entry(
        self: &Arc<Self>,
        request: Request,
        work: impl Future<Output = Result<crate::tree::Answer>> + Send + 'static,
    ) {
        self.answer(request, work, |server, request, answer| {
            server.reply(request, &[server.ownership.entry_out(&answer).as_bytes()]);
        });
    }

    fn answer_empty(self: &Arc<Self>, request: Request, work: impl Future<Output = Result<()>> + Send + 'static) {
        self.answer(request, work, |server, request, ()| server.reply(request, &[]));
    }

    /// Does `work` to its end, even if the request is interrupted.
    fn answer<T: Send + 'static>(
        self: &Arc<Self>,
        request: Request,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
        reply: impl FnOnce(&Self, Request, T) + Send + 'static,
    ) {
        let registration = self.waiting.register(request.header.unique);
        let server = self.clone();
        let mut task = Box::pin(async move {
            match work.await {
                Ok(value) => reply(&server, request, value),
                Err(error) => server.refuse(request, error.into()),
            }
            drop(registration);
        });
        // Replayed changes queue for their locks in the order of the replay, ahead of all new ones.
        if !request.is_replayed || task.as_mut().now_or_never().is_none() {
            tokio::spawn(task);
        }
    }
}
