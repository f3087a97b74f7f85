//! Registers the engine with the operator and the command line.

use clap::Parser;
use forebay_core::cache::{literal, upsert};
use forebay_core::catalog::Entry;
use serde_json::json;

use crate::engine::VineyardEngine;
use crate::names::ENGINE;
use crate::plan::{self, Plan};
use crate::program::Command;

/// VineyardRuntimes, and the program in their pods.
pub fn entry() -> Entry {
    let mut entry = Entry::cache(ENGINE, "VineyardRuntime", |image| VineyardEngine::new(image));
    entry.program = Some(|args, shutdown| {
        Box::pin(async move { Command::parse_from(args).run(shutdown).await.map_err(|error| format!("{error:#}")) })
    });
    entry.adapt_sidecar = |fuse, _, _| {
        fuse.args.get_or_insert_default().push("--sidecar".into());
        // With a store of its own, a step's objects would end with its pod.
        let plan = literal(plan::VARIABLE, &json!(Plan::Fuse(None)).to_string());
        upsert(&mut fuse.env, [plan], |variable| variable.name.clone());
    };
    entry.starter.is_supported = false;
    entry
}
