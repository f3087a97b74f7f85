//! Takes Secrets' values out of what an engine says. Engines echo their arguments when they fail.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

const HIDDEN: &str = "[hidden]";
const MAX_TEXT_BYTES: usize = 1200;

#[derive(Clone)]
pub(crate) struct Redactor {
    pub client: Client,
    pub namespace: String,
    /// The Secrets that the engine's pods can read.
    pub secrets: BTreeSet<String>,
    /// The options whose values are in them.
    pub options: BTreeSet<String>,
}

impl Redactor {
    /// The values are read for this call alone. If they cannot be, the text is withheld.
    pub async fn clean(&self, text: &str) -> String {
        let api = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let mut values = Vec::new();
        for name in &self.secrets {
            let Ok(secret) = api.get(name).await else {
                return format!("the engine's message is withheld, since Secret {name} cannot be read to check it");
            };
            values.extend(
                secret.data.unwrap_or_default().into_values().map(|it| String::from_utf8_lossy(&it.0).into_owned()),
            );
        }
        shorten(hide_all(text, &values, &self.options))
    }
}

/// `text` with `[hidden]` in the place of each line of each value.
pub fn hide(text: &str, values: &[String]) -> String {
    hide_all(text, values, &BTreeSet::new())
}

fn hide_all(text: &str, values: &[String], options: &BTreeSet<String>) -> String {
    let pieces = values.iter().flat_map(|it| it.lines()).map(str::trim).filter(|it| !it.is_empty());
    let mut is_secret = vec![false; text.len()];
    let mut mark = |start: usize, length: usize| is_secret[start..start + length].fill(true);
    for piece in pieces {
        text.match_indices(piece).for_each(|(start, _)| mark(start, piece.len()));
    }
    // The pod may still have a value that the Secret no longer does.
    for prefix in options.iter().map(|it| format!("{it}=")) {
        for start in text.match_indices(&prefix).map(|(start, _)| start + prefix.len()) {
            mark(start, text[start..].find(char::is_whitespace).unwrap_or(text.len() - start));
        }
    }
    let mut clean = String::new();
    for (index, character) in text.char_indices() {
        match (is_secret[index], index > 0 && is_secret[index - 1]) {
            (false, _) => clean.push(character),
            (true, false) => clean.push_str(HIDDEN),
            (true, true) => {}
        }
    }
    clean
}

fn shorten(text: String) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() <= MAX_TEXT_BYTES {
        text
    } else {
        format!("{}...", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn present_and_former_values_are_hidden() {
        let (values, options) = (["CANARY-91c4\n".into(), "CAN".into()], ["key".into()].into());
        let said = "bad id CANARY-91c4 in --option key=OLD-VALUE --option region=eu";
        assert_eq!(hide_all(said, &values, &options), "bad id [hidden] in --option key=[hidden] --option region=eu");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_value_survives(values in prop::collection::vec("[AB€]{1,4}", 1..3), text in "[AB€x= ]{0,30}") {
            let clean = hide_all(&text, &values, &["x".into()].into());
            prop_assert!(values.iter().all(|it| !clean.contains(it)), "{}", clean);
        }
    }
}
