//! Loads with Alluxio's job service, through its command line.

use forebay_core::Result;
use forebay_core::cache::load::{Command, Loader, Method, Request, Steps, Target};
use forebay_core::cache::{Binding, Tier};

use crate::build::pod::PodBuilder;
use crate::process::Process;
use crate::validate::model::Model;

/// A line of `alluxio fs du`: a file's size, how much of it is cached, and its path.
const FILE_LINE: &str = r"^(?<bytes>\d+) +(?<cached>\d+) \(\d+%\) +/";
/// `distributedLoad` exits with 0 after this too.
const FAILED_FILES: &str = "failed file count is [1-9]";

pub(crate) fn loader(model: &Model, binding: &Binding, request: &Request) -> Result<Loader> {
    let workers = model.spec.replicas.unwrap_or(0).unsigned_abs();
    request.require_workers(workers)?;
    let is_special = |c: char| !c.is_ascii() || "*?\\".contains(c);
    if let Some(index) = request.targets.iter().position(|target| target.path.contains(is_special)) {
        let problem = "Alluxio's commands take only ASCII paths, without *, ? and \\; name a folder above it";
        return Err(request.invalid(format!("spec.target[{index}].path"), problem));
    }
    let mut loader = Loader::default();
    loader.method = Method::Commands { usage: None, missing: "does not exist".into() };
    loader.steps = request.targets.iter().map(|target| steps(target, model, request)).collect();
    loader.capacity =
        model.store.tiers.iter().map(Tier::bytes).fold(0, u64::saturating_add).saturating_mul(workers.into());
    // A job worker has the settings that a client needs, and none of the master's.
    let mut pod = PodBuilder::new(model, binding, Process::Worker);
    pod.add(Process::JobWorker, &[], Vec::new());
    loader.pod = pod.finish(&[]).pod;
    Ok(loader)
}

fn steps(target: &Target, model: &Model, request: &Request) -> Steps {
    let fs = |words: &[&str]| Command::new(&[&["alluxio", "fs"], words, &[&target.path]].concat());
    let mut steps = Steps::default();
    let replicas = target.replicas.to_string();
    steps.prepare.extend(request.load_metadata.then(|| fs(&["loadMetadata", "-R", "-F"])));
    steps.count = Some(fs(&["du"]).with_statistics(FILE_LINE));
    // The master would drop the copies beyond the runtime's limit.
    let limit = model.spec.data.as_ref().and_then(|data| data.replicas).unwrap_or(1).max(1).unsigned_abs();
    steps.load.extend((target.replicas > limit).then(|| fs(&["setReplication", "--max", &replicas])));
    steps.load.push_mut(fs(&["distributedLoad", "--replication", &replicas])).failure = Some(FAILED_FILES.into());
    steps
}
