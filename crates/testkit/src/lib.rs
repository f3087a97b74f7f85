//! Test support for Forebay.
