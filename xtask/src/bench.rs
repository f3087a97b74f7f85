//! Builds a benchmark, with what it times in the release profile, and runs it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{cargo, progress, tools};

const BENCH: &str = "forebay-bench";
const ENGINE: &str = "forebay-fs";

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// The benchmark and its flags; `--help` lists them
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    args: Vec<OsString>,
}

pub fn run(Options { args }: &Options) -> Result<()> {
    progress::catch_interrupts()?;
    let is_help = args.iter().any(|arg| arg == "--help" || arg == "-h");
    match args.first().and_then(|name| name.to_str()).filter(|_| !is_help) {
        None => cargo::show(&mut bench(&build_dev()?, args)),
        Some("mount" | "objects" | "copy") => without_a_cluster(args),
        #[cfg(target_os = "linux")]
        Some("data") => data(args),
        #[cfg(target_os = "linux")]
        Some("first-byte" | "recovery") => {
            let forebay = build_release()?;
            on_real_nodes(&forebay, Some(crate::image::juicefs::build()?), bench(&forebay, args))
        }
        Some(_) => cargo::show(&mut bench(&build_release()?, args)),
    }
}

/// Runs the benchmarks' program that is beside `forebay`.
fn bench(forebay: &Path, args: &[OsString]) -> Command {
    let mut bench = Command::new(forebay.with_file_name(BENCH));
    bench.args(args);
    bench
}

/// Returns the path of `forebay`, which the other programs are beside.
fn build_release() -> Result<PathBuf> {
    tools::install()?;
    cargo::build(cargo::build_command(false).arg("--package=forebay-bench"))
}

/// Builds the benchmarks in the dev profile, in which only their reader is optimized. Returns where `forebay` goes.
fn build_dev() -> Result<PathBuf> {
    // With `--examples`, cargo chooses the same features as for the tests.
    let build = ["build", "--workspace", "--examples", "--bin", BENCH, "--bin=forebay-bench-reader"];
    cargo::show(cargo::command().args(build))?;
    Ok(std::env::current_exe()?.with_file_name("forebay"))
}

/// The `forebay-fs` that `$FOREBAY_BENCH_ENGINE` names, or else a release build with the symbols that `perf` needs.
fn engine(dev_forebay: &Path) -> Result<PathBuf> {
    if let Some(given) = std::env::var_os("FOREBAY_BENCH_ENGINE") {
        return Ok(std::path::absolute(given)?);
    }
    let build = ["rustc", "--release", "--locked", "--package=forebay-mount", "--bin", ENGINE, "--", "-Cstrip=none"];
    cargo::show(cargo::command().args(build))?;
    Ok(target(dev_forebay).join("release").join(ENGINE))
}

fn target(forebay: &Path) -> &Path {
    forebay.ancestors().nth(2).unwrap_or(forebay)
}

/// A folder on the build's disk, since `/tmp` may be in memory.
fn scratch(forebay: &Path) -> Result<PathBuf> {
    let folder = target(forebay).join("tmp");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// In a mount namespace of its own, so that no mount outlives it.
fn without_a_cluster(args: &[OsString]) -> Result<()> {
    anyhow::ensure!(rustix::process::geteuid().is_root(), "this benchmark needs root on Linux");
    tools::install()?;
    let forebay = build_dev()?;
    let mut bench = Command::new("unshare");
    bench.args(["--mount", "--"]).arg(forebay.with_file_name(BENCH)).args(args).arg("--program").arg(engine(&forebay)?);
    cargo::show(bench.env("TMPDIR", scratch(&forebay)?))
}

/// `forebay` takes part only in the first open of a passthrough file, so its dev build will do.
#[cfg(target_os = "linux")]
fn data(args: &[OsString]) -> Result<()> {
    let forebay = build_dev()?;
    let needs = forebay_testkit::command::run(bench(&forebay, args).arg("--list-ways"))?;
    let has = |way: &str| needs.lines().any(|line| line == way);
    cargo::build_forebay()?;
    let tools = tools::install()?;
    if has("s3fs") {
        tools::environments::install_s3fs(&tools)?;
    }
    let image = match (has("alluxio"), has("juicefs")) {
        (true, _) => Some(crate::image::alluxio::build()?),
        (_, true) => Some(crate::image::juicefs::build()?),
        _ => None,
    };
    let is_timed = has("native") || has("native-off");
    let engine = if is_timed { engine(&forebay)? } else { forebay.with_file_name(ENGINE) };
    // An image takes its two programs from one folder.
    let programs = tempfile::tempdir_in(scratch(&forebay)?)?;
    fs::hard_link(&forebay, programs.path().join("forebay"))?;
    fs::copy(engine, programs.path().join(ENGINE))?;
    on_real_nodes(&programs.path().join("forebay"), image, bench(&forebay, args))
}

#[cfg(target_os = "linux")]
fn on_real_nodes(forebay: &Path, image: Option<crate::image::Image>, mut bench: Command) -> Result<()> {
    crate::cluster::Owned::with_program(forebay, "bench", false, |session| {
        image.map_or(Ok(()), |image| session.load_image(image))?;
        progress::step("Measuring")?;
        session.set_environment(&mut bench)?;
        cargo::show(&mut bench)
    })
}
