//! The objects of one kind, fed by its watch and by the replies to our own writes.
//!
//! kube's reflector store has one feed and no index. With replies fed in, a pass never acts on a
//! state older than its own last write, and the watch's echo of that write wakes nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{ObjectId, Stored};

/// An object before and after a change; whichever exist.
pub(crate) type Change = Vec<Arc<Stored>>;

#[derive(Default)]
pub(crate) struct Store {
    objects: BTreeMap<ObjectId, Entry>,
    by_owner: BTreeMap<ObjectId, BTreeSet<ObjectId>>,
    /// The watch has delivered every change up to this version.
    watched: u64,
    /// The version of our last write since the list.
    written: Option<u64>,
    /// The watch has delivered one of those writes, so it is past any replay of old events.
    has_caught_up: bool,
    /// The UIDs of objects that are gone, until the watch says so too. Its older events must not bring them back.
    gone: BTreeMap<ObjectId, Option<String>>,
}

struct Entry {
    object: Arc<Stored>,
    /// Orders objects that were created in the same second.
    first_version: u64,
    /// It, or an earlier version, came in the reply to a request.
    is_confirmed: bool,
}

impl Store {
    pub fn get(&self, id: &ObjectId) -> Option<Arc<Stored>> {
        self.objects.get(id).map(|entry| entry.object.clone())
    }

    /// Whether what it has under this name, or that it has nothing, is at most a watch's delay old.
    pub fn is_sure_of(&self, id: &ObjectId) -> bool {
        self.has_caught_up || self.objects.get(id).map_or(self.gone.contains_key(id), |it| it.is_confirmed)
    }

    pub fn owned_by(&self, owner: &ObjectId) -> Vec<Arc<Stored>> {
        let ids = self.by_owner.get(owner).into_iter().flatten();
        ids.filter_map(|id| self.get(id)).collect()
    }

    /// The objects that pass `filter`, oldest first.
    pub fn by_age(&self, filter: impl Fn(&Stored) -> bool) -> Vec<Arc<Stored>> {
        let mut found: Vec<&Entry> = self.objects.values().filter(|it| filter(&it.object)).collect();
        found.sort_by_key(|it| (it.object.metadata.creation_timestamp.clone(), it.first_version));
        found.into_iter().map(|it| it.object.clone()).collect()
    }

    pub fn watch_saw(&mut self, object: Arc<Stored>) -> Change {
        self.advance(object.version);
        self.put(object)
    }

    pub fn watch_saw_deleted(&mut self, object: &Stored) -> Change {
        self.advance(object.version);
        if self.is_gone(object) {
            self.gone.remove(&object.id);
        }
        match self.get(&object.id) {
            Some(known) if known.version <= object.version => self.remove(&object.id),
            _ => Change::new(),
        }
    }

    /// A reply that the watch has overtaken is dropped: it could bring a deleted object back.
    pub fn server_replied(&mut self, object: Arc<Stored>) -> Change {
        self.written = self.written.max(Some(object.version));
        self.advance(self.watched);
        self.server_read(object)
    }

    pub fn server_read(&mut self, object: Arc<Stored>) -> Change {
        let change = if object.version > self.watched { self.put(object.clone()) } else { Change::new() };
        if let Some(entry) = self.objects.get_mut(&object.id).filter(|it| it.object.version >= object.version) {
            entry.is_confirmed = true;
        }
        change
    }

    /// A write failed or got no reply, so the store may lack what it made or met.
    pub fn write_failed(&mut self) {
        (self.written, self.has_caught_up) = (None, false);
    }

    pub fn server_deleted(&mut self, object: &Stored) -> Change {
        match self.get(&object.id) {
            Some(known) if known.metadata.uid == object.metadata.uid => {
                self.gone.insert(object.id.clone(), object.metadata.uid.clone());
                self.remove(&object.id)
            }
            _ => Change::new(),
        }
    }

    /// Takes a full list as the truth, even where its versions are lower, as after a restore of etcd.
    pub fn relisted(&mut self, listed: Vec<Arc<Stored>>) -> Change {
        let old = std::mem::take(self);
        let mut change: Change = old.objects.values().map(|it| it.object.clone()).collect();
        for object in listed {
            self.watched = self.watched.max(object.version);
            change.extend(self.put(object));
        }
        change
    }

    fn advance(&mut self, version: u64) {
        self.watched = version;
        self.has_caught_up |= self.written.is_some_and(|it| it <= version);
    }

    fn is_gone(&self, object: &Stored) -> bool {
        self.gone.get(&object.id) == Some(&object.metadata.uid)
    }

    fn put(&mut self, object: Arc<Stored>) -> Change {
        let (first_version, is_confirmed) = match self.objects.get(&object.id) {
            _ if self.is_gone(&object) => return Change::new(),
            Some(known) if object.version != 0 && known.object.version >= object.version => return Change::new(),
            Some(known) if known.object.metadata.uid == object.metadata.uid => {
                (known.first_version, known.is_confirmed)
            }
            _ => (object.version, false),
        };
        let mut change = self.remove(&object.id);
        if let Some(owner) = object.owner() {
            self.by_owner.entry(owner).or_default().insert(object.id.clone());
        }
        change.push(object.clone());
        self.objects.insert(object.id.clone(), Entry { object, first_version, is_confirmed });
        change
    }

    fn remove(&mut self, id: &ObjectId) -> Change {
        let Some(Entry { object, .. }) = self.objects.remove(id) else {
            return Change::new();
        };
        if let Some(owner) = object.owner()
            && let Some(owned) = self.by_owner.get_mut(&owner)
            && owned.remove(id)
            && owned.is_empty()
        {
            self.by_owner.remove(&owner);
        }
        vec![object]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::OWNER;
    use super::super::stored::tests::stored;
    use super::*;

    fn map(name: &str, uid: &str, version: u64) -> Arc<Stored> {
        let metadata = json!({
            "namespace": "lab", "name": name, "uid": uid, "resourceVersion": version.to_string(),
            "annotations": {OWNER: "ThinRuntime/lab/pics"},
        });
        Arc::new(stored("ConfigMap", json!({"metadata": metadata})))
    }

    fn versions(store: &Store) -> Vec<u64> {
        let owned = store.owned_by(&ObjectId::new("ThinRuntime", "lab", "pics"));
        owned.iter().map(|it| it.version).collect()
    }

    #[test]
    fn the_echo_of_a_write_and_older_events_change_nothing() {
        let mut store = Store::default();
        store.server_replied(map("a", "1", 9));
        assert!(store.watch_saw(map("a", "1", 8)).is_empty());
        assert!(store.watch_saw(map("a", "1", 9)).is_empty());
        assert_eq!(store.watch_saw(map("a", "1", 10)).len(), 2);
        assert_eq!(versions(&store), [10]);
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let mut store = Store::default();
        store.watch_saw(map("a", "1", 5));
        store.watch_saw_deleted(&map("a", "1", 6));
        store.server_replied(map("a", "1", 5));
        assert_eq!(versions(&store), [0; 0]);
        assert!(store.by_owner.is_empty());
    }

    #[test]
    fn the_old_objects_deletion_spares_its_successor() {
        let mut store = Store::default();
        store.server_replied(map("a", "2", 7));
        store.watch_saw_deleted(&map("a", "1", 6));
        store.server_deleted(&map("a", "1", 6));
        assert_eq!(versions(&store), [7]);
    }

    #[test]
    fn a_lagging_watch_does_not_revive_what_we_deleted() {
        let mut store = Store::default();
        store.server_replied(map("a", "1", 5));
        store.server_deleted(&map("a", "1", 5));
        assert!(store.watch_saw(map("a", "1", 5)).is_empty());
        store.watch_saw_deleted(&map("a", "1", 6));
        assert!(store.gone.is_empty());
    }

    #[test]
    fn a_list_is_doubted_until_the_watch_brings_a_write_of_ours() {
        let mut store = Store::default();
        let are_sure = |store: &Store| ["a", "b", "c"].map(|it| store.is_sure_of(&map(it, "", 0).id));
        store.relisted(vec![map("a", "1", 1), map("b", "2", 2)]);
        assert_eq!(are_sure(&store), [false; 3]);
        store.server_read(map("a", "1", 1));
        store.server_replied(map("b", "2", 9));
        store.watch_saw(map("c", "3", 3));
        assert_eq!(are_sure(&store), [true, true, false]);
        store.watch_saw(map("b", "2", 9));
        assert_eq!(are_sure(&store), [true; 3]);
    }

    #[test]
    fn a_relist_reports_what_went_missing() {
        let mut store = Store::default();
        store.watch_saw(map("a", "1", 5));
        let change = store.relisted(vec![map("b", "2", 3)]);
        assert_eq!(change.iter().map(|it| &*it.id.name).collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(versions(&store), [3]);
    }

    #[test]
    fn an_edit_does_not_make_an_object_younger() {
        let mut store = Store::default();
        for object in [map("b", "1", 1), map("a", "2", 2), map("b", "1", 3)] {
            store.watch_saw(object);
        }
        assert_eq!(store.by_age(|_| true)[0].id.name, "b");
    }
}
