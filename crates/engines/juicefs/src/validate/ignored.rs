//! Names the fields that a JuiceFSRuntime accepts and does not act on.

use forebay_core::cache::{Binding, unmounted_volumes};
use forebay_launcher::plan::key;

use crate::validate::model::{Model, Role, tiny_quota};
use crate::validate::options::WRITEBACK;

pub(crate) fn fields(model: &Model, binding: &Binding) -> Vec<String> {
    let spec = &model.spec;
    let worker = Role::Worker.settings(&model.spec);
    let levels = spec.tieredstore.as_ref().map_or(&[][..], |store| &store.levels);
    let mounts = Role::ALL.map(|role| role.settings(spec).volume_mounts).concat();
    let has = |names: &[&str]| names.iter().any(|name| model.volume.settings.contains_key(*name));
    let is_enterprise = model.volume.is_enterprise();
    let runtime = [
        ("spec.master (JuiceFS has none)", spec.master.as_ref().is_some_and(|master| *master != Default::default())),
        ("spec.jobWorker", spec.job_worker.as_ref().is_some_and(|worker| *worker != Default::default())),
        ("spec.initUsers", spec.init_users.as_ref().is_some_and(|users| *users != Default::default())),
        ("spec.runAs", spec.run_as.is_some()),
        ("spec.worker.replicas and enabled (use spec.replicas)", worker.replicas.is_some() || worker.enabled),
        (
            "spec.management.cleanCachePolicy",
            spec.management.as_ref().is_some_and(|management| management.clean_cache_policy.is_some()),
        ),
        ("spec.tieredstore.levels (all but the first)", levels.len() > 1),
        ("spec.tieredstore.levels[0].high", levels.first().is_some_and(|level| !level.high.is_empty())),
        (
            "option writeback (it would leave a node with the only copy of a file)",
            Role::ALL.iter().any(|role| model.options(*role).contains_key(WRITEBACK)),
        ),
    ];
    let no_cache = tiny_quota(spec).filter(|_| model.cache_bytes(Role::Fuse) == 0).map(|quota| {
        format!(
            "JuiceFSRuntime spec.tieredstore.levels[0] (its quota, {quota}, counts bytes and is below 1Mi, so nothing \
             is cached; write a size such as 1024Mi)"
        )
    });
    let dataset = [
        (
            "option quota (a read-only Dataset changes no volume)",
            model.leaves_volume && model.volume.quota_gib.is_some(),
        ),
        ("spec.owner (JuiceFS keeps each file's owner)", binding.dataset.spec.owner.is_some()),
        (
            "spec.mounts[0].path (the volume is at the PVC's root)",
            binding.sources.iter().any(|source| source.mount.path.len() > 1),
        ),
        (
            "options token, bucket2 and its keys (with metaurl, this is the community edition)",
            !is_enterprise && has(&[key::TOKEN, key::BUCKET_2, key::ACCESS_KEY_2, key::SECRET_KEY_2]),
        ),
        (
            "options storage and session-token (the enterprise edition)",
            is_enterprise && has(&[key::STORAGE, key::SESSION_TOKEN]),
        ),
    ];
    let named = |kind: &'static str| move |(field, set): (&str, bool)| set.then(|| format!("{kind} {field}"));
    runtime
        .into_iter()
        .filter_map(named("JuiceFSRuntime"))
        .chain(no_cache)
        .chain(dataset.into_iter().filter_map(named("Dataset")))
        .chain(unmounted_volumes("JuiceFSRuntime", &spec.volumes, &mounts))
        .collect()
}
