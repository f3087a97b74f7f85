//! Prints a path's bytes and files, and how many of the bytes are in the node's cache.

use std::path::Path;
use std::process::Command;

use crate::error::Result;
use crate::files::read;
use crate::stats::parse_stats;

pub(crate) fn run(program: &Path, path: &Path, cached_in: Option<&Path>) -> Result {
    let run_client = |words: [&str; 2]| {
        let output = Command::new(program).args(words).arg(path).output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
        Ok::<_, String>(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    // It exits with 0 even if it fails.
    let text = run_client(["info", "--recursive"])?;
    let (bytes, files) =
        parse_info(&text).ok_or_else(|| format!("`juicefs info` printed no statistics: {}", text.trim()))?;
    let Some(mount) = cached_in else {
        println!("{bytes} {files}");
        return Ok(());
    };
    let checked = run_client(["warmup", "--check"])?;
    let cached = match parse_check(&checked) {
        None if !checked.contains("flag provided but not defined") => {
            return Err(format!("`juicefs warmup --check` printed no statistics: {}", checked.trim()));
        }
        Some(thousandths) => u64::try_from(u128::from(bytes) * u128::from(thousandths) / 1000).unwrap_or(bytes),
        // Before 1.2, a client tells only the size of its whole cache.
        None => parse_stats(&read(&mount.join(".stats"))?).ok_or("the mount shows no cache metrics")?[0].min(bytes),
    };
    println!("{bytes} {files} {cached}");
    Ok(())
}

fn parse_info(text: &str) -> Option<(u64, u64)> {
    let field = |name: &str| text.lines().find_map(|line| line.trim().strip_prefix(name)).map(str::trim);
    let length = field("length:")?;
    let bytes = length.rsplit('(').next()?.split(' ').next()?;
    Some((bytes.parse().ok()?, field("files:")?.parse().ok()?))
}

/// The share that is cached.
fn parse_check(text: &str) -> Option<u16> {
    let (before, _) = text.rsplit_once("%) cached")?;
    let (sizes, percent) = before.rsplit_once('(')?;
    // Files that are empty, or all holes, have nothing to cache.
    let percent = if sizes.ends_with(" of 0 B ") && !text.contains("<ERROR>") { "100.0" } else { percent };
    percent.replace('.', "").parse().ok().filter(|thousandths| *thousandths <= 1000)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_clients_sizes_are_read_exactly() {
        let info =
            |length: &str| parse_info(&format!("/mnt :\n  inode: 1\n  files: 2\n   dirs: 2\n length: {length}\n"));
        assert_eq!(info("8.58 MiB (9000003 Bytes)"), Some((9_000_003, 2)));
        assert_eq!(info("3 Bytes"), Some((3, 2)));
        assert_eq!(parse_info("<ERROR>: lookup inode for \"/mnt/x\": no such file or directory"), None);
        assert_eq!(parse_check("check cache: 2 files checked, 597 KiB of 8.6 MiB (6.8%) cached [warmup]"), Some(68));
        assert_eq!(parse_check("check cache: 1 files checked, 0 B of 0 B (0.0%) cached"), Some(1000));
        assert_eq!(parse_check("flag provided but not defined: -check"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_output_gives_more_than_the_whole(text in "(length:|files:|%\\) cached|[0-9(. é\n]){0,12}") {
            parse_info(&text);
            prop_assert!(parse_check(&text).is_none_or(|thousandths| thousandths <= 1000));
        }
    }
}
