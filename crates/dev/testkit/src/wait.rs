//! Waits for a condition, and says what was last seen when it never came.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Generous, because it only bounds a failing test: a passing one never waits it out.
const DEFAULT: Wait = Wait::seconds(300);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(4);

/// Calls `check` until it returns `Ok`. After five minutes, fails with its last error.
pub fn eventually<T>(what: &str, check: impl FnMut() -> Result<T>) -> Result<T> {
    DEFAULT.until(what, check)
}

/// Calls `read` until it returns `expected`. After five minutes, fails with its last value.
pub fn eventually_eq<T, E>(what: &str, expected: E, read: impl FnMut() -> Result<T>) -> Result<()>
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    DEFAULT.until_eq(what, expected, read)
}

/// [`eventually`] with a deadline of the caller's choice.
#[derive(Clone, Copy)]
pub struct Wait(Duration);

impl Wait {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn until<T>(self, what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + self.0;
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            match check() {
                Ok(value) => return Ok(value),
                Err(last) if Instant::now() >= deadline => {
                    let seconds = self.0.as_secs();
                    return Err(last.context(format!("waited {seconds} s for {what}")));
                }
                // A check that starts a program would otherwise take the processors from what it waits for.
                Err(_) => thread::sleep(pause.max(LONGEST_REST.min(began.elapsed() * 8))),
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub fn until_eq<T, E>(self, what: &str, expected: E, mut read: impl FnMut() -> Result<T>) -> Result<()>
    where
        T: PartialEq<E> + Debug,
        E: Debug,
    {
        self.until(what, || {
            let seen = read()?;
            ensure!(seen == expected, "expected {expected:?}, last saw {seen:?}");
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_until_the_value_comes() -> Result<()> {
        let mut calls = 0;
        eventually_eq("three calls", 3, || {
            calls += 1;
            Ok(calls)
        })?;
        assert_eq!(calls, 3);
        Ok(())
    }

    #[test]
    fn reports_the_last_value() {
        let error = Wait::seconds(0).until_eq("the phase", "Bound", || Ok("NotBound")).unwrap_err();
        assert_eq!(format!("{error:#}"), r#"waited 0 s for the phase: expected "Bound", last saw "NotBound""#);
    }
}
