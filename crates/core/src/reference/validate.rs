//! Validates a reference, and finds its source.

use forebay_api::dataset::Mount;
use forebay_api::grant::{Grant, WRITABLE_BY};
use forebay_api::{Dataset, Naming};
use forebay_controller::{Error, ReadContext, Result};

use super::source::SourceDataset;
use super::{address, runtime, volume};
use crate::pairing;
use crate::runtime_layout::Layout;
use crate::settings::Settings;
use crate::validate::binding::{Binding, READ_ONLY_MANY};

/// A Dataset that refers to another, validated.
pub struct Reference {
    pub(super) binding: Binding,
    pub(super) layout: Layout,
    pub(super) mount: Mount,
    pub(super) source: SourceDataset,
    pub(super) sub_path: String,
}

impl Reference {
    pub(super) fn validate(settings: &Settings, context: &ReadContext) -> Result<Self> {
        let cached = pairing::claimed(context).ok_or(Error::Conflict)?;
        let (mut dataset, spec) = cached.parse_leniently::<Dataset>()?;
        spec?;
        if !address::is_reference(&cached) {
            return Err(Error::Conflict);
        }
        let (mount, address) = address::of(&dataset)?;
        dataset.spec.mounts.clear();
        let mut binding = Binding::new(dataset, pairing::naming(&cached).unwrap_or(Naming::Name), settings)?;
        let source = SourceDataset::find(&address.source, &binding, settings.sharing, context)?;

        let mut layout = Layout { ignored: ignored(&binding, &mount, context), ..Layout::default() };
        layout.hcfs_endpoint = source.status.hcfs.as_ref().map(|hcfs| hcfs.endpoint.clone());
        if !binding.is_read_only() && (mount.read_only || volume::is_read_only(&source)?) {
            binding.access_modes = vec![READ_ONLY_MANY.into()];
            layout.ignored.push("Dataset spec.accessModes (the source or the mount is read-only)".into());
        }
        // The PV keeps the modes that were asked for, so that a grant takes effect with no new PVC.
        if !binding.is_read_only() && source.grants.is_some_and(|grants| grants.write != Grant::Granted) {
            layout.ignored.push(format!(
                "Dataset spec.accessModes (only pods whose PVC has readOnly: true start, until the annotation \
                 {WRITABLE_BY} of {} lists {})",
                source.id, binding.namespace
            ));
        }
        Ok(Self { binding, layout, mount, source, sub_path: address.sub_path })
    }
}

fn ignored(binding: &Binding, mount: &Mount, context: &ReadContext) -> Vec<String> {
    let spec = &binding.dataset.spec;
    let fields = [
        ("mounts[0].path", !["", "/"].contains(&mount.path.as_str())),
        ("mounts[0].options", !mount.options.is_empty()),
        ("mounts[0].encryptOptions", !mount.encrypt_options.is_empty()),
        ("mounts[0].shared", mount.shared),
        ("sharedOptions", !spec.shared_options.is_empty()),
        ("sharedEncryptOptions", !spec.shared_encrypt_options.is_empty()),
        ("owner", spec.owner.is_some()),
    ];
    let of_dataset = fields.into_iter().filter(|(_, set)| *set).map(|(field, _)| format!("Dataset spec.{field}"));
    let of_runtime = context.peek_cached(context.id()).map(|cached| runtime::fields(&cached)).unwrap_or_default();
    let of_runtime = of_runtime.iter().map(|field| format!("{} spec.{field}", context.id().kind));
    of_dataset.chain(binding.ignored(false, false)).chain(of_runtime).collect()
}
