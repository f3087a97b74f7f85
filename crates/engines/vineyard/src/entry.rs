//! Registers the engine with the operator and the command line.

use clap::Parser;
use forebay_core::catalog::Entry;

use crate::engine::VineyardEngine;
use crate::names::ENGINE;
use crate::program::Command;

/// VineyardRuntimes, and the program in their pods.
pub fn entry() -> Entry {
    let mut entry = Entry::cache(ENGINE, "VineyardRuntime", |image| VineyardEngine::new(image));
    entry.program = Some(|args, shutdown| {
        Box::pin(async move { Command::parse_from(args).run(shutdown).await.map_err(|error| format!("{error:#}")) })
    });
    entry.adapt_sidecar = |fuse, _, _| fuse.args.get_or_insert_default().push("--sidecar".into());
    entry.starter.is_supported = false;
    entry
}
