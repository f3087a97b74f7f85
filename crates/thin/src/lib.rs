//! Forebay's ThinRuntime engine, with the built-in rclone profile.
