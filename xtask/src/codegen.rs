//! Keeps deploy/crds equal to what the Rust types describe.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use forebay_testkit::command;

use crate::cargo;

pub fn run(check: bool) -> Result<()> {
    let fresh = tempfile::tempdir()?;
    let mut forebay = Command::new(cargo::build_forebay()?);
    command::run(forebay.args(["crds", "--out"]).arg(fresh.path()))?;

    let committed = cargo::workspace_root().join("deploy/crds");
    let stale = differences(fresh.path(), &committed)?;
    if check {
        ensure!(
            stale.is_empty(),
            "stale in deploy/crds: {}. Run `cargo xtask codegen`",
            stale.join(" ".as_ref()).display()
        );
        return Ok(());
    }
    fs::create_dir_all(&committed)?;
    for name in stale {
        if fresh.path().join(&name).exists() {
            fs::copy(fresh.path().join(&name), committed.join(&name))?;
            eprintln!("Wrote deploy/crds/{}", name.display());
        } else {
            fs::remove_file(committed.join(&name))?;
            eprintln!("Removed deploy/crds/{}", name.display());
        }
    }
    Ok(())
}

/// The names of the files that are changed, missing or extra.
fn differences(fresh: &Path, committed: &Path) -> Result<Vec<OsString>> {
    let (fresh, committed) = (read_files(fresh)?, read_files(committed)?);
    ensure!(!fresh.is_empty(), "`forebay crds` wrote nothing");
    let names: BTreeSet<_> = fresh.keys().chain(committed.keys()).collect();
    let differ = |name: &&OsString| fresh.get(*name) != committed.get(*name);
    Ok(names.into_iter().filter(differ).cloned().collect())
}

fn read_files(dir: &Path) -> Result<BTreeMap<OsString, Vec<u8>>> {
    let mut files = BTreeMap::new();
    if dir.exists() {
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let content = fs::read(entry.path()).with_context(|| format!("reading {}", entry.path().display()))?;
            files.insert(entry.file_name(), content);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_missing_and_extra_files_are_stale() -> Result<()> {
        let (fresh, committed) = (tempfile::tempdir()?, tempfile::tempdir()?);
        for (name, content) in [("same", "a"), ("changed", "new"), ("missing", "a")] {
            fs::write(fresh.path().join(name), content)?;
        }
        for (name, content) in [("same", "a"), ("changed", "old"), ("extra", "a")] {
            fs::write(committed.path().join(name), content)?;
        }
        let stale = differences(fresh.path(), committed.path())?;
        assert_eq!(stale, ["changed", "extra", "missing"]);
        Ok(())
    }
}
