//! The parts of the `forebay` program that other programs can use.

pub mod cluster_operator;
