//! Takes secrets out of a bundle: the values of Secrets, and credentials written inline.

use forebay_fs_api::source::Redactor as Shared;
use k8s_openapi::ByteString;
use serde_json::{Map, Value};

use crate::cluster::json::{items, text};
use crate::flags::object_name;
use crate::output::print::plain;

/// Hiding a shorter value wherever it occurs would leave nothing to read.
const MIN_SECRET_LENGTH: usize = 4;
/// The maps whose names are the user's own.
const SETTINGS: [&str; 6] = ["options", "sharedOptions", "properties", "env", "annotations", "logConfig"];

/// Finds the secrets in a bundle's objects, for the redactor that all programs share.
#[derive(Default)]
pub struct Redactor(Shared);

impl Redactor {
    pub fn learn_secret(&mut self, value: &ByteString) {
        self.add(&String::from_utf8_lossy(&value.0));
        self.add(text(&serde_json::to_value(value).unwrap_or_default()));
    }

    pub fn learn_termination_messages(&mut self, pod: &Value) {
        for container in
            items(&pod["status"]["initContainerStatuses"]).chain(items(&pod["status"]["containerStatuses"]))
        {
            for words in ["state", "lastState"].map(|state| text(&container[state]["terminated"]["message"])) {
                // A status or an event may quote only a part of them.
                self.add(words);
                words
                    .split_whitespace()
                    .filter(|word| word.len() >= 2 * MIN_SECRET_LENGTH)
                    .for_each(|word| self.add(word));
            }
        }
    }

    /// Finds inline credentials, so that they are also redacted wherever else they appear.
    pub fn learn(&mut self, object: &Value) {
        let mut found = Vec::new();
        visit(&mut object.clone(), "", &mut |text, is_secret| {
            found.extend(if is_secret {
                vec![text.clone()]
            } else {
                Shared::inline_secrets(text).into_iter().map(String::from).collect()
            });
        });
        found.iter().for_each(|secret| self.add(secret));
    }

    pub fn clean_all(&self, document: &mut Value) {
        // A script may hold a credential in any form.
        let objects = document.as_array_mut().into_iter().flatten();
        for script in objects.filter_map(|object| object.pointer_mut("/spec/processor/script/source")) {
            *script = Shared::MASK.into();
        }
        visit(document, "", &mut |text, is_secret| {
            *text = if is_secret { Shared::MASK.into() } else { self.clean(text) }
        });
    }

    pub fn clean(&self, text: &str) -> String {
        self.0.clean(text)
    }

    fn add(&mut self, value: &str) {
        for form in value.lines().flat_map(|line| [line.trim().to_owned(), plain(line)]) {
            if form.len() >= MIN_SECRET_LENGTH && Shared::could_be_secret(&form) {
                self.0.add(&form);
            }
        }
    }
}

/// Calls `each` with every text, and whether its name says that it is a secret.
fn visit(value: &mut Value, field: &str, each: &mut dyn FnMut(&mut String, bool)) {
    match value {
        Value::String(text) => each(text, false),
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let is_flag = item.as_str().is_some_and(|argument| {
                    argument.starts_with('-') && !argument.contains('=') && Shared::is_secret_name(argument)
                });
                match item {
                    Value::String(text) => {
                        each(text, follows_flag && !text.starts_with('-') && Shared::could_be_secret(text))
                    }
                    other => visit(other, "", each),
                }
                follows_flag = is_flag;
            }
        }
        Value::Object(fields) => {
            let is_variable = fields.get("name").and_then(Value::as_str).is_some_and(Shared::is_secret_name);
            for (name, value) in fields {
                let is_named =
                    SETTINGS.contains(&field) && Shared::is_secret_name(name) || is_variable && name == "value";
                match value {
                    Value::String(text) => each(text, is_named && Shared::could_be_secret(text)),
                    other => visit(other, name, each),
                }
            }
        }
        _ => {}
    }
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
    let names = own.into_iter().filter_map(Value::as_str).filter(|name| object_name(name).is_ok());
    names.chain(children.flat_map(secret_names)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn inline_credentials_are_redacted_everywhere() {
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
                .all(|kept| clean.contains(kept)),
            "{clean}"
        );
    }

    #[test]
    fn a_script_is_left_out() {
        let mut processes = json!([{"spec": {"processor": {"script": {"image": "tools", "source": "login CANARY"}}}}]);
        Redactor::default().clean_all(&mut processes);
        assert_eq!(processes[0]["spec"]["processor"]["script"], json!({"image": "tools", "source": "[hidden]"}));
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
