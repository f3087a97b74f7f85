//! Redacts Secrets' values from an engine's output. Engines echo their arguments when they fail.

use std::collections::BTreeSet;

use forebay_controller::ReadOnlyClient;
use forebay_fs_api::source;
use k8s_openapi::api::core::v1::Secret;

const MAX_TEXT_BYTES: usize = 1200;

/// Hides the values of one runtime's Secrets.
#[derive(Clone)]
pub struct Redactor {
    pub(crate) client: ReadOnlyClient,
    pub(crate) namespace: String,
    /// The Secrets that the engine's pods can read.
    pub(crate) secrets: BTreeSet<String>,
    /// The options whose values are in them.
    pub(crate) options: BTreeSet<String>,
}

impl Redactor {
    /// The values are read for this call alone. If they cannot be, the text is withheld.
    #[crate::boxed]
    pub async fn clean(&self, text: &str) -> String {
        let mut redactor = source::Redactor::default();
        self.options.iter().for_each(|option| redactor.add_option(option));
        for name in &self.secrets {
            let Ok(Some(secret)) = self.client.get::<Secret, Secret>(&self.namespace, name).await else {
                return format!("the engine's message is withheld, since Secret {name} cannot be read to check it");
            };
            for value in secret.data.unwrap_or_default().values() {
                redactor.add(&String::from_utf8_lossy(&value.0));
            }
        }
        shorten(redactor.clean(text))
    }
}

/// `text` with `[hidden]` in the place of each value.
pub fn hide(text: &str, values: &[String]) -> String {
    source::Redactor::from_iter(values).clean(text)
}

fn shorten(text: String) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() <= MAX_TEXT_BYTES {
        text
    } else {
        format!("{}...", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
    }
}
