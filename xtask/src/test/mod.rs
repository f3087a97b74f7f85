//! Runs every test of the workspace, from one build.

mod binaries;
mod selection;

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::{Result, ensure};

use self::selection::Selection;
use crate::{cargo, progress, tools};

/// Alluxio's own tests, and the CSI plugin's test on a real Alluxio.
const ALLUXIO_TESTS: [&[&str]; 2] = [
    &["--test=alluxio", "--", "--ignored", "--test-threads=1", "--nocapture"],
    &["--test=nodes", "alluxio", "--", "--ignored", "--test-threads=1", "--nocapture"],
];

/// One at a time, since some uninstall Forebay or take a node's CSI plugin away. Alluxio's have their own flag.
const SLOW_TESTS: &[&str] =
    &["--tests", "slow", "--", "--ignored", "--skip=alluxio", "--test-threads=1", "--nocapture"];

#[derive(clap::Args)]
pub struct Options {
    /// Leave the cluster running afterwards
    #[arg(long)]
    keep: bool,
    /// Run only the ignored tests that have `slow` in their path
    #[arg(long, conflicts_with_all = ["args", "alluxio"])]
    slow: bool,
    /// Run only the slow tests of a real Alluxio, which are otherwise left out
    #[arg(long, conflicts_with = "args")]
    alluxio: bool,
    /// Only upgrade a cluster in use from the last release to the working tree
    #[arg(long, conflicts_with_all = ["slow", "alluxio"])]
    upgrade: bool,
    /// Passed on to `cargo test --workspace`. With --upgrade, the names of the cases to run
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    args: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { keep, slow, alluxio, upgrade, ref args } = *options;
    if upgrade {
        #[cfg(target_os = "linux")]
        return crate::upgrade::run(args, keep);
        #[cfg(not(target_os = "linux"))]
        anyhow::bail!("the upgrade test needs Linux");
    }
    let owned = |args: &[&str]| args.iter().map(OsString::from).collect::<Vec<_>>();
    let runs = match (slow, alluxio) {
        (true, _) => vec![owned(SLOW_TESTS)],
        (_, true) => ALLUXIO_TESTS.map(owned).into(),
        _ => vec![args.clone()],
    };
    progress::catch_interrupts()?;
    // The downloads need the network and the build the processors, so they go side by side.
    let installing = cfg!(target_os = "linux").then(|| std::thread::spawn(tools::install_for_tests));
    // Before the cluster, which would compete for the processors and has no way to a registry.
    progress::step("Building the tests")?;
    let built = cargo::show(cargo::command().args(["test", "--workspace", "--no-run"]));
    if let Some(installing) = installing {
        installing.join().map_err(|_| anyhow::anyhow!("the tools' installer stopped"))??;
    }
    built?;

    #[cfg(target_os = "linux")]
    if crate::cluster::is_possible() {
        let mut images = vec![crate::image::alluxio::build()?];
        if !alluxio {
            images.extend([crate::image::juicefs::build()?, crate::image::vineyard::build()?]);
        }
        if slow {
            let tools = tools::install()?;
            tools::environments::install_clients(&tools)?;
            tools::crates::install_pjdfstest(&tools)?;
        }
        return crate::cluster::Owned::with_forebay("test", keep, |session| {
            images.into_iter().try_for_each(|image| session.load_image(image))?;
            progress::step("Running the tests")?;
            run_all(&runs, &|command| session.set_environment(command))
        });
    }
    ensure!(!keep, "there is no cluster to keep: it needs root on Linux");
    progress::step("Running the tests. Those on real nodes need root on Linux, and are skipped")?;
    run_all(&runs, &|_| Ok(()))
}

/// Points a command at the cluster, if there is one.
type SetEnvironment<'a> = &'a dyn Fn(&mut Command) -> Result<()>;

/// Each of `runs` is the arguments of one `cargo test --workspace`. A failure stops no other test.
fn run_all(runs: &[Vec<OsString>], set_environment: SetEnvironment) -> Result<()> {
    let prepare = |command: &mut Command| {
        // Kubernetes' programs collect garbage less often, which leaves the processors to the tests.
        set_environment(command.env("GOGC", "400"))
    };
    let mut failed = Vec::new();
    for args in runs {
        let mut cargo = cargo::command();
        prepare(cargo.args(["test", "--workspace", "--no-fail-fast"]))?;
        match Selection::parse(args).filter(|_| env::var_os("RUST_TEST_THREADS").is_none()) {
            Some(selection) => {
                failed.extend(run_binaries(&selection, &prepare)?);
                if !selection.has_doc_tests {
                    continue;
                }
                cargo.arg("--doc").args(args)
            }
            None => cargo.args(args),
        };
        ensure!(!progress::is_interrupted(), "interrupted");
        failed.extend(cargo::show(&mut cargo).err().map(|error| format!("{error:#}")));
    }
    ensure!(failed.is_empty(), "tests failed:\n  {}", failed.join("\n  "));
    Ok(())
}

/// Returns the names of the binaries that failed.
fn run_binaries(selection: &Selection, set_environment: SetEnvironment) -> Result<Vec<String>> {
    let mut commands = Vec::new();
    for binary in binaries::build(&selection.cargo_args)? {
        let mut command = binary.command();
        set_environment(command.args(&selection.binary_args))?;
        commands.push((binary.name(), command));
    }
    binaries::run(commands)
}
