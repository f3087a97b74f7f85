//! How fresh the index is for each folder in use.
//!
//! A listing is valid for all names of its folder until it expires. A large folder that is in use gets a lease: it is
//! listed again before each expiry and the kernel is told what differs, so the kernel may keep its names much longer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::listing_handle::Listing;
use crate::index::Id;
use crate::source::OUTAGE_THRESHOLD;
use crate::state::{self, Kind, Record};

/// A lease lasts this many times as long as a listing.
const LEASE_FACTOR: u32 = 10;
/// With fewer entries, listing a folder in the background costs more than it saves.
const MIN_LEASED_ENTRIES: u64 = 16;
/// The most folders that are listed in the background in a second, on average.
const REFRESHES_PER_SECOND: f64 = 64.0;
/// A folder is listed at this many lookups in the store, and again at each power of it.
const LOOKUPS_BEFORE_LISTING: u64 = 4;
/// A listing that lookups have started is given up after this many entries for each of them.
const ENTRIES_PER_LOOKUP: u64 = 4000;

pub(super) struct Folders {
    session: Arc<state::State>,
    states: HashMap<Id, State>,
    leases: usize,
}

struct State {
    listed: Option<Listed>,
    lease_end: Option<Instant>,
    listing: Option<Arc<Listing>>,
    /// The lookups that had to ask the store.
    lookups: u64,
    last_use: Instant,
    last_failure: Option<Instant>,
    /// Whether the kernel may have cached its entries, which it does with no time limit.
    is_in_kernel: bool,
    /// While it is in the kernel or leased. It says whether it has been leased.
    record: Option<Record>,
}

/// A listing that reached its end.
#[derive(Clone, Copy)]
pub(super) struct Listed {
    pub started: Instant,
    pub ended: Instant,
    pub generation: u64,
    pub entries: u64,
}

/// What is due.
#[derive(Default)]
pub(super) struct Due {
    pub to_list: Vec<Id>,
    /// The kernel must drop its copy of these folders' entries. Keep each record until it has.
    pub expired: Vec<(Id, Option<Record>)>,
}

impl Listed {
    /// A listing that took long still holds for a moment after its end, for those who waited.
    fn expiry(&self, ttl: Duration) -> Instant {
        (self.started + ttl).max(self.ended + ttl / 10)
    }

    /// Early enough to end by the expiry, but so that a huge folder is listed at most half of the time.
    fn refresh_time(&self, ttl: Duration) -> Instant {
        let took = self.ended - self.started;
        self.started + ttl.saturating_sub(took * 3 / 2).max(took * 2)
    }
}

impl Folders {
    pub fn new(session: Arc<state::State>) -> Self {
        Self { session, states: HashMap::new(), leases: 0 }
    }

    /// Takes over the folders that a predecessor with this TTL has given the kernel. Returns those with a lease.
    pub fn inherit(&mut self, ttl: Duration) -> Vec<Id> {
        let mut leased = Vec::new();
        for (folder, record) in self.session.inherit_latest(Kind::CachedFolder) {
            let state = self.state(folder);
            if record.value() == Some(true) {
                state.lease_end = Some(Instant::now() + ttl * LEASE_FACTOR);
                leased.push(folder);
            }
            state.is_in_kernel = true;
            state.record = Some(record);
        }
        leased
    }

    fn state(&mut self, folder: Id) -> &mut State {
        let now = Instant::now();
        let state = self.states.entry(folder).or_insert(State {
            listed: None,
            lease_end: None,
            listing: None,
            lookups: 0,
            last_use: now,
            last_failure: None,
            is_in_kernel: false,
            record: None,
        });
        state.last_use = now;
        state
    }

    /// How long the kernel may keep the folder's names, if the index is fresh. It starts or extends a lease.
    pub fn validity(&mut self, folder: Id, generation: u64, ttl: Duration) -> Option<Duration> {
        let state = self.states.get_mut(&folder)?;
        let listed = state.listed.filter(|listed| listed.generation == generation)?;
        let now = Instant::now();
        if state.lease_end.is_none() {
            let left = listed.expiry(ttl).checked_duration_since(now)?;
            if listed.entries < MIN_LEASED_ENTRIES || self.leases as f64 >= REFRESHES_PER_SECOND * ttl.as_secs_f64() {
                return Some(left);
            }
            self.leases += 1;
            state.record = Some(self.session.insert(Kind::CachedFolder, folder, &true));
        }
        state.lease_end = state.lease_end.max(Some(now + ttl * LEASE_FACTOR));
        Some(ttl * LEASE_FACTOR)
    }

    /// Counts a lookup in the store. Returns the most entries to list, if a listing is worth a try now.
    pub fn count_lookup(&mut self, folder: Id) -> Option<u64> {
        let state = self.state(folder);
        state.lookups += 1;
        let is_due = state.lookups > 1
            && LOOKUPS_BEFORE_LISTING.pow(state.lookups.ilog(LOOKUPS_BEFORE_LISTING)) == state.lookups;
        is_due.then_some(state.lookups * ENTRIES_PER_LOOKUP)
    }

    pub fn record_in_kernel(&mut self, folder: Id) {
        let session = self.session.clone();
        let state = self.state(folder);
        state.is_in_kernel = true;
        state.record.get_or_insert_with(|| session.insert(Kind::CachedFolder, folder, &false));
    }

    pub fn is_listing(&self, folder: Id) -> bool {
        self.states.get(&folder).is_some_and(|state| state.listing.is_some())
    }

    /// The folder's listing in progress, if it has one.
    pub fn listing(&mut self, folder: Id) -> &mut Option<Arc<Listing>> {
        &mut self.state(folder).listing
    }

    pub fn end_listing(&mut self, folder: Id, listed: Option<Listed>) {
        let state = self.state(folder);
        state.listing = None;
        state.last_failure = listed.is_none().then(Instant::now);
        if listed.is_some() {
            state.listed = listed;
            state.lookups = 0;
        }
    }

    /// Records that the index is about to lose some of a folder's names. Returns whether that ends a lease.
    pub fn forget_listing(&mut self, folder: Id) -> bool {
        self.states.get_mut(&folder).is_some_and(|state| {
            state.listed = None;
            state.lease_end.take().is_some()
        })
    }

    pub fn take_due(&mut self, ttl: Duration) -> Due {
        let now = Instant::now();
        let mut due = Due::default();
        self.leases = 0;
        self.states.retain(|folder, state| {
            state.lease_end.take_if(|end| *end <= now);
            if state.lease_end.is_some() {
                self.leases += 1;
                let is_old = state.listed.is_none_or(|listed| listed.refresh_time(ttl) <= now);
                if is_old
                    && state.listing.is_none()
                    && state.last_failure.is_none_or(|time| now - time > OUTAGE_THRESHOLD)
                {
                    due.to_list.push(*folder);
                }
                return true;
            }
            state.listed.take_if(|listed| listed.expiry(ttl) <= now);
            if state.listed.is_none() && std::mem::take(&mut state.is_in_kernel) {
                due.expired.push((*folder, state.record.take()));
            }
            state.listed.is_some() || state.listing.is_some() || now - state.last_use < ttl
        });
        due
    }
}
