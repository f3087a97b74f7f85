//! Addresses on the Hugging Face Hub, as its own clients write them.

use super::location::{Backend, Location};

const FORM: &str =
    "must have the form hf://ORG/MODEL or hf://datasets/ORG/NAME, which @REVISION and /FOLDER may follow";

/// Parses what follows `hf://`. It implies `repository`, as `models/ORG/NAME`, and `revision`.
pub(super) fn parse(address: &str) -> Result<Location, &'static str> {
    if address.contains(char::is_control) {
        return Err("must not hold control characters");
    }
    let (kind, rest) = match address.split_once('/') {
        Some((kind @ ("models" | "datasets" | "spaces"), rest)) => (kind, rest),
        _ => ("models", address),
    };
    let (owner, rest) = rest.split_once('/').ok_or(FORM)?;
    let mut parts = rest.split('/').filter(|part| !part.is_empty());
    let first = parts.next().ok_or(FORM)?;
    let (name, revision) = first.split_once('@').unwrap_or((first, "main"));
    if !is_name(owner) || !is_name(name) || revision.is_empty() {
        return Err(FORM);
    }
    let mut folder: Vec<&str> = parts.collect();
    let revision = match (revision, folder.as_slice()) {
        // The Hub's own references are written with their slashes.
        ("refs", ["pr" | "convert", _, ..]) => format!("refs/{}", folder.drain(..2).collect::<Vec<_>>().join("/")),
        _ => revision.replace("%2F", "/").replace("%2f", "/"),
    };
    if folder.iter().copied().chain(revision.split('/')).any(|part| matches!(part, "." | "..")) {
        return Err("must not hold . or .. as a folder; write the folder out");
    }
    Ok(Location {
        store: Backend::Hub,
        root: folder.join("/"),
        implied: vec![("repository", format!("{kind}/{owner}/{name}")), ("revision", revision)],
        needs_endpoint: false,
    })
}

fn is_name(text: &str) -> bool {
    !text.starts_with(['.', '-'])
        && !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_the_repository_the_revision_and_the_folder() {
        for (address, repository, revision, folder) in [
            ("org/m", "models/org/m", "main", ""),
            ("org/m@v1.0/onnx/", "models/org/m", "v1.0", "onnx"),
            ("org/m/a@b", "models/org/m", "main", "a@b"),
            ("org/m@team%2Fbranch", "models/org/m", "team/branch", ""),
            ("datasets/org/d@refs/convert/parquet/en/train", "datasets/org/d", "refs/convert/parquet", "en/train"),
        ] {
            let location = parse(address).unwrap();
            assert_eq!(location.implied, [("repository", repository.into()), ("revision", revision.into())]);
            assert_eq!(location.root, folder);
        }
    }

    #[test]
    fn what_names_no_repository_is_refused() {
        for address in ["", "gpt2", "datasets/d", "org/", "org/m@", "org/m@..", "../m", "org/m/../x", "u:token@org/m"] {
            assert!(parse(address).is_err(), "{address:?}");
        }
    }
}
