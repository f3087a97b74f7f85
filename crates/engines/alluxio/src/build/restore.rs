//! Starts a master with an empty journal from the Dataset's `dataRestoreLocation`.

use forebay_core::cache::{Binding, literal};
use k8s_openapi::api::core::v1::Container;

use crate::build::block_ids;
use crate::validate::restore::{FIELD, Restore};

/// By default Alluxio lists every source again after a restore.
pub(crate) const NO_RESCAN: (&str, &str) = ("alluxio.master.journal.sync.root.after.init.from.backup", "false");

const TERMINATION_LOG: &str = "/dev/termination-log";

/// Takes the file of [`block_ids::WRITE_BACKUP`], the user's backup, [`Restore::marker`], a file and a text for a
/// failure, and a command.
///
/// It replaces the first file by the user's backup, followed by that file's first entry. So files that are added later
/// still get block ids that no earlier master has used. Alluxio reads the result only if the journal has no entries.
///
/// With the marker there, a single master's journal is that of an unfinished restore, and may lack files.
pub(crate) const PREPARE_BACKUP: &str = r#"set -eo pipefail
initial=$1 backup=$2 marker=$3 log=$4 failure=$5
shift 5
journal=${marker%/*}
mkdir -p "$journal"
if [ -e "$marker" ]; then
  rm -rf "$journal"/*Master/v1/logs/* "$journal"/*Master/v1/checkpoints/*
fi
entries=$(find "$journal" -type f \( -path '*/v1/logs/*' -o -path '*/v1/checkpoints/*' -o -path '*/raft/*' \))

if [ ! -f "$backup" ]; then
  problem='does not exist'
elif [ ! -r "$backup" ]; then
  problem='cannot be read'
elif ! (umask 077; { gzip -dc <"$backup" && gzip -dc <"$initial" | head -c 10; } | gzip -1 >"$initial.new"); then
  problem='is damaged'
else
  problem=
  mv "$initial.new" "$initial"
fi

if [ -n "$entries" ]; then
  echo "The journal is not empty, so it is used in place of $backup."
  [ -z "$problem" ] || rm "$initial"
elif [ -n "$problem" ]; then
  echo "$failure $problem; correct the field, or remove it to start empty" | tee "$log"
  exit 1
else
  : >"$marker"
fi
exec "$@"
"#;

/// Puts [`PREPARE_BACKUP`] before the master's command.
pub(crate) fn prepare_backup_first(master: &mut Container, restore: &Restore, binding: &Binding) {
    let Restore { location, archive, marker, .. } = restore;
    let backup = format!("{}/{archive}", location.in_container());
    let volume = location.pvc.as_ref().map_or("the node".into(), |pvc| format!("PVC {pvc}"));
    let Binding { namespace, name, .. } = binding;
    let failure = format!("Dataset {namespace}/{name}: {FIELD}: {}/{archive} on {volume}", location.directory);
    let args = [block_ids::RESTORE.1, &backup, marker, TERMINATION_LOG, &failure];
    let args = args.into_iter().filter_map(|arg| literal("", arg).value);
    let prefix = ["bash", "-c", PREPARE_BACKUP, "restore"].map(String::from).into_iter().chain(args);
    master.command.get_or_insert_default().splice(..0, prefix);
}
