//! Forebay's JindoRuntime engine.
