//! Finds the files that a pattern names, by the rules of Python's `glob`, which Fluid's prefetcher uses.
//!
//! `*`, `?` and `[a-z]` or `[!a-z]` match within a name, and `**` any number of directories. None of them matches a
//! leading dot, which also keeps them from JuiceFS's endless `.accesslog`.

use std::collections::BTreeSet;
use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const ANY_DEPTH: &str = "**";

/// The regular files below `root`, a real path. A pattern with no wildcard that names a directory stands for its files.
pub(super) fn files(root: &Path, pattern: &str) -> Result<BTreeSet<PathBuf>> {
    let mut segments: Vec<&str> = pattern.split('/').filter(|segment| !segment.is_empty()).collect();
    if !has_wildcard(pattern) && root.join(segments.join("/")).is_dir() {
        segments.push(ANY_DEPTH);
    }
    if segments.last() == Some(&ANY_DEPTH) {
        segments.push("*");
    }
    segments.dedup_by(|next, previous| *next == ANY_DEPTH && *previous == ANY_DEPTH);

    let mut found = BTreeSet::new();
    let mut pending = vec![(root.to_owned(), segments.as_slice())];
    while let Some((path, segments)) = pending.pop() {
        let failed = || format!("cannot read {}", path.display());
        match segments {
            [] => {
                // A link counts as the file that it leads to, if that is in the volume.
                let real = unless_absent(fs::canonicalize(&path)).with_context(failed)?;
                found.extend(real.filter(|real| real.starts_with(root) && real.is_file()));
            }
            [name, rest @ ..] if !has_wildcard(name) => pending.push((path.join(name), rest)),
            [wildcard, rest @ ..] => {
                let is_recursive = *wildcard == ANY_DEPTH;
                for (name, kind) in unless_absent(list(&path)).with_context(failed)?.into_iter().flatten() {
                    let is_hidden = name.to_string_lossy().starts_with('.') && !wildcard.starts_with('.');
                    if is_hidden {
                        continue;
                    }
                    if is_recursive && kind.is_dir() {
                        pending.push((path.join(name), segments));
                    } else if !is_recursive && matches(wildcard, &name.to_string_lossy()) {
                        pending.push((path.join(name), rest));
                    }
                }
                if is_recursive {
                    pending.push((path, rest));
                }
            }
        }
    }
    Ok(found)
}

fn list(dir: &Path) -> io::Result<Vec<(std::ffi::OsString, FileType)>> {
    fs::read_dir(dir)?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))).collect()
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// It backtracks only to the last `*`, so no pattern takes exponential time.
fn matches(pattern: &str, name: &str) -> bool {
    let pattern: Vec<char> = pattern.chars().collect();
    let name: Vec<char> = name.chars().collect();
    let (mut pattern, mut name) = (pattern.as_slice(), name.as_slice());
    let mut last_star = None;
    loop {
        if let ['*', rest @ ..] = pattern {
            pattern = rest;
            last_star = Some((pattern, name));
        } else if pattern.is_empty() && name.is_empty() {
            return true;
        } else if let Some(rest) = name.first().and_then(|letter| consume(pattern, *letter)) {
            (pattern, name) = (rest, &name[1..]);
        } else if let Some((after_star, [_, rest @ ..])) = last_star {
            (pattern, name) = (after_star, rest);
            last_star = Some((pattern, name));
        } else {
            return false;
        }
    }
}

/// The rest of the pattern, if its first item matches `letter`.
fn consume(pattern: &[char], letter: char) -> Option<&[char]> {
    let (first, rest) = pattern.split_first()?;
    let (is_negated, body) = rest.strip_prefix(&['!']).map_or((false, rest), |body| (true, body));
    // A `]` that comes first is a member, and a `[` with no end is a plain character.
    let end = body.iter().skip(1).position(|member| *member == ']').filter(|_| *first == '[');
    let Some(end) = end else { return (*first == '?' || *first == letter).then_some(rest) };
    let mut members = &body[..=end];
    let mut is_member = false;
    loop {
        let (range, others) = match members {
            [low, '-', high, others @ ..] => (*low..=*high, others),
            [single, others @ ..] => (*single..=*single, others),
            [] => return (is_member != is_negated).then_some(&body[end + 2..]),
        };
        is_member |= range.contains(&letter);
        members = others;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn patterns_select_files() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("volume");
        fs::create_dir_all(root.join("d/e")).unwrap();
        for file in ["a.bin", "b.txt", ".hidden", "d/c.bin", "d/e/f.bin", "[x", "../outside"] {
            fs::write(root.join(file), "").unwrap();
        }
        for (link, target) in [("link", "d/c.bin"), ("escape", "../outside"), ("d/loop", "..")] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        for (pattern, expected) in [
            ("**", "[x a.bin b.txt d/c.bin d/e/f.bin"),
            ("", "[x a.bin b.txt d/c.bin d/e/f.bin"),
            ("**/**/*.bin", "a.bin d/c.bin d/e/f.bin"),
            ("d/", "d/c.bin d/e/f.bin"),
            ("d/*", "d/c.bin"),
            ("*/e/?.bin", "d/e/f.bin"),
            ("[!a].*", "b.txt"),
            (".h*", ".hidden"),
            ("[x", "[x"),
            ("link", "d/c.bin"),
            ("escape", ""),
            ("a.bin/*", ""),
            ("missing/**", ""),
        ] {
            let found = files(&root, pattern).unwrap();
            let found: Vec<_> = found.iter().map(|file| file.strip_prefix(&root).unwrap().to_str().unwrap()).collect();
            assert_eq!(found.join(" "), expected, "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_name_matches_as_by_a_regular_expression(
            pattern in r"(a|b|\*|\*|\?|\[a-b\]|\[!ac\]){0,4}",
            name in "[abc]{0,4}",
            noise in r"[\[\]!*a-]{0,6}",
        ) {
            let expression = pattern.replace('?', ".").replace('*', ".*").replace('!', "^");
            let expected = regex::Regex::new(&format!("^{expression}$")).unwrap().is_match(&name);
            prop_assert_eq!(matches(&pattern, &name), expected);
            let ends_with_z = format!("{noise}z");
            prop_assert!(!matches(&ends_with_z, &name));
        }
    }
}
