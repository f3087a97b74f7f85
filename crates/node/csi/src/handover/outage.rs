//! How long a session has gone without a server.

use std::time::{Duration, Instant};

/// A container that fails sooner than this has not ended the outage before it. Otherwise one that crashes on the same
/// request each time would keep that reader waiting forever.
const STEADY: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Outage {
    /// `None` while an engine serves.
    since: Option<Instant>,
    /// When the present container began to serve, and since when the session had waited for it.
    first_served: Option<(Instant, Option<Instant>)>,
}

impl Outage {
    pub fn beginning(now: Instant) -> Self {
        Self { since: Some(now), first_served: None }
    }

    pub fn since(&self) -> Option<Instant> {
        self.since
    }

    pub fn serve(&mut self, now: Instant) {
        let since = self.since.take();
        self.first_served.get_or_insert((now, since));
    }

    pub fn pause(&mut self, now: Instant) {
        self.since.get_or_insert(now);
    }

    /// The container has ended, or has lost its connection.
    pub fn release(&mut self, now: Instant, was_planned: bool) {
        let brief = self.first_served.take().filter(|(began, _)| !was_planned && now - *began < STEADY);
        self.since = brief.and_then(|(_, earlier)| earlier).or(self.since).or(Some(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_steady_or_a_planned_run_ends_an_outage() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        for (ended, was_planned, since) in [(22, false, 0), (22, true, 22), (40, false, 40)] {
            let mut outage = Outage::beginning(start);
            outage.release(at(10), true);
            assert_eq!(outage.since(), Some(start), "a successor that never served");
            outage.serve(at(20));
            outage.pause(at(21));
            assert_eq!(outage.since(), Some(at(21)));
            outage.serve(at(21));
            assert_eq!(outage.since(), None);
            outage.release(at(ended), was_planned);
            assert_eq!(outage.since(), Some(at(since)));
        }
    }
}
