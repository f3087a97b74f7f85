//! Notices: conditions that exist only while they are true, and that the Dataset repeats from its runtime.

use forebay_api::Condition;
use forebay_api::names::notice;
use forebay_api::status::RuntimeStatus;

pub(crate) const DEGRADED: &str = "Degraded";
pub(crate) const FUSES_OUTDATED: &str = "FusesOutdated";
pub(crate) const FUSES_ROLLED_BACK: &str = "FusesRolledBack";
pub(crate) const PODS_OUTDATED: &str = "PodsOutdated";
pub(crate) const COUNT_FAILED: &str = "CountFailed";
pub(crate) const FIELDS_IGNORED: &str = "FieldsIgnored";

/// The reason of `KeysHidden` when the nodes, and not the source check, have found them.
const SEEN_BY_READERS: &str = "SeenByReaders";

pub(crate) fn types() -> impl Iterator<Item = &'static str> {
    [DEGRADED, FUSES_OUTDATED, FUSES_ROLLED_BACK, PODS_OUTDATED, FIELDS_IGNORED, COUNT_FAILED]
        .into_iter()
        .chain(notice::ALL)
}

/// Sets a notice, or removes it if there is no message.
pub(crate) fn set(status: &mut RuntimeStatus, type_: &str, message: Option<String>) {
    match message {
        Some(message) => Condition::new(type_, true, type_, message).set_in(&mut status.conditions),
        None => status.conditions.retain(|condition| condition.type_ != type_),
    }
}

/// The current message of any condition.
pub(crate) fn message(status: &RuntimeStatus, type_: &str) -> Option<String> {
    Condition::find(&status.conditions, type_).map(|condition| condition.message.clone())
}

/// Sets `KeysHidden` from the source check. If that found none, the nodes' finding stays.
pub(crate) fn set_hidden_by_check(status: &mut RuntimeStatus, message: Option<String>) {
    if message.is_some() || hidden_reason(status) != Some(SEEN_BY_READERS) {
        set(status, notice::KEYS_HIDDEN, message);
    }
}

/// Sets `KeysHidden` from the nodes, unless the source check has set it: that usually lists more keys.
pub(crate) fn set_hidden_by_nodes(status: &mut RuntimeStatus, message: Option<String>) {
    if hidden_reason(status).is_none_or(|reason| reason == SEEN_BY_READERS) {
        match message {
            Some(message) => {
                Condition::new(notice::KEYS_HIDDEN, true, SEEN_BY_READERS, message).set_in(&mut status.conditions)
            }
            None => set(status, notice::KEYS_HIDDEN, None),
        }
    }
}

fn hidden_reason(status: &RuntimeStatus) -> Option<&str> {
    Condition::find(&status.conditions, notice::KEYS_HIDDEN).map(|condition| condition.reason.as_str())
}
