//! A page of either version of S3's listing.

use forebay_fs_api::store::{Kind, Object};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::bucket::{Page, seconds};

#[derive(Clone, PartialEq)]
pub(crate) enum Token {
    Continuation(String),
    /// The last key so far, for a store that has only the first version.
    Marker(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ListBucketResult {
    is_truncated: Option<bool>,
    next_continuation_token: Option<String>,
    next_marker: Option<String>,
    encoding_type: Option<String>,
    #[serde(default)]
    contents: Vec<Contents>,
    #[serde(default)]
    common_prefixes: Vec<CommonPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contents {
    key: String,
    size: u64,
    #[serde(default)]
    e_tag: String,
    #[serde(default)]
    last_modified: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

impl ListBucketResult {
    pub fn into_page(self) -> Result<Page<Token>, &'static str> {
        let is_encoded = self.encoding_type.as_deref() == Some("url");
        let decode = |text: String| if is_encoded { decode(text) } else { Ok(text) };
        let mut page = Page { objects: Vec::new(), prefixes: Vec::new(), undecodable: Vec::new(), next: None };
        for Contents { key, size, e_tag, last_modified } in self.contents {
            let version = e_tag.trim_start_matches("W/").trim_matches('"').to_owned();
            if version.is_empty() && size > 0 {
                return Err("the listing has an object with no ETag, whose changes could not be noticed");
            }
            match decode(key) {
                Ok(key) => {
                    page.objects.push((key, Kind::File(Object { size, version, modified: seconds(&last_modified) })))
                }
                Err(shown) => page.undecodable.push(shown),
            }
        }
        for CommonPrefix { prefix } in self.common_prefixes {
            match decode(prefix) {
                Ok(prefix) => page.prefixes.push(prefix),
                Err(shown) => page.undecodable.push(shown),
            }
        }
        let continuation = self.next_continuation_token.filter(|token| !token.is_empty());
        if self.is_truncated.unwrap_or(continuation.is_some()) {
            let marker = self.next_marker.filter(|key| !key.is_empty()).and_then(|key| decode(key).ok());
            let marker = marker.or_else(|| page.objects.last().map(|(key, _)| key).max(page.prefixes.last()).cloned());
            let next = continuation.map(Token::Continuation).or(marker.map(Token::Marker));
            page.next = Some(next.ok_or("the listing is cut short, and does not say where it goes on")?);
        }
        Ok(page)
    }
}

/// The error is as much of the key as can be shown.
fn decode(key: String) -> Result<String, String> {
    if !key.contains(['%', '+']) {
        return Ok(key);
    }
    let bytes: Vec<u8> = percent_decode_str(&key.replace('+', " ")).collect();
    String::from_utf8(bytes).map_err(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
