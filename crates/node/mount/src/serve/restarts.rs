//! When to start the engine again, and when to give up.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub const MAX_RESTARTS: usize = 10;
pub const WINDOW: Duration = Duration::from_secs(60);
/// For each engine in a row that ended before it served.
const DELAY_STEP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Restarts {
    recent: VecDeque<Instant>,
    failed_starts: u32,
}

impl Restarts {
    /// The delay before the next start, or `None` if the container should end, so that its status shows the crashes.
    pub fn after_exit(&mut self, now: Instant, has_served: bool) -> Option<Duration> {
        self.recent.retain(|restart| now - *restart < WINDOW);
        self.recent.push_back(now);
        self.failed_starts = if has_served { 0 } else { self.failed_starts + 1 };
        (self.recent.len() <= MAX_RESTARTS).then(|| DELAY_STEP * self.failed_starts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_crashes_never_end_the_container_and_frequent_ones_do() {
        let start = Instant::now();
        let delays = |period: u64, has_served| {
            let mut restarts = Restarts::default();
            let exits = (0..30).map(|count| start + Duration::from_secs(count * period));
            exits.map_while(|now| restarts.after_exit(now, has_served)).collect::<Vec<_>>()
        };
        assert_eq!(delays(7, true), [Duration::ZERO; 30]);
        assert_eq!(delays(1, true).len(), MAX_RESTARTS);
        assert_eq!(delays(1, false)[..2], [DELAY_STEP, 2 * DELAY_STEP]);
    }
}
