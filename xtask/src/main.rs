//! Forebay's development tasks. docs/development.md describes them.

mod libraries;
mod tools;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Forebay's development tasks")]
enum Task {
    /// Install the pinned tools into the cache folder, and print where they are
    Tools,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Tools => println!("{}", tools::install()?.bin().display()),
    }
    Ok(())
}
