//! Runs every test of the workspace, from one build.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::{cargo, progress, tools};

/// Tests on a cluster mostly wait, so more of them fit than there are cores.
const LEAST_THREADS: usize = 6;

const ALLUXIO_TESTS: [&str; 7] = ["--test", "nodes", "alluxio", "--", "--ignored", "--test-threads=1", "--nocapture"];

/// Those of Alluxio need its image, and have their own flag.
const SLOW_TESTS: [&str; 7] =
    ["--tests", "slow", "--", "--ignored", "--skip=alluxio", "--test-threads=1", "--nocapture"];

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
    let args = match (slow, alluxio) {
        (true, _) => &SLOW_TESTS.map(OsString::from)[..],
        (_, true) => &ALLUXIO_TESTS.map(OsString::from),
        _ => args,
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
        let image = if alluxio { crate::image::alluxio::build()? } else { crate::image::juicefs::build()? };
        if slow {
            let tools = tools::install()?;
            tools::environments::install_clients(&tools)?;
            tools::crates::install_pjdfstest(&tools)?;
        }
        return crate::cluster::Owned::with_forebay("test", keep, |session| {
            session.load_image(image)?;
            progress::step("Running the tests")?;
            let mut tests = cargo_test(args);
            session.set_environment(&mut tests)?;
            cargo::show(&mut tests)
        });
    }
    anyhow::ensure!(!keep, "there is no cluster to keep: it needs root on Linux");
    progress::step("Running the tests. Those on real nodes need root on Linux, and are skipped")?;
    cargo::show(&mut cargo_test(args))
}

fn cargo_test(args: &[OsString]) -> Command {
    let mut cargo = cargo::command();
    cargo.args(["test", "--workspace", "--no-fail-fast"]).args(args);
    // Kubernetes' programs collect garbage less often, which leaves the processors to the tests.
    cargo.env("GOGC", "400");
    if env::var_os("RUST_TEST_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        cargo.env("RUST_TEST_THREADS", cores.max(LEAST_THREADS).to_string());
    }
    cargo
}
