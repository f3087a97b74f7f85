//! The program that runs Forebay's native engine.
