//! Puts names into URLs.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;

const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const PATH: &AsciiSet = &COMPONENT.remove(b'/');

/// Escapes slashes too.
pub(crate) fn component(text: &str) -> impl Display {
    utf8_percent_encode(text, COMPONENT)
}

pub(crate) fn path(text: &str) -> impl Display {
    utf8_percent_encode(text, PATH)
}

/// The pairs that have a value.
pub(crate) fn query(pairs: &[(&str, Option<&str>)]) -> String {
    let pairs = pairs.iter().filter_map(|(name, value)| Some(format!("{name}={}", component((*value)?))));
    pairs.collect::<Vec<_>>().join("&")
}

/// With no query, and no slash at its end.
pub(crate) fn base(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// Whether a URL keeps this path as it is, and each part of it can be a file's name.
pub(crate) fn is_plain(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Whether credentials for `from` may go to `to`: it is the same origin, or its HTTPS address.
pub(crate) fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.host() == to.host() && from.port().or(to.port()).is_none();
    from.origin() == to.origin() || is_upgrade
}

/// `name` inside `folder`, either of which may be empty.
pub(crate) fn join(folder: &str, name: &str) -> String {
    let slash = if folder.is_empty() || name.is_empty() { "" } else { "/" };
    format!("{folder}{slash}{name}")
}

/// Whether two paths of URLs differ at most in what they escape.
pub(crate) fn is_same_path(one: &str, other: &str) -> bool {
    percent_decode_str(one).eq(percent_decode_str(other))
}
