//! Forebay's controller for Datasets that no runtime serves.
