//! Forebay's native cache engine, as a ThinRuntime profile.
