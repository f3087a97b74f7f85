//! Names the fields that an AlluxioRuntime accepts and does not act on.

use forebay_core::cache::Binding;

use crate::api::ComponentSpec;
use crate::process::Process;
use crate::validate::model::Model;
use crate::validate::{ports, restore};

pub(crate) fn fields(model: &Model, binding: &Binding) -> Vec<String> {
    let spec = &model.spec;
    let whole = [
        ("runAs (Alluxio runs as root)", spec.run_as.is_some()),
        ("initUsers", spec.init_users.as_ref().is_some_and(|users| *users != Default::default())),
        ("data.pin", spec.data.as_ref().is_some_and(|data| data.pin)),
    ];
    let mut fields: Vec<String> = whole.into_iter().filter(|(_, set)| *set).map(|(field, _)| field.into()).collect();
    for (index, level) in spec.tieredstore.iter().flat_map(|store| store.levels.iter().enumerate()) {
        let set = [("high", &level.high), ("low", &level.low)].into_iter().filter(|(_, value)| !value.is_empty());
        fields.extend(
            set.map(|(name, _)| format!("tieredstore.levels[{index}].{name} (Alluxio evicts when it is full)")),
        );
    }
    for process in Process::ALL {
        let settings = process.settings(spec);
        if process.runs(spec) {
            fields.extend(of_process(model, process, &settings).map(|field| format!("{}.{field}", process.field())));
        } else if settings != ComponentSpec::default() {
            fields.push(format!("{} (enabled is not set)", process.field()));
        }
    }
    let mounts: Vec<_> = model.processes().flat_map(|process| process.settings(spec).volume_mounts).collect();
    let unused =
        spec.volumes.iter().enumerate().filter(|(_, volume)| mounts.iter().all(|mount| mount.name != volume.name));
    fields.extend(unused.map(|(index, _)| format!("volumes[{index}] (nothing mounts it)")));

    let local = binding.sources.iter().enumerate().filter(|(_, source)| {
        let has_options = !source.mount.options.is_empty() || !source.mount.encrypt_options.is_empty();
        has_options && ["local://", "pvc://"].iter().any(|scheme| source.mount.mount_point.starts_with(scheme))
    });
    let local = local.map(|(index, _)| format!("Dataset spec.mounts[{index}].options (it is a volume)"));
    fields
        .into_iter()
        .map(|field| format!("AlluxioRuntime spec.{field}"))
        .chain(local)
        .chain(of_restore(model, binding))
        .collect()
}

fn of_restore(model: &Model, binding: &Binding) -> Option<String> {
    let location = binding.dataset.spec.data_restore_location.as_ref()?;
    let detail = match &model.restore {
        None => " (the masters were created without it; to restore, delete the runtime and create it again)",
        Some(_) if model.is_journal_persistent => " (once the persistent journal has entries)",
        Some(restore) if restore.node.is_none() && !["", "NA"].contains(&location.node_name.as_str()) => {
            ".nodeName (the backup is on a PVC)"
        }
        Some(_) => return None,
    };
    Some(format!("Dataset {}{detail}", restore::FIELD))
}

fn of_process(model: &Model, process: Process, settings: &ComponentSpec) -> impl Iterator<Item = String> {
    let is_sidecar = process.pod() != process;
    let fields = [
        ("replicas", process != Process::Master && settings.replicas.is_some()),
        ("nodeSelector", is_sidecar && !settings.node_selector.is_empty()),
        ("networkMode", is_sidecar && settings.network_mode.is_some()),
        (
            "podMetadata",
            is_sidecar && settings.pod_metadata.as_ref().is_some_and(|metadata| *metadata != Default::default()),
        ),
        ("imagePullSecrets", is_sidecar && !settings.image_pull_secrets.is_empty()),
    ];
    let closed = settings.ports.keys().filter(move |key| ports::find(&model.ports, process, key).is_none());
    let fields = fields.into_iter().filter(|(_, set)| *set).map(|(field, _)| field.into());
    fields.chain(closed.map(|key| format!("ports.{key}")))
}
