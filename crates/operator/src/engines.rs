//! The one place that names engines. A line of [`ALL`] gives an engine its CRDs and every command.

mod name;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Context;
use forebay_core::cache::Settings;
use forebay_core::catalog::{Entry, Target};
use kube::ResourceExt;

pub use self::name::EngineName;

/// The first is the default of `forebay up`.
pub static ALL: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    vec![
        #[cfg(feature = "thin")]
        forebay_native::extend(forebay_thin::entry()),
        #[cfg(feature = "alluxio")]
        forebay_alluxio::entry(),
        #[cfg(feature = "jindocache")]
        forebay_jindocache::entry(),
        #[cfg(feature = "juicefs")]
        forebay_juicefs::entry(),
        #[cfg(feature = "vineyard")]
        forebay_vineyard::entry(),
        #[cfg(feature = "cacheruntime")]
        forebay_cacheruntime::entry(),
        #[cfg(feature = "nodeconfig")]
        forebay_nodeconfig::entry(),
    ]
});

/// Adds the named engines to `target`; with no names, all of them.
pub fn install(target: Target, names: &BTreeSet<EngineName>, image: &str, settings: &Settings) {
    let chosen: Vec<&Entry> =
        ALL.iter().filter(|entry| names.is_empty() || names.contains(&EngineName::of(entry))).collect();
    forebay_dataset::install(target, &chosen, image, settings);
}

pub fn write_crds(folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    for crd in forebay_cli::engines::crds() {
        let file = folder.join(format!("{}.yaml", crd.name_any()));
        let text = format!("# Written by `cargo xtask codegen`.\n{}", serde_saphyr::to_string(&crd)?);
        std::fs::write(&file, text).with_context(|| format!("writing {}", file.display()))?;
    }
    Ok(())
}
