//! The FUSE mount's options.

use forebay_core::cache::Binding;

use crate::api::AlluxioRuntimeSpec;
use crate::process::Process;
use crate::quoting::require_word;
use crate::validate::sources::is_all_web;

pub(crate) const OPTIONS_FLAG: &str = "--fuse-opts=";
/// How often a client looks for changes in the sources. A negative interval means never.
pub(crate) const SYNC_INTERVAL: &str = "alluxio.user.file.metadata.sync.interval";

/// The mount options, from `fuse.args` and the Dataset.
pub(crate) fn resolve(args: &[String], spec: &AlluxioRuntimeSpec, binding: &Binding) -> Result<Vec<String>, String> {
    let list = match args {
        [] if binding.is_read_only() && has_immutable_sources(spec) => {
            Some("kernel_cache,ro,attr_timeout=7200,entry_timeout=7200")
        }
        // Each open looks the file up and drops its pages, or it could get a new version at the old size, or old pages.
        [] => Some("rw,attr_timeout=1,entry_timeout=0"),
        [verb] if verb == "fuse" => Some(""),
        [verb, flag] if verb == "fuse" => require_word(flag).map(|()| flag.strip_prefix(OPTIONS_FLAG))?,
        _ => None,
    };
    let list = list.ok_or_else(|| format!("Forebay adds the paths; write only fuse and {OPTIONS_FLAG}a,b"))?;
    let mut options: Vec<String> = list.split(',').filter(|option| !option.is_empty()).map(String::from).collect();
    let mut needed = vec!["allow_other".to_owned()];
    if binding.is_read_only() {
        // A container runtime may lift the read-only flag of a reader's bind mount.
        options.retain(|option| option != "rw");
        needed.push("ro".into());
    }
    if let Some(owner) = &binding.dataset.spec.owner {
        needed.extend([format!("uid={}", owner.uid), format!("gid={}", owner.gid)]);
    }
    if args.is_empty() {
        // Alluxio takes the kernel's read-ahead for seeks if it comes out of order, and then fetches blocks again.
        needed.push("sync_read".into());
    }
    if args.is_empty() && is_all_web(binding) {
        needed.push("max_readahead=0".into());
    }
    needed.retain(|option| options.iter().all(|given| given.split('=').next() != option.split('=').next()));
    Ok([options, needed].concat())
}

/// Whether the user has told FUSE never to look for changes in the sources.
fn has_immutable_sources(spec: &AlluxioRuntimeSpec) -> bool {
    let own = Process::Fuse.settings(spec).properties;
    own.get(SYNC_INTERVAL).or(spec.properties.get(SYNC_INTERVAL)).is_some_and(|interval| interval.starts_with('-'))
}
