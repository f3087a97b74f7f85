//! Forebay's AlluxioRuntime engine.
