//! A page of Azure's listing.

use std::time::UNIX_EPOCH;

use forebay_fs_api::store::{Kind, Object};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::bucket::Page;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct EnumerationResults {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Blobs {
    blob: Vec<Blob>,
    blob_prefix: Vec<BlobPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: Name,
    properties: Properties,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BlobPrefix {
    name: Name,
}

#[derive(Deserialize)]
struct Name {
    #[serde(rename = "@Encoded", default)]
    is_encoded: bool,
    #[serde(rename = "$text", default)]
    text: String,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "Etag")]
    etag: String,
    #[serde(rename = "Last-Modified", default)]
    modified: String,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(alias = "Hdi_isfolder")]
    hdi_isfolder: Option<String>,
}

impl EnumerationResults {
    pub fn into_page(self) -> Page<String> {
        let objects = self.blobs.blob.into_iter().map(|Blob { name, properties, metadata }| {
            let time = httpdate::parse_http_date(&properties.modified)
                .ok()
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let modified = time.map_or(0, |time| time.as_secs().cast_signed());
            let object = Object { size: properties.size, version: properties.etag.trim_matches('"').into(), modified };
            (name.decode(), kind(object, metadata.and_then(|metadata| metadata.hdi_isfolder).as_deref()))
        });
        Page {
            objects: objects.collect(),
            prefixes: self.blobs.blob_prefix.into_iter().map(|prefix| prefix.name.decode()).collect(),
            undecodable: Vec::new(),
            next: self.next_marker.filter(|marker| !marker.is_empty()),
        }
    }
}

impl Name {
    fn decode(self) -> String {
        if self.is_encoded { percent_decode_str(&self.text).decode_utf8_lossy().into_owned() } else { self.text }
    }
}

/// Hadoop and Data Lake keep a folder as an empty blob with the metadata `hdi_isfolder`.
pub(super) fn kind(object: Object, is_folder: Option<&str>) -> Kind {
    let is_folder = object.size == 0 && is_folder.is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if is_folder { Kind::Folder } else { Kind::File(object) }
}
