//! When a candidate may take the lease.
//!
//! The times in a Lease are another machine's, so only what this process saw, on its own clock, counts.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

use super::{DURATION, holder};

pub(super) struct Sighting {
    pub lease: Option<Lease>,
    pub free_at: Instant,
}

impl Sighting {
    pub fn new(lease: Option<Lease>, before: Option<&Self>, me: &str, now: Instant) -> Self {
        let old = before.and_then(|it| it.lease.as_ref());
        let free_at = match before {
            Some(before) if old.map(|it| &it.spec) == lease.as_ref().map(|it| &it.spec) => before.free_at,
            // The holder of a deleted lease does not know yet.
            _ => now + lease.as_ref().or(old).map_or(Duration::ZERO, |it| claim(it, me)),
        };
        Self { lease, free_at }
    }
}

fn claim(lease: &Lease, me: &str) -> Duration {
    if holder(lease).is_none_or(|it| it == me) {
        return Duration::ZERO;
    }
    let seconds = lease.spec.as_ref().and_then(|it| u64::try_from(it.lease_duration_seconds?).ok());
    seconds.map_or(DURATION, Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn lease(holder: &str, renewed: &str) -> Option<Lease> {
        let renewed = format!("{renewed}-01-01T00:00:00.000000Z");
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 30, "renewTime": renewed});
        Some(from_value(json!({"metadata": {}, "spec": spec})).unwrap())
    }

    #[test]
    fn a_lease_is_free_once_it_has_been_seen_unchanged_for_its_duration() {
        let start = Instant::now();
        let mut last = None;
        for (second, lease, free_at) in [
            (0, None, 0),
            (1, lease("other", "1999"), 31),
            (2, lease("other", "1999"), 31),
            (3, lease("other", "2999"), 33),
            (4, None, 34),
            (5, None, 34),
            (6, lease("", "2999"), 6),
            (7, lease("me", "2999"), 7),
        ] {
            let seen = Sighting::new(lease, last.as_ref(), "me", start + Duration::from_secs(second));
            assert_eq!((seen.free_at - start).as_secs(), free_at, "at {second} s");
            last = Some(seen);
        }
    }
}
