//! Deletes the destination's files that the source lacks.

use std::collections::HashSet;

use futures::stream::TryStreamExt;

use super::copier::Copier;
use super::error::{Error, Result};
use super::file::{Entry, Found, hash};

/// Call it only after a complete listing and copy. A path in `listed` is known to be in the source.
///
/// Each other file is deleted only once the source has answered that it has no such file.
pub async fn extra_files(copier: &Copier, listed: &HashSet<u128>) -> Result<()> {
    let delete = |entry| async move {
        let Entry::File(file) = entry else { return Ok(()) };
        if copier.is_stopped() {
            return Err(Error::stopped());
        }
        if listed.contains(&hash(&[&file.path])) {
            return Ok(());
        }
        let about = |error: Error| error.context(format!("deleting {:?}", file.path));
        if matches!(copier.from.find(&file.path).await.map_err(about)?, Found::Missing) {
            if !copier.options.is_dry_run {
                copier.to.delete(&file).await.map_err(about)?;
            }
            copier.meter.lock().deleted += 1;
        }
        Ok(())
    };
    let entries = copier.to.list(&copier.selection, &copier.from);
    entries
        .map_err(|error| error.context("listing the destination"))
        .try_for_each_concurrent(copier.threads(), delete)
        .await
}
