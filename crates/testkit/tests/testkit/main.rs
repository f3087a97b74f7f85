//! The test support, held against the real programs.

mod control_plane;
