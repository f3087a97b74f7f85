//! Copying the nodes in use to the journal, for a successor whose cache starts empty, as in a new pod's `emptyDir`.

use std::time::Instant;

use redb::ReadableTable;

use super::journal::{Change, EMPTY, Entry, checkpoint_of};
use super::records::{MOUNT_PATHS, NAMES, NODES, RETIRED, ROOTS, UPLOADS};
use super::{Id, Index, Node};
use crate::error::Result;

const CHANGES_PER_ENTRY: usize = 1000;

impl Index {
    /// Exports the nodes for which `is_in_use` holds, as far as the time and the memory allow. Call it last.
    pub fn export(&self, is_in_use: &dyn Fn(Id) -> bool, deadline: Instant) -> Result<()> {
        let database = self.database.read_recursive();
        // It changes nothing, but keeps other changes from coming between.
        let transaction = database.begin_write()?;
        let mut journal = self.journal.lock();
        journal.is_kept = true;
        let limit = journal.bytes + self.memory_bytes;
        let mut changes = Vec::new();
        for row in transaction.open_table(ROOTS)?.iter()? {
            let (mount, id) = row?;
            let (path, identity) = mount.value();
            changes.push(Change::Root(path.into(), identity.into(), Some(id.value())));
        }
        for row in transaction.open_table(MOUNT_PATHS)?.iter()? {
            let (path, id) = row?;
            changes.push(Change::MountPath(path.value().into(), id.value()));
        }
        for row in transaction.open_table(UPLOADS)?.iter()? {
            let (id, upload) = row?;
            changes.push(Change::Upload(id.value(), Some(upload.value().into())));
        }
        let checkpoint = checkpoint_of(&transaction)?;
        if checkpoint == EMPTY && journal.has(EMPTY) {
            // It has never been synced, so the journal has all of it.
            return Ok(());
        }
        let mut entries = vec![Entry::Checkpoint(EMPTY)];
        let mut bytes = journal.bytes;
        let names = transaction.open_table(NAMES)?;
        let retired = transaction.open_table(RETIRED)?;
        let nodes = transaction.open_table(NODES)?;
        for row in nodes.iter()? {
            let (id, record) = row?;
            let (id, node) = (id.value(), postcard::from_bytes::<Node>(record.value())?);
            if bytes > limit || Instant::now() > deadline {
                changes.push(Change::Incomplete);
                break;
            }
            if id != node.root && !is_in_use(id) {
                continue;
            }
            bytes += node.weight();
            changes.push(Change::Node(id, Some(record.value().into())));
            changes.extend(retired.get(id)?.map(|since| Change::Retired(id, Some(since.value()))));
            if names.get((node.parent, node.name.as_bytes()))?.is_some_and(|named| named.value() == id) {
                changes.push(Change::Name(node.parent, node.name, Some(id)));
            }
            if changes.len() >= CHANGES_PER_ENTRY {
                entries.push(Entry::Export(std::mem::take(&mut changes)));
            }
        }
        entries.push(Entry::Export(changes));
        entries.iter().for_each(|entry| _ = journal.push(entry));
        Ok(())
    }
}
