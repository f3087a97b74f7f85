//! Answering the requests that a dead predecessor had taken.
//!
//! Each thread reads its request straight into the session's state, and a request that has to wait is copied to a
//! record. So none is lost, on any kernel: `FUSE_NOTIFY_RESEND` is not used.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;
use std::time::Duration;

use rustix::io::Errno;

use super::dispatch::{Server, parse};
use crate::cache::Buffer;
use crate::kernel::abi::{InHeader, opcode};
use crate::state::{Kind, Record, Span, State, Word};

/// A process that dies sooner than this after its replay may have been killed by one of the requests.
const SETTLING: Duration = Duration::from_secs(1);
/// The strikes that such a death gives each replayed request. Any other death gives one, and a hand-over none.
const EARLY_DEATH: u16 = 32;
/// A request with this many fails, so that it cannot kill successors for ever.
const MAX_STRIKES: u16 = 6 * EARLY_DEATH;

/// A request's record: its strikes, and then the message.
pub(super) fn save(state: &Arc<State>, unique: u64, strikes: u16, message: &[u8]) -> Record {
    state.insert_bytes(Kind::Request, unique, &[&strikes.to_le_bytes(), message])
}

/// Marks a buffer as holding no request.
pub(super) fn clear(buffer: &mut Span) {
    // The request's reply or record must come first.
    compiler_fence(SeqCst);
    buffer.bytes_mut()[..size_of::<u32>()].fill(0);
}

struct Unanswered {
    header: InHeader,
    strikes: u16,
    record: Record,
}

impl Server {
    /// Call it before any thread reads a request, within the runtime's context. It leaves the buffers clear.
    pub(super) fn replay(self: &Arc<Self>, buffers: &mut [Span]) {
        let state = &self.tree.state;
        let mut requests = self.unanswered(buffers);
        // A rename that had begun held its locks, and so goes first.
        requests.sort_by_key(|request| (!self.writes.has_begun(request.header.unique), request.header.unique));
        for request in requests.iter().filter(|request| request.strikes >= MAX_STRIKES) {
            let InHeader { opcode, inode, .. } = request.header;
            tracing::error!(opcode, inode, "a request fails, since the engine keeps dying while it serves it");
            if [opcode::WRITE, opcode::FLUSH, opcode::FSYNC, opcode::SETATTR, opcode::RELEASE].contains(&opcode) {
                self.writes.give_up(inode);
            }
        }
        self.writes.resume_commits();
        let mut buffer = Buffer::default();
        for Unanswered { header, strikes, record } in requests {
            let message = &record.bytes()[size_of::<u16>()..];
            let counted = save(state, header.unique, strikes, message);
            // A release that is skipped leaks its file, and has no work left once that file is given up.
            if strikes >= MAX_STRIKES * if header.opcode == opcode::RELEASE { 2 } else { 1 } {
                self.tree.metrics.errors.inc();
                self.device.reply_error(header.unique, Errno::IO);
            } else {
                self.handle(message, &mut buffer, Some(counted));
            }
        }
        self.writes.end_replay();
        let state = state.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SETTLING).await;
            state.set(Word::HasSettled, 1);
        });
    }

    fn unanswered(&self, buffers: &mut [Span]) -> Vec<Unanswered> {
        let state = &self.tree.state;
        let mut records = state.inherit_latest(Kind::Request);
        for buffer in buffers {
            if let Ok((header, _)) = parse::<InHeader>(buffer.bytes())
                && let Some(message) = buffer.bytes().get(..header.length as usize).filter(|_| header.length > 0)
                && header.opcode != opcode::INTERRUPT
            {
                records.entry(header.unique).or_insert_with(|| save(state, header.unique, 0, message));
            }
            clear(buffer);
        }
        let added = match [Word::IsHandedOver, Word::HasSettled].map(|word| state.word(word).swap(0, SeqCst)) {
            [0, 0] => EARLY_DEATH,
            [0, _] => 1,
            _ => 0,
        };
        let unanswered = |record: Record| {
            let (strikes, message) = record.bytes().split_first_chunk()?;
            let strikes = u16::from_le_bytes(*strikes).saturating_add(added);
            let (header, _) = parse::<InHeader>(message).ok()?;
            // The kill may have come after the reply, or while the kernel was copying the request, which fails it.
            self.device.is_unanswered(header.unique).then_some(Unanswered { header, strikes, record })
        };
        records.into_values().filter_map(unanswered).collect()
    }
}
