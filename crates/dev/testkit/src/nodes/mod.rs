//! What the tests on real nodes share between crates.

pub mod loads;
pub mod migrations;
pub mod scene;

/// A shell script that stands in for JindoCache's programs, which are closed source.
pub const JINDOCACHE_STAND_IN: &str = include_str!("jindocache-stand-in.sh");
