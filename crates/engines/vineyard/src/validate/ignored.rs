//! Names the fields that a VineyardRuntime accepts and does not act on.

use forebay_api::spec::Medium;
use forebay_core::cache::{Binding, unmounted_volumes};

use super::model::Model;
use super::options::{OF_FUSE, OF_WORKER};
use crate::api::ComponentSpec;
use crate::names::Role;

const KIND: &str = "VineyardRuntime";

pub(crate) fn fields(model: &Model, binding: &Binding) -> Vec<String> {
    let spec = &model.spec;
    let [master, worker, fuse] = Role::ALL.map(|role| spec.settings(role));
    let endpoint = spec.master.as_ref().and_then(|master| master.endpoint.clone()).unwrap_or_default();
    let mut levels = spec.tieredstore.iter().flat_map(|store| &store.levels);
    let has_watermarks = model.tiers.memory.high.or(model.tiers.memory.low).is_some();
    let runtime = [
        ("spec.master (there is an endpoint)", model.masters.is_none() && master != ComponentSpec::default()),
        ("spec.master.options (set etcd's variables in spec.master.env)", !master.options.is_empty()),
        ("spec.master.endpoint.options", !endpoint.options.is_empty()),
        (
            "spec.master.endpoint.encryptOptions (there is no uri)",
            model.masters.is_some() && !endpoint.encrypt_options.is_empty(),
        ),
        ("spec.worker.replicas (spec.replicas wins)", worker.replicas.is_some_and(|count| count != model.workers)),
        (
            "the path of the MEM level (shared memory has none)",
            levels.any(|level| level.mediumtype == Medium::Mem && !level.path.is_empty()),
        ),
        ("high and low (there is no level to spill to)", has_watermarks && model.tiers.spill.is_none()),
        (
            "high and low of the level on disk (the MEM level's win)",
            has_watermarks && model.tiers.spill.as_ref().is_some_and(|tier| tier.high.or(tier.low).is_some()),
        ),
        (
            "the quota of the level on disk (vineyardd spills until the disk is full)",
            model.tiers.spill.as_ref().is_some_and(|tier| tier.bytes() > 0),
        ),
    ];
    let of_worker = worker.options.keys().filter(|option| OF_WORKER.iter().all(|(known, _)| known != option));
    let is_used = |option: &str| option == "size" || model.local_store.is_some() && OF_FUSE.contains(&option);
    let of_fuse = fuse.options.keys().filter(|option| !is_used(option));

    let dataset = &binding.dataset.spec;
    let dataset = [
        ("spec.mounts (Vineyard has no source)", !dataset.mounts.is_empty()),
        ("spec.sharedOptions", !dataset.shared_options.is_empty()),
        ("spec.sharedEncryptOptions", !dataset.shared_encrypt_options.is_empty()),
        ("spec.owner", dataset.owner.is_some()),
        (
            "spec.accessModes (every pod with the volume can put and delete objects)",
            !dataset.access_modes.is_empty() && binding.is_read_only(),
        ),
    ];
    let named = |kind: &'static str| move |(field, set): (&str, bool)| set.then(|| format!("{kind} {field}"));
    runtime
        .into_iter()
        .filter_map(named(KIND))
        .chain(of_worker.map(|option| format!("{KIND} spec.worker.options[{option}]")))
        .chain(of_fuse.map(|option| format!("{KIND} spec.fuse.options[{option}]")))
        .chain(dataset.into_iter().filter_map(named("Dataset")))
        .chain(unmounted_volumes(KIND, &spec.volumes, &[master.volume_mounts, worker.volume_mounts].concat()))
        .collect()
}
