//! `forebay-fs`: the program of the native engine.

fn main() -> std::process::ExitCode {
    forebay_mount::main()
}
