//! Builds the benchmarks and Forebay in the release profile, and runs one.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::{cargo, progress, tools};

const ON_REAL_NODES: [&str; 3] = ["data", "first-byte", "recovery"];

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// The benchmark and its flags; `--help` lists them
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    args: Vec<OsString>,
}

pub fn run(Options { args }: &Options) -> Result<()> {
    progress::catch_interrupts()?;
    tools::install()?;
    let forebay = cargo::build(cargo::build_command(false).arg("--package=forebay-bench"))?;
    let mut bench = Command::new(forebay.with_file_name("forebay-bench"));
    bench.args(args);
    #[cfg(target_os = "linux")]
    if args.first().is_some_and(|it| ON_REAL_NODES.iter().any(|name| it == name)) {
        let is_alluxio = args.iter().any(|it| it == "alluxio");
        let image = if is_alluxio { crate::image::alluxio::build()? } else { crate::image::juicefs::build()? };
        return crate::cluster::Owned::with_program(&forebay, "bench", false, |session| {
            session.load_image(image)?;
            progress::step("Measuring")?;
            session.set_environment(&mut bench)?;
            cargo::show(&mut bench)
        });
    }
    cargo::show(&mut bench)
}
