//! Runs cargo on this workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use forebay_testkit::command::describe;
use serde_json::Value;

/// The program of the native engine.
pub const FS_PROGRAM: &str = "forebay-fs";

pub fn workspace_root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

pub fn command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace_root());
    forget_xtask(&mut cargo);
    cargo
}

/// `cargo run` describes xtask in variables that some build scripts watch. A nested cargo that saw
/// them would rebuild those crates, and the next plain cargo would rebuild them again.
pub fn forget_xtask(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
}

/// Runs a command whose output is for the user.
pub fn show(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start `{}`", describe(command)))?;
    ensure!(status.success(), "`{}` failed", describe(command));
    Ok(())
}

/// Builds both programs in the dev profile, and returns the path of `forebay`. [`FS_PROGRAM`] is beside it.
pub fn build_forebay() -> Result<PathBuf> {
    build(&mut build_command(true))
}

/// The command that builds both programs, in the release profile unless `dev`.
pub fn build_command(dev: bool) -> Command {
    let mut cargo = command();
    if dev {
        // There are no examples. Asking for them makes cargo choose features as it does for
        // `cargo test --workspace`, so that the two share every dependency.
        cargo.args(["build", "--workspace", "--bin=forebay", "--bin", FS_PROGRAM, "--examples"]);
    } else {
        cargo.args(["build", "--release", "--locked", "--package=forebay", "--package=forebay-mount"]);
    }
    cargo
}

/// Builds only `forebay`, in the dev profile, and returns its path.
pub fn build_forebay_alone() -> Result<PathBuf> {
    build(command().args(["build", "--workspace", "--bin=forebay", "--examples"]))
}

/// Runs a [`build_command`], and returns the path of `forebay`.
pub fn build(cargo: &mut Command) -> Result<PathBuf> {
    let output = cargo
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "the build of forebay failed");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == "forebay")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo did not say where forebay is")
}
