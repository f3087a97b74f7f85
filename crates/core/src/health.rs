//! The health of the operator itself. Users' objects have no part in it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch::{Receiver, Sender};

/// A shorter failure, such as the restart of an API server, is not reported.
const LASTING: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(4);
const STARTING: &str = "the watches are being started";

/// How the operator is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Another process leads, and this one is ready to take over.
    Standby,
    /// It is starting.
    Progressing,
    /// The controllers run, and their watches are in sync.
    Available,
    /// A watch or the election has failed for ten seconds, and has not worked since.
    Failing,
}

impl State {
    pub(crate) const ALL: [Self; 4] = [Self::Standby, Self::Progressing, Self::Available, Self::Failing];
}

/// A state and its cause. It prints as one line that starts with the state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The state.
    pub state: State,
    /// The cause, in one line.
    pub message: String,
}

impl Report {
    /// A report with this state and message.
    pub fn new(state: State, message: &str) -> Self {
        Self { state, message: message.split_whitespace().collect::<Vec<_>>().join(" ") }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.state, self.message)
    }
}

/// The health of one [`Operator`](crate::Operator). Clones share it.
#[derive(Clone, Debug)]
pub struct Health {
    facts: Arc<Mutex<Facts>>,
    report: Sender<Report>,
}

#[derive(Debug, Default)]
struct Facts {
    stage: Stage,
    duties: BTreeMap<u64, Outcome>,
    last_duty: u64,
}

#[derive(Debug, Default)]
pub(crate) enum Stage {
    #[default]
    Starting,
    /// Behind this leader.
    Standby(String),
    Running,
    /// The watches end now, which says nothing about them.
    Stopping,
}

#[derive(Debug)]
enum Outcome {
    Untried,
    Works,
    Fails { lasting: bool, message: String },
}

impl Health {
    pub(crate) fn new() -> Self {
        Self { facts: Arc::default(), report: Sender::new(Report::new(State::Progressing, STARTING)) }
    }

    /// The present report.
    pub fn report(&self) -> Report {
        self.report.borrow().clone()
    }

    /// Wakes when the report changes, and only then.
    pub fn subscribe(&self) -> Receiver<Report> {
        self.report.subscribe()
    }

    pub(crate) fn enter(&self, stage: Stage) {
        self.update(|facts| facts.stage = stage);
    }

    pub(crate) fn duty(&self) -> Duty {
        let mut facts = self.facts.lock();
        facts.last_duty += 1;
        let id = facts.last_duty;
        facts.duties.insert(id, Outcome::Untried);
        Duty { health: self.clone(), id, failing: None }
    }

    fn update(&self, edit: impl FnOnce(&mut Facts)) {
        let mut facts = self.facts.lock();
        edit(&mut facts);
        let Some(report) = facts.judge().filter(|it| *it != self.report()) else { return };
        match report.state {
            State::Failing => tracing::error!("{report}"),
            _ => tracing::info!("{report}"),
        }
        self.report.send_replace(report);
    }
}

impl Facts {
    /// `None` while something is undecided: the last report stands.
    fn judge(&self) -> Option<Report> {
        let well = match &self.stage {
            Stage::Starting => Report::new(State::Progressing, STARTING),
            Stage::Standby(leader) => Report::new(State::Standby, &format!("the leader is {leader}")),
            Stage::Running => Report::new(State::Available, "the controllers run, and their watches are in sync"),
            Stage::Stopping => return None,
        };
        // What fails together is told together, so that the message does not change as each failure comes of age.
        let mut failures = self.duties.values().filter_map(|it| match it {
            Outcome::Fails { message, .. } => Some(message),
            _ => None,
        });
        let has_lasted = self.duties.values().any(|it| matches!(it, Outcome::Fails { lasting: true, .. }));
        if let Some(first) = failures.next().filter(|_| has_lasted) {
            let more = if failures.next().is_some() { " (other watches fail too)" } else { "" };
            return Some(Report::new(State::Failing, &format!("{first}{more}")));
        }
        self.duties.values().all(|it| matches!(it, Outcome::Works)).then_some(well)
    }
}

/// Something that must work for the operator to be healthy, until this is dropped.
pub(crate) struct Duty {
    health: Health,
    id: u64,
    /// Since when, and the last pause.
    failing: Option<(Instant, Duration)>,
}

impl Duty {
    pub fn is_failing(&self) -> bool {
        self.failing.is_some()
    }

    pub fn succeeded(&mut self) {
        self.failing = None;
        self.health.update(|facts| drop(facts.duties.insert(self.id, Outcome::Works)));
    }

    /// Returns how long to pause before the next try.
    pub fn failed(&mut self, why: impl fmt::Display) -> Duration {
        self.failed_at(Instant::now(), why.to_string())
    }

    fn failed_at(&mut self, now: Instant, message: String) -> Duration {
        let (since, pause) = self.failing.map_or((now, FIRST_RETRY), |(since, it)| (since, LAST_RETRY.min(it * 2)));
        if self.failing.replace((since, pause)).is_none() {
            tracing::warn!("{message}; retrying");
        }
        let outcome = Outcome::Fails { lasting: now - since >= LASTING, message };
        self.health.update(|facts| drop(facts.duties.insert(self.id, outcome)));
        pause
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        self.health.update(|facts| drop(facts.duties.remove(&self.id)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running() -> (Health, Duty) {
        let health = Health::new();
        let duty = health.duty();
        health.enter(Stage::Running);
        (health, duty)
    }

    #[test]
    fn a_watch_that_never_opened_is_not_in_sync() {
        let (health, mut watch) = running();
        watch.failed("denied");
        assert_eq!(health.report().state, State::Progressing);
        watch.succeeded();
        assert_eq!(health.report().state, State::Available);
    }

    #[test]
    fn short_failures_and_new_watches_move_nothing() {
        let (health, mut watch) = running();
        watch.succeeded();
        let (changes, start) = (health.subscribe(), Instant::now());
        for round in 0..3 {
            watch.failed_at(start + LASTING * round, "down".into());
            watch.failed_at(start + LASTING * round + LASTING / 2, "down".into());
            watch.succeeded();
        }
        health.duty().succeeded();
        assert!(!changes.has_changed().unwrap());
    }

    #[test]
    fn a_lasting_failure_stays_through_its_retries_until_it_works() {
        let (health, mut watch) = running();
        let (mut other, start) = (health.duty(), Instant::now());
        watch.failed_at(start, "denied".into());
        watch.failed_at(start + LASTING, "watching pods:\ndenied".into());
        assert_eq!(health.report().to_string(), "Failing: watching pods: denied");
        let changes = health.subscribe();
        for _ in 0..10 {
            assert!(watch.failed_at(start + LASTING, "watching pods: denied".into()) <= LAST_RETRY);
            other.succeeded();
        }
        assert!(!changes.has_changed().unwrap());
        watch.succeeded();
        assert_eq!(health.report().state, State::Available);
    }

    #[test]
    fn a_failing_watch_that_is_no_longer_needed_is_forgotten() {
        let (health, mut watch) = running();
        watch.failed("denied");
        watch.failed_at(Instant::now() + LASTING, "denied".into());
        assert_eq!(health.report().state, State::Failing);
        drop(watch);
        assert_eq!(health.report().state, State::Available);
    }
}
