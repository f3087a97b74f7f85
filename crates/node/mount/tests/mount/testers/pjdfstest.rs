//! pjdfstest: what POSIX demands of each system call. `pjdfstest.txt` has the cases that fail, by their cause.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::Result;
use forebay_testkit::{command, or_skip, programs};

use crate::machine::Machine;

/// Times are in whole seconds. The users are two that every Debian has.
const CONFIG: &str = r#"
[features]
posix_fallocate = {}
utime_now = {}
utimensat = {}

[settings]
naptime = 1.05

[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"#;

#[test]
#[ignore = "slow"]
fn slow_only_the_known_cases_fail() -> Result<()> {
    let Some(pjdfstest) = or_skip(programs::find("pjdfstest"))? else { return Ok(()) };
    let Some(mut machine) = Machine::new("pjdfstest")? else { return Ok(()) };
    machine.time_limit = Duration::from_secs(1800);
    // For the two users.
    fs::set_permissions(machine.path(""), fs::Permissions::from_mode(0o755))?;
    fs::create_dir(machine.path("disk"))?;
    machine.replace("pjdfstest.toml", CONFIG)?;
    let server = super::serve(&machine)?;

    let mut run = machine.command(pjdfstest);
    run.arg("--configuration-file=pjdfstest.toml").arg("--path").arg(machine.path("mnt/data"));
    let output = command::output(run.arg("--secondary-fs").arg(machine.path("disk")), &[])?;
    let report = String::from_utf8([output.stdout, output.stderr].concat())?;
    println!("{report}");
    assert!(report.contains("Summary: "), "it did not finish: {}", server.log()?);

    let failed: BTreeSet<_> = report.lines().filter_map(|line| line.strip_suffix("FAILED")).map(str::trim).collect();
    let known = include_str!("pjdfstest.txt").lines().filter(|line| !line.starts_with('#'));
    let known: BTreeSet<_> = known.flat_map(str::split_whitespace).collect();
    assert_eq!(Vec::from_iter(failed.difference(&known)), [&""; 0], "these fail");
    assert_eq!(Vec::from_iter(known.difference(&failed)), [&""; 0], "these no longer fail");
    assert!(
        !report.contains("EIO") && !report.contains("Input/output error"),
        "each refusal must have a fitting errno"
    );
    Ok(())
}
