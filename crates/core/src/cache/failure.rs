//! A background call to an engine that failed: what status says of it, and when it is tried again.

use std::time::Duration;

use crate::admin::Redactor;

const FIRST_RETRY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Failure {
    pub message: String,
    retry: Duration,
}

impl Failure {
    /// `earlier` is how the same call ended the last time, if that failed too.
    pub async fn new(error: String, earlier: Option<Self>, redactor: &Redactor) -> Self {
        Self::after(earlier, redactor.clean(&error).await)
    }

    /// Doubles with each failure in a row.
    pub fn retry_within(&self, longest: Duration) -> Duration {
        self.retry.min(longest)
    }

    fn after(earlier: Option<Self>, message: String) -> Self {
        let retry = earlier.as_ref().map_or(FIRST_RETRY, |it| it.retry.saturating_mul(2));
        Self { message: steady(message, earlier.map(|it| it.message)), retry }
    }
}

/// The pause before a call that is made every `interval`, and sooner after a failure.
pub(super) fn next_poll<T>(last: &Result<T, Failure>, interval: Duration) -> Duration {
    last.as_ref().err().map_or(interval, |it| it.retry_within(interval))
}

/// The earlier message, if the new one differs only in times and ids. A lasting failure then costs no more writes.
pub(super) fn steady(new: String, earlier: Option<String>) -> String {
    let is_stable = |word: &&str| word.len() <= 5 || !word.contains(|c: char| c.is_ascii_digit());
    earlier.filter(|it| it.split(' ').filter(is_stable).eq(new.split(' ').filter(is_stable))).unwrap_or(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_that_repeats_keeps_its_first_words() {
        let first = "12:00:01 status 403, request 7F3A91";
        assert_eq!(steady("12:00:21 status 403, request 0B11C2".into(), Some(first.into())), first);
        assert!(steady("12:00:21 status 404, request 0B11C2".into(), Some(first.into())).contains("404"));
    }

    #[test]
    fn retries_slow_down_to_their_limit() {
        let first = Failure::after(None, "no".into());
        let failures = std::iter::successors(Some(first), |it| Some(Failure::after(Some(it.clone()), "no".into())));
        let pauses: Vec<u64> =
            failures.take(100).map(|it| it.retry_within(Duration::from_secs(20)).as_secs()).collect();
        assert_eq!((&pauses[..5], pauses[99]), (&[2, 4, 8, 16, 20][..], 20));
    }
}
