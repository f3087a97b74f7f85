//! The one place that names engines.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use forebay_alluxio::{AlluxioEngine, AlluxioRuntime};
use forebay_api::{Dataset, definition};
use forebay_core::Operator;
use forebay_core::cache::{Cached, Settings};
use forebay_dataset::DatasetEngine;
use forebay_jindocache::{JindoEngine, JindoRuntime};
use forebay_nodeconfig::{NodeConfig, NodeConfigEngine};
use forebay_thin::{ProfileEngine, ThinEngine, ThinRuntime, ThinRuntimeProfile};
use kube::ResourceExt;
use kube::api::ApiResource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum EngineName {
    /// ThinRuntime, with the built-in rclone profile
    Thin,
    /// AlluxioRuntime
    Alluxio,
    /// JindoRuntime
    Jindocache,
    /// NodeConfig, and the wait of cache pods for its mounts
    Nodeconfig,
}

pub fn add(operator: &mut Operator, engines: &BTreeSet<EngineName>, image: &str, settings: &Settings) {
    let mut settings = settings.clone();
    settings.disk_gate_image = engines.contains(&EngineName::Nodeconfig).then(|| image.into());
    let mut runtimes = Vec::new();
    for engine in engines {
        match engine {
            EngineName::Thin => {
                operator.add(Cached::new(ThinEngine::new(image), settings.clone()));
                operator.add(ProfileEngine::default());
                runtimes.push(ApiResource::erase::<ThinRuntime>(&()));
            }
            EngineName::Alluxio => {
                operator.add(Cached::new(AlluxioEngine::default(), settings.clone()));
                runtimes.push(ApiResource::erase::<AlluxioRuntime>(&()));
            }
            EngineName::Jindocache => {
                operator.add(Cached::new(JindoEngine::default(), settings.clone()));
                runtimes.push(ApiResource::erase::<JindoRuntime>(&()));
            }
            EngineName::Nodeconfig => operator.add(NodeConfigEngine::new(image)),
        }
    }
    operator.add(DatasetEngine::new(runtimes));
}

pub fn write_crds(folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    for crd in [
        definition::<Dataset>(),
        definition::<ThinRuntime>(),
        definition::<ThinRuntimeProfile>(),
        definition::<AlluxioRuntime>(),
        definition::<JindoRuntime>(),
        definition::<NodeConfig>(),
    ] {
        let file = folder.join(format!("{}.yaml", crd.name_any()));
        let text = format!("# Written by `cargo xtask codegen`.\n{}", serde_saphyr::to_string(&crd)?);
        std::fs::write(&file, text).with_context(|| format!("writing {}", file.display()))?;
    }
    Ok(())
}
