//! What all passes share: the client, the stores and the queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use forebay_api::names::label;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::watch::Sender;

use super::claimants::Claimants;
use super::feed::feed;
use super::follows::Follows;
use super::store::{Change, Store};
use super::{MANAGER, ObjectId, Stored, Watch, Wire};
use crate::health::{Duty, Health};
use crate::queue::{Queue, Revision};

/// Small pages keep the peak of memory low while listing.
const PAGE_SIZE: u32 = 100;

pub(crate) struct Cluster {
    pub client: Client,
    pub queue: Arc<Queue>,
    pub follows: Arc<Follows>,
    pub kinds: BTreeMap<String, Kind>,
    pub claimants: Claimants,
    pub promised_ports: Mutex<BTreeMap<ObjectId, BTreeMap<String, u16>>>,
    served: Vec<String>,
}

pub(crate) struct Kind {
    pub watch: Watch,
    pub store: Mutex<Store>,
    pub listed: Sender<bool>,
}

/// How a change became known.
enum Origin<'a> {
    /// This object's pass made or read it.
    Pass(&'a ObjectId),
    /// A watch told of this version, which may be a running pass's.
    Watch(Revision),
    /// A list, or a watch's word of a deletion.
    Other,
}

impl Cluster {
    /// `served` are the kinds that have an engine.
    pub fn new(client: Client, watches: Vec<Watch>, served: Vec<String>, health: Health) -> Arc<Self> {
        let mut kinds: BTreeMap<String, Kind> = BTreeMap::new();
        for watch in watches {
            let only_ours = watch.only_ours;
            let kind = kinds.entry(watch.resource.kind.clone());
            let kind = kind.or_insert_with(|| Kind { watch, store: Mutex::default(), listed: Sender::new(false) });
            kind.watch.only_ours &= only_ours;
        }
        let queue = Arc::new(Queue::default());
        Arc::new(Self {
            client,
            follows: Follows::new(queue.clone(), health),
            queue,
            kinds,
            claimants: Claimants::default(),
            promised_ports: Mutex::default(),
            served,
        })
    }

    pub fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }

    /// For writes, whose replies only go into a store.
    pub fn wire(&self, resource: &ApiResource, namespace: &str) -> Api<Wire> {
        match namespace {
            "" => Api::all_with(self.client.clone(), resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }

    pub fn get(&self, id: &ObjectId) -> Option<Arc<Stored>> {
        self.kinds.get(&id.kind)?.store.lock().get(id)
    }

    /// Feeds in the reply to a write of `writer`'s pass.
    pub fn replied(&self, kind: &str, reply: DynamicObject, writer: &ObjectId) -> Arc<Stored> {
        let object = Arc::new(Stored::new(kind, reply));
        self.update(kind, Origin::Pass(writer), |store| store.server_replied(object.clone()));
        self.queue.claim(writer, &(object.id.clone(), object.version));
        object
    }

    /// Feeds in what `reader`'s pass has read from the server.
    pub fn was_read(&self, object: Arc<Stored>, reader: &ObjectId) {
        self.update(&object.id.kind, Origin::Pass(reader), |store| store.server_read(object.clone()));
    }

    /// Records that `writer`'s pass found `object` gone.
    pub fn deleted(&self, object: &Stored, writer: &ObjectId) {
        self.update(&object.id.kind, Origin::Pass(writer), |store| store.server_deleted(object));
    }

    /// Keeps one kind's store up to date, for ever.
    pub async fn run_watch(self: Arc<Self>, name: String, duty: Duty) {
        let Some(kind) = self.kinds.get(&name) else { return };
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        if kind.watch.only_ours {
            config = config.labels(&format!("{}={MANAGER}", label::MANAGED_BY));
        }
        let mut listed = Vec::new();
        let stored = |Wire(object)| Arc::new(Stored::new(&name, object));
        feed(&self.client, &kind.watch.resource, config, duty, |event| match event {
            watcher::Event::Init => listed.clear(),
            watcher::Event::InitApply(object) => listed.push(stored(object)),
            watcher::Event::InitDone => {
                self.update(&name, Origin::Other, |store| store.relisted(std::mem::take(&mut listed)));
                kind.listed.send_replace(true);
            }
            watcher::Event::Apply(object) => {
                let object = stored(object);
                self.update(&name, Origin::Watch((object.id.clone(), object.version)), |store| store.watch_saw(object));
            }
            watcher::Event::Delete(object) => {
                self.update(&name, Origin::Other, |store| store.watch_saw_deleted(&stored(object)))
            }
        })
        .await;
    }

    fn update(&self, kind: &str, origin: Origin, edit: impl FnOnce(&mut Store) -> Change) {
        let Some(kind) = self.kinds.get(kind) else { return };
        let change = edit(&mut kind.store.lock());
        if let [before, after] = change.as_slice()
            && after.is_only_bound_since(before)
        {
            return;
        }
        let wake = |id: &ObjectId| match &origin {
            Origin::Pass(own) if *own == id => {}
            Origin::Watch(revision) => self.queue.wake_for(id, revision),
            _ => self.queue.wake(id),
        };
        for object in change {
            self.follows.changed(&object.id, wake);
            self.follows.changed(&ObjectId::any(&object.id.kind), wake);
            for id in [Some(&object.id), object.owner().as_ref()].into_iter().flatten() {
                if self.served.contains(&id.kind) {
                    wake(id);
                }
            }
        }
    }
}
