//! Forebay's reconciler, and the traits that engines implement.
