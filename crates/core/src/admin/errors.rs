//! Errors of calls to an engine.

use forebay_api::names::reason::ENGINE_ERROR;
use forebay_controller::Error;

/// The error for output that lacks `expected`. It quotes all of the text; core redacts and shortens it.
pub fn unparsable(call: &str, expected: &str, text: &str) -> Error {
    engine_error(format!("the output of `{call}` has no {expected}: {}", text.trim()))
}

/// The error of [`Admin::check_sources`] for the source at `path`.
pub fn unreachable(path: &str, text: &str) -> Error {
    engine_error(format!("the source at {path} cannot be read: {}", text.trim()))
}

pub(super) fn engine_error(message: String) -> Error {
    Error::transient(ENGINE_ERROR, message)
}
