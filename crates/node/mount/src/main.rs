//! `forebay-fs`: the program of the native engine.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    forebay_mount::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("error: Forebay mounts only on Linux");
    ExitCode::FAILURE
}
