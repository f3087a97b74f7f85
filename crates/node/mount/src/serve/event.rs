//! What the supervisor's threads tell it.

use std::sync::Arc;

use forebay_handover::Descriptors;

use super::parent::Notice;

pub enum Event {
    Signal,
    Engine(Notice),
    EngineEnded,
    Granted(Arc<Descriptors>),
    /// The plugin cannot mount.
    Refused(String),
    /// The plugin has ended this session.
    Stale(Arc<Descriptors>),
    MayStop,
}
