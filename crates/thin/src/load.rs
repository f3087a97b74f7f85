//! Loads with the built-in profile: a pod reads the files, and its node's FUSE pod caches them.

use forebay_core::Result;
use forebay_core::cache::CleanPolicy;
use forebay_core::cache::load::{Loader, Method, Request};

use crate::engine::Model;

const THREADS: &str = "threadNum";

pub(crate) fn loader(model: &Model, request: &Request) -> Result<Loader> {
    let Some(rclone) = &model.rclone else {
        return Err(request.unsupported(format!(
            "Forebay cannot tell whether profile {} keeps a cache; use the built-in rclone profile, \
             or read the files in a Job of your own",
            model.runtime.profile_name
        )));
    };
    request.require_lasting_cache(
        model.tiers.first(),
        CleanPolicy::parse("", &model.fuse.clean_policy).unwrap_or_default(),
    )?;
    let mut loader = Loader::default();
    (loader.on_each_node, loader.capacity, loader.options) = (true, rclone.cache_bytes, &[THREADS]);
    loader.method = request.threads(THREADS)?.map_or_else(Method::default, |readers| Method::Read { readers });
    let pull_secrets = [&model.fuse.image_pull_secrets, &model.runtime.image_pull_secrets];
    loader.pod.image_pull_secrets = pull_secrets.into_iter().find(|it| !it.is_empty()).cloned();
    if request.load_metadata {
        loader.ignored.push("spec.loadMetadata (rclone renews its listings by itself, each dir-cache-time)".into());
    }
    Ok(loader)
}
