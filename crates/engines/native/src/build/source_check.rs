//! The pod that runs `forebay-fs check`, and what its verdict means to a user.

use forebay_core::Result;
use forebay_core::admin::Totals;
use forebay_core::cache::{Binding, SourceCheck, Verdict, restricted};
use forebay_fs_api::program;
use forebay_thin::{FuseSpec, parts};

use crate::build::{fuse, privilege};
use crate::report;
use crate::validate::model::Model;
use crate::validate::resources;

const ROLE: &str = "thin-check";
const MAX_LISTED: usize = 3;

/// It has the FUSE pod's identity, network, environment and files, and none of its inline volumes.
pub(crate) fn render(model: &Model, binding: &Binding) -> Result<SourceCheck> {
    let own = &model.fuse;
    let mut spec = FuseSpec::default();
    spec.command = fuse::command(&["check", "--config", &fuse::config_path(), "--output", "/dev/termination-log"]);
    spec.image = own.image.clone();
    spec.image_tag = own.image_tag.clone();
    spec.image_pull_policy = own.image_pull_policy.clone();
    spec.image_pull_secrets = own.image_pull_secrets.clone();
    spec.env = own.env.clone();
    spec.network_mode = own.network_mode;
    spec.node_selector = own.node_selector.clone();
    spec.node_selector.entry("kubernetes.io/os".into()).or_insert("linux".into());
    spec.pod_metadata = own.pod_metadata.clone();
    spec.resources = Some(resources::for_one_off_pod(own.resources.as_ref()));
    spec.volume_mounts = own.volume_mounts.clone();
    spec.volume_mounts.iter_mut().for_each(|mount| mount.mount_propagation = None);

    let mut component = parts::fuse_component(binding, &model.runtime, spec, vec![fuse::files_volume(binding)?]);
    component.pod.automount_service_account_token = Some(false);
    for container in &mut component.pod.containers {
        container.termination_message_policy = Some("FallbackToLogsOnError".into());
        container.security_context = Some(restricted(0, Some(0)));
    }
    if !privilege::needs_root(model) {
        privilege::restrict(&mut component, model);
    }
    let mut check = SourceCheck::new(component.pod, serde_json::to_string(&model.config.mounts)?, verdict);
    check.pod_metadata = component.pod_metadata;
    check.pod_metadata.labels.extend(component.selector);
    check.pod_metadata.labels.insert("role".into(), ROLE.into());
    Ok(check)
}

pub(crate) fn verdict(message: &str, binding: &Binding) -> Option<Verdict> {
    let found: program::SourceCheck = serde_json::from_str(message).ok()?;
    let mount = |index: usize| match binding.sources.get(index) {
        Some(source) => format!("spec.mounts[{index}], {}", source.public_address()),
        None => format!("spec.mounts[{index}]"),
    };
    let failures = found.failures.iter().map(|failure| format!("{} ({})", failure.message, mount(failure.mount)));
    let mut verdict = Verdict::default();
    verdict.failure = first_few(failures.collect());
    // A writable mount may be empty without a warning.
    let is_input = |index: &&usize| {
        binding.is_read_only() || binding.sources.get(**index).is_none_or(|source| source.mount.read_only)
    };
    verdict.empty = first_few(found.empty.iter().filter(is_input).map(|index| mount(*index)).collect())
        .map(|mounts| format!("There is no object in {mounts}. Check the address, if there should be."));
    verdict.hidden = report::describe_hidden(&found.hidden, found.is_complete);
    verdict.totals = Totals::new(found.bytes, found.files);
    verdict.is_partial = !found.is_complete;
    Some(verdict)
}

fn first_few(mut items: Vec<String>) -> Option<String> {
    if items.len() > MAX_LISTED {
        let rest = items.split_off(MAX_LISTED);
        items.push(format!("and {} more", rest.len()));
    }
    (!items.is_empty()).then(|| items.join("; "))
}
