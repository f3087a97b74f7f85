//! The shared libraries that a program needs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use forebay_testkit::command;

/// Every library that `program` loads, the loader included. `first` is searched before the system.
pub fn needed_by(program: &Path, first: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut ldd = Command::new("ldd");
    ldd.arg(program).env("LD_LIBRARY_PATH", std::env::join_paths(first)?);
    // The exit status is not looked at: ldd fails on a static program.
    let output = command::output(&mut ldd, &[])?;
    parse(&String::from_utf8_lossy(&output.stdout)).with_context(|| format!("{} cannot run", program.display()))
}

fn parse(listing: &str) -> Result<Vec<PathBuf>> {
    let mut libraries = Vec::new();
    for line in listing.lines().map(str::trim) {
        ensure!(!line.ends_with("not found"), "{line}");
        let target = line.split_once(" => ").map_or(line, |(_, target)| target);
        if let Some((path, _address)) = target.rsplit_once(" (")
            && path.starts_with('/')
        {
            libraries.push(path.into());
        }
    }
    Ok(libraries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_files_and_the_loader_but_not_the_vdso() {
        let listing = "\tlinux-vdso.so.1 (0x7ffd)\n\
            \tlibc.so.6 => /my libs/libc.so.6 (0x7f01)\n\
            \t/lib64/ld-linux-x86-64.so.2 (0x7f02)\n";
        let expected = ["/my libs/libc.so.6", "/lib64/ld-linux-x86-64.so.2"];
        assert_eq!(parse(listing).unwrap(), expected.map(PathBuf::from));
    }

    #[test]
    fn names_a_missing_library() {
        let error = parse("\tlibmnl.so.0 => not found\n").unwrap_err();
        assert!(error.to_string().contains("libmnl.so.0"));
    }
}
