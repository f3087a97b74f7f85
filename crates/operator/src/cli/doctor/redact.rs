//! Takes secrets out of a bundle: the values of Secrets, and keys that someone wrote in the open.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use serde_json::{Map, Value};

use crate::cli::plain;
use crate::cli::survey::{items, text};

const HIDDEN: &str = "[hidden]";
/// Hiding a shorter value wherever it occurs would leave nothing to read.
const SHORTEST: usize = 4;
/// The maps whose names are the user's own.
const SETTINGS: [&str; 6] = ["options", "sharedOptions", "properties", "env", "annotations", "logConfig"];
#[rustfmt::skip]
const TELLING: [&str; 12] = [
    "key", "secret", "token", "passw", "pwd", "credential", "authoriz", "signature", "sas", "header", "connection_string", "akid",
];

#[derive(Default)]
pub struct Redactor(BTreeSet<String>);

impl Redactor {
    pub fn learn_secret(&mut self, value: &ByteString) {
        self.add(&String::from_utf8_lossy(&value.0));
        self.add(text(&serde_json::to_value(value).unwrap_or_default()));
    }

    pub fn learn_last_words(&mut self, pod: &Value) {
        for container in
            items(&pod["status"]["initContainerStatuses"]).chain(items(&pod["status"]["containerStatuses"]))
        {
            for words in ["state", "lastState"].map(|it| text(&container[it]["terminated"]["message"])) {
                // A status or an event may quote only a part of them.
                self.add(words);
                words.split_whitespace().filter(|it| it.len() >= 2 * SHORTEST).for_each(|it| self.add(it));
            }
        }
    }

    /// Finds the keys that are in the open, so that they are hidden wherever else they turn up.
    pub fn learn(&mut self, object: &Value) {
        let mut found = Vec::new();
        visit(&mut object.clone(), "", &mut |text, is_secret| {
            found.extend(if is_secret {
                vec![text.clone()]
            } else {
                inline(text).into_iter().map(String::from).collect()
            });
        });
        found.iter().for_each(|it| self.add(it));
    }

    pub fn clean_all(&self, document: &mut Value) {
        visit(document, "", &mut |text, is_secret| *text = if is_secret { HIDDEN.into() } else { self.clean(text) });
    }

    pub fn clean(&self, text: &str) -> String {
        let mut is_secret = vec![false; text.len()];
        for value in self.0.iter().map(String::as_str).chain(inline(text)) {
            text.match_indices(value).for_each(|(start, _)| is_secret[start..start + value.len()].fill(true));
        }
        let mut clean = String::with_capacity(text.len());
        for (index, character) in text.char_indices() {
            if !is_secret[index] {
                clean.push(character);
            } else if index == 0 || !is_secret[index - 1] {
                clean.push_str(HIDDEN);
            }
        }
        clean
    }

    fn add(&mut self, value: &str) {
        let forms = value.lines().flat_map(|it| [it.trim().to_owned(), plain(it)]);
        self.0.extend(forms.filter(|it| it.len() >= SHORTEST && could_be_secret(it)));
    }
}

fn is_telling(name: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '.'], "_");
    name.ends_with("pass") || name == "sig" || TELLING.iter().any(|it| name.contains(it))
}

fn could_be_secret(value: &str) -> bool {
    !["", "true", "false", HIDDEN].contains(&value) && !value.starts_with("/etc/fluid/secrets/")
}

/// Calls `each` with every text, and whether its name says that it is a secret.
fn visit(value: &mut Value, field: &str, each: &mut dyn FnMut(&mut String, bool)) {
    match value {
        Value::String(text) => each(text, false),
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let is_flag =
                    item.as_str().is_some_and(|it| it.starts_with('-') && !it.contains('=') && is_telling(it));
                match item {
                    Value::String(text) => each(text, follows_flag && !text.starts_with('-') && could_be_secret(text)),
                    other => visit(other, "", each),
                }
                follows_flag = is_flag;
            }
        }
        Value::Object(fields) => {
            let is_variable = fields.get("name").and_then(Value::as_str).is_some_and(is_telling);
            for (name, value) in fields {
                let is_named = SETTINGS.contains(&field) && is_telling(name) || is_variable && name == "value";
                match value {
                    Value::String(text) => each(text, is_named && could_be_secret(text)),
                    other => visit(other, name, each),
                }
            }
        }
        _ => {}
    }
}

/// The values in `key=VALUE`, `?sig=VALUE` and `//user:VALUE@host`.
fn inline(text: &str) -> Vec<&str> {
    let is_break = |it: char| it.is_whitespace() || "&,;?\"'\\".contains(it);
    let assigned = text.match_indices('=').filter_map(|(at, _)| {
        let name = text[..at].rsplit(|it| is_break(it) || "=/".contains(it)).next()?;
        text[at + 1..].trim_start_matches(['"', '\'', '\\']).split(is_break).next().filter(|_| is_telling(name))
    });
    let passwords = text.split("://").skip(1).filter_map(|rest| {
        let (user, _) = rest.split(char::is_whitespace).next()?.rsplit_once('@')?;
        user.split_once(':').map(|(_, password)| password)
    });
    assigned.chain(passwords).filter(|it| it.len() >= SHORTEST && could_be_secret(it)).collect()
}

/// The Secrets that a spec refers to.
pub fn secret_names(value: &Value) -> Vec<&str> {
    let own = [
        &value["secretKeyRef"]["name"],
        &value["secretRef"]["name"],
        &value["secret"]["name"],
        &value["secretName"],
        &value["secret"],
    ];
    let children = items(value).chain(value.as_object().into_iter().flat_map(Map::values));
    let names = own.into_iter().filter_map(Value::as_str).filter(|it| crate::cli::object_name(it).is_ok());
    names.chain(children.flat_map(secret_names)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_in_the_open_are_hidden_everywhere_and_the_rest_stays() {
        let mut object = json!({
            "spec": {
                "mountPoint": "https://me:CANARY/1@host/x?sv=2&sig=CANARY-2",
                "options": {"fs.s3a.secret.key": "CANARY 3", "endpoint": "http://minio:9000", "env_auth": "true"},
                "env": [{"name": "AWS_SESSION_TOKEN", "value": "CANARY-4"}, {"name": "OPTS", "value": "ro,pass=CANARY-5"}],
                "args": ["--password", "CANARY-6", "-Ds3a.secretKey=CANARY-7", "--region", "eu-north"],
                "secretKeyRef": {"name": "keys", "key": "secret-key"},
            },
            "status": {"message": "said CANARY 3, CANARY-4, CANARY-6 and CANARY-8, or Q0FOQVJZLTgK"},
        });
        let mut redactor = Redactor::default();
        redactor.learn(&object);
        redactor.learn_secret(&ByteString(b"CANARY-8\n".into()));
        assert_eq!(secret_names(&object), ["keys"]);
        redactor.clean_all(&mut object);
        assert_eq!(object["status"]["message"], "said [hidden], [hidden], [hidden] and [hidden], or [hidden]");
        let clean = object.to_string();
        assert!(!clean.contains("CANARY"), "{clean}");
        assert!(
            ["http://minio:9000", "@host/x?sv=2", "eu-north", "secret-key", "\"true\""]
                .iter()
                .all(|it| clean.contains(it)),
            "{clean}"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_value_survives(value in "[AB€]{4,6}", around in prop::array::uniform2("([AB€@: ]|key=|://){0,8}")) {
            let mut redactor = Redactor::default();
            redactor.learn_secret(&ByteString(value.clone().into()));
            let clean = redactor.clean(&around.join(&value));
            prop_assert!(!clean.contains(&value), "{}", clean);
        }
    }
}
