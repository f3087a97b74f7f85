//! What drafts, uploads and renames keep in the session's state.

use std::sync::Arc;

use forebay_fs_api::store::Object;
use serde::{Deserialize, Serialize};

use crate::index::Id;
use crate::state::{Record, State};

/// A draft's records.
pub(super) struct Saved {
    pub state: Arc<State>,
    pub id: Id,
    pub snapshot: Option<Record>,
    pub ranges: Vec<Record>,
    pub has_upload: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedObject(u64, String, i64);

impl From<Object> for SavedObject {
    fn from(object: Object) -> Self {
        Self(object.size, object.version, object.modified)
    }
}

impl From<SavedObject> for Object {
    fn from(SavedObject(size, version, modified): SavedObject) -> Self {
        Self { size, version, modified }
    }
}

impl Saved {
    pub fn new(state: Arc<State>, id: Id) -> Self {
        Self { state, id, snapshot: None, ranges: Vec::new(), has_upload: false }
    }
}
