//! Loads: a pod on each chosen node starts the FUSE pod there, and runs `juicefs warmup` on its mount.

use forebay_core::Result;
use forebay_core::cache::Binding;
use forebay_core::cache::load::{Command, Loader, Method, Request, Steps};

use crate::build::pods::bare_container;
use crate::names::{ENGINE, launcher, mount_path};
use crate::validate::model::{Model, Role};

const THREADS: &str = "threads";
const MEASURE_LINE: &str = r"^(?<bytes>\d+) (?<files>\d+) (?<cached>\d+)$";

pub(crate) fn loader(model: &Model, binding: &Binding, request: &Request) -> Result<Loader> {
    let mut tier = model.tier.clone();
    tier.empty_dir = tier.empty_dir.or(model.has_ephemeral_cache().then(Default::default));
    request.require_lasting_cache(Some(&tier), model.clean_policy)?;
    let program = model.volume.program();
    let root = mount_path(binding);
    let threads = request.threads(THREADS)?.map(|count| format!("--threads={count}"));
    let steps = |path: String| {
        let mut steps = Steps::default();
        let mut count = Command::default();
        let mut warm_up = Command::default();
        count.words = launcher(&["measure", "--cached-in", &root, program, &path]);
        warm_up.words = [program.into(), "warmup".into()].into_iter().chain(threads.clone()).chain([path]).collect();
        steps.count = Some(count.with_statistics(MEASURE_LINE));
        steps.load = vec![warm_up];
        steps
    };
    let mut loader = Loader::default();
    loader.method = Method::Commands { usage: None, missing: "no such file or directory".into() };
    loader.steps = request.targets.iter().map(|target| steps(format!("{root}{}", target.path))).collect();
    loader.on_each_node = true;
    loader.capacity = model.cache_bytes(Role::Fuse);
    loader.options = &[THREADS];
    // A warm-up is asked for by a write to a control file, which the PVC of a read-only Dataset would refuse.
    loader.mount_dir = Some(binding.mount_dir(ENGINE));
    loader.pod.containers = vec![bare_container(model, Role::Fuse)];
    loader.pod.image_pull_secrets = Some(model.spec.image_pull_secrets.clone()).filter(|secrets| !secrets.is_empty());
    if request.load_metadata {
        loader.ignored.push("spec.loadMetadata (JuiceFS's metadata is always current)".into());
    }
    Ok(loader)
}
