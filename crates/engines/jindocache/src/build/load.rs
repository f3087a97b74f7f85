//! Loads with `jindocache -load`. The engine does not report how much of a path it holds.

use forebay_core::Result;
use forebay_core::cache::Binding;
use forebay_core::cache::load::{Command, Loader, Method, Request, Steps, Target};

use crate::build::pods;
use crate::validate::model::Model;

const OPTIONS: &[&str] =
    &["loadMetadataOnly", "atomicCache", "loadMemorydata", "dryrun", "forceload", "filter", "threadNum"];

/// Folders, files and bytes, as Hadoop prints them.
const COUNT_LINE: &str = r"^\s*\d+\s+(?<files>\d+)\s+(?<bytes>\d+)(\s|$)";

pub(crate) fn loader(model: &Model, binding: &Binding, request: &Request) -> Result<Loader> {
    if model.worker.disabled {
        return Err(request.unsupported("the runtime's workers, which hold the cache, are disabled; enable them"));
    }
    let workers = model.spec.replicas.or(model.worker.replicas).unwrap_or(0).unsigned_abs();
    request.require_workers(workers)?;
    let is_on = |option: &str| request.flag(option).map(|value| value == Some(true));
    let skips_data = is_on("loadMetadataOnly")?;
    let is_dry_run = is_on("dryrun")?;
    let filter = request.options.get("filter");
    let flags = [
        ("-meta", request.load_metadata || skips_data),
        ("-data", !skips_data),
        ("-atomic", is_on("atomicCache")?),
        ("-m", request.flag("loadMemorydata")?.unwrap_or(model.in_memory())),
        ("-dryrun", is_dry_run),
        ("-f", is_on("forceload")?),
    ];
    let flags = flags.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag);
    let start: Vec<&str> = ["jindocache", "-load"].into_iter().chain(flags).chain(["-s", "-R", "-replica"]).collect();
    let threads = request.threads("threadNum")?.or(filter.map(|_| 10)).map(|count| count.to_string());
    let values = [("-filter", filter), ("-thread", threads.as_ref())];
    let values: Vec<&str> = values.iter().filter_map(|(flag, value)| Some([*flag, (*value)?])).flatten().collect();

    let steps = |target: &Target| {
        let mut steps = Steps::default();
        let address = format!("jindo://{}", target.path);
        let count = Command::new(&["jindo", "fs", "-count", &address]);
        // The target's size says nothing of a load that takes only a part of it.
        if skips_data || is_dry_run || filter.is_some() {
            steps.prepare.push(count);
        } else {
            steps.count = Some(count.with_statistics(COUNT_LINE));
        }
        let replicas = target.replicas.to_string();
        steps.load.push(Command::new(&[&start[..], &[&replicas], &values, &[&address]].concat()));
        steps
    };
    let used = format!(r"^\s*Used {} Capacity:\s*(?<cached>.+)", if model.in_memory() { "MEM" } else { "Disk" });
    let usage = Some(Command::new(&["jindocache", "-report"]).with_statistics(used));
    let mut loader = Loader::default();
    loader.method = Method::Commands { usage, missing: "No such file or directory".into() };
    loader.steps = request.targets.iter().map(steps).collect();
    loader.options = OPTIONS;
    loader.capacity = model.tier.bytes().saturating_mul(workers.into());
    loader.pod = pods::loader(model, binding)?;
    // Its client may call the store too.
    loader.uses_service_account = true;
    Ok(loader)
}
