//! Keeps secrets out of whatever rclone or a store says.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

const MASK: &str = "[redacted]";
/// A shorter part of a secret is more likely an ordinary word than the secret.
const SHORTEST_PART: usize = 8;

/// The secrets to hide.
#[derive(Clone, Default)]
pub struct Redactor {
    needles: BTreeSet<String>,
    /// Each mount's newest keys. They replace those before, or hourly tokens would pile up.
    later: BTreeMap<usize, BTreeSet<String>>,
}

impl Redactor {
    /// Hides `secret`, the parts of it that may be echoed alone (a line of a key file, a
    /// signature in a URL), and each of these as quoted or escaped.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        let unescaped = secret.replace("\\n", "\n");
        let parts = unescaped
            .split(|c: char| c.is_whitespace() || "\",;&?=:@".contains(c))
            .map(|part| part.trim_matches('/'))
            .filter(|part| part.len() >= SHORTEST_PART);
        for text in parts.chain([secret]).filter(|text| !text.is_empty()) {
            self.needles.extend([
                text.to_owned(),
                text.replace('\\', "\\\\").replace('"', "\\\""),
                percent_encode(text, "%20"),
                percent_encode(text, "+"),
            ]);
        }
    }

    /// Replaces the secrets that one mount got after the start.
    pub fn set_later(&mut self, mount: usize, secrets: Self) {
        self.later.insert(mount, secrets.needles);
    }

    /// The text with each secret masked.
    pub fn clean(&self, text: &str) -> String {
        // Spans are found in the original, so that secrets that overlap are both covered.
        let mut spans: Vec<(usize, usize)> = user_info_spans(text).collect();
        for needle in self.needles.iter().chain(self.later.values().flatten()) {
            spans.extend(text.match_indices(needle).map(|(at, _)| (at, at + needle.len())));
        }
        spans.sort_by_key(|&(start, end)| (start, Reverse(end)));
        let mut clean = String::new();
        let mut done = 0;
        for (start, end) in spans {
            if start >= done {
                clean.push_str(&text[done..start]);
                clean.push_str(MASK);
            }
            done = done.max(end);
        }
        clean + &text[done..]
    }
}

/// The `user:password` of each URL, as a proxy's address may have.
fn user_info_spans(text: &str) -> impl Iterator<Item = (usize, usize)> {
    text.match_indices("://").filter_map(|(at, mark)| {
        let start = at + mark.len();
        let authority = text[start..].split(['/', ' ', '"']).next()?;
        Some((start, start + authority.rfind('@')?))
    })
}

fn percent_encode(text: &str, space: &str) -> String {
    text.bytes()
        .map(|byte| match byte {
            b' ' => space.to_owned(),
            b'-' | b'_' | b'.' | b'~' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(secrets: &[&str], text: &str) -> String {
        let mut redactor = Redactor::default();
        secrets.iter().for_each(|secret| redactor.add(secret));
        redactor.clean(text)
    }

    #[test]
    fn a_secret_is_hidden_however_it_is_echoed() {
        for (secret, echo) in [
            ("CANARY-91c4\n", "CANARY-91c4"),
            ("a/b+c d", "a%2Fb%2Bc+d"),
            ("a\"b", "a\\\"b"),
            ("https://h/c?sv=1&sig=c2lnbmF0dXJl", "c2lnbmF0dXJl"),
            (r#"{"private_key":"BEGIN\nMIIEvQIBADAN\nEND"}"#, "MIIEvQIBADAN"),
            ("Authorization,Bearer eyJhbGciOi", "eyJhbGciOi"),
        ] {
            assert_eq!(clean(&[secret], &format!("<{echo}>")), "<[redacted]>");
        }
    }

    #[test]
    fn overlapping_secrets_leave_no_tail() {
        assert_eq!(clean(&["abcd", "cdef"], "<abcdef>"), "<[redacted]>");
    }

    #[test]
    fn user_info_is_hidden_without_being_known() {
        let text = "proxy http://me:p@ss@proxy:3128/a@b refused";
        assert_eq!(clean(&[""], text), "proxy http://[redacted]@proxy:3128/a@b refused");
    }
}
