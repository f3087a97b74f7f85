//! Forebay's CSI node plugin.
