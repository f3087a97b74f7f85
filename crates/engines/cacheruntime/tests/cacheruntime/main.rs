//! Tests of CacheRuntime on a real API server (`api`) and on real nodes (`nodes`). `cargo xtask test` runs them.

// Outside `#[test]` functions too, a failed expectation should stop the test.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod api;
mod nodes;
