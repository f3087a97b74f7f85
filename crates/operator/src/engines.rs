//! The one place that names engines. An entry of [`ALL`] gives an engine its CRDs and every command.

mod entry;

use std::collections::BTreeSet;

use forebay_alluxio::{AlluxioEngine, AlluxioRuntime};
use forebay_api::{DataLoad, Dataset, definition};
use forebay_core::Operator;
use forebay_core::cache::load::LoadEngine;
use forebay_core::cache::{Cached, References, Settings};
use forebay_dataset::DatasetEngine;
use forebay_jindocache::{JindoEngine, JindoRuntime};
use forebay_nodeconfig::{NodeConfig, NodeConfigEngine};
use forebay_thin::{ProfileEngine, ThinEngine, ThinRuntime, ThinRuntimeProfile};
use kube::api::ApiResource;
use serde_json::json;

pub use self::entry::{Cache, Crd, EngineName, Entry, Host, Spelling, caches, crds, sources, write_crds};

/// The CRDs that belong to no engine.
const SHARED: &[Crd] = &[definition::<Dataset>, definition::<DataLoad>];

/// The first is the default of `forebay up`.
pub const ALL: &[Entry] = &[
    Entry {
        name: "thin",
        about: "ThinRuntime, with the built-in rclone profile",
        crds: &[definition::<ThinRuntime>, definition::<ThinRuntimeProfile>],
        add: |host, image, settings| {
            host.add(Cached::new(ThinEngine::new(image), settings.clone()));
            host.add(References::<ThinRuntime>::new("thin", settings.clone()));
            host.add(ProfileEngine::default());
        },
        cache: Some(Cache {
            runtime: || ApiResource::erase::<ThinRuntime>(&()),
            spec: || json!({"profileName": "rclone"}),
            has_workers: false,
            add_loads: |loads, image| loads.add(ThinEngine::new(image)),
            spelling: |_| Spelling::new("", ["endpoint", "region", "access_key_id", "secret_access_key"]),
        }),
    },
    Entry {
        name: "alluxio",
        about: "AlluxioRuntime",
        crds: &[definition::<AlluxioRuntime>],
        add: |host, _, settings| host.add(Cached::new(AlluxioEngine::default(), settings.clone())),
        cache: Some(Cache {
            runtime: || ApiResource::erase::<AlluxioRuntime>(&()),
            spec: || json!({}),
            has_workers: true,
            add_loads: |loads, _| loads.add(AlluxioEngine::default()),
            spelling: |scheme| match scheme {
                "s3" | "s3a" => Spelling {
                    with_endpoint: &[
                        ("alluxio.underfs.s3.disable.dns.buckets", "true"),
                        ("alluxio.underfs.s3.inherit.acl", "false"),
                    ],
                    ..Spelling::new(
                        "",
                        [
                            "alluxio.underfs.s3.endpoint",
                            "alluxio.underfs.s3.region",
                            "s3a.accessKeyId",
                            "s3a.secretKey",
                        ],
                    )
                },
                _ => Spelling::hadoop(scheme),
            },
        }),
    },
    Entry {
        name: "jindocache",
        about: "JindoRuntime",
        crds: &[definition::<JindoRuntime>],
        add: |host, _, settings| host.add(Cached::new(JindoEngine::default(), settings.clone())),
        cache: Some(Cache {
            runtime: || ApiResource::erase::<JindoRuntime>(&()),
            spec: || json!({}),
            has_workers: true,
            add_loads: |loads, _| loads.add(JindoEngine::default()),
            spelling: Spelling::hadoop,
        }),
    },
    Entry {
        name: "nodeconfig",
        about: "NodeConfig, and the wait of cache pods for its mounts",
        crds: &[definition::<NodeConfig>],
        add: |host, image, _| host.add(NodeConfigEngine::new(image)),
        cache: None,
    },
];

pub fn add(operator: &mut Operator, engines: &BTreeSet<EngineName>, image: &str, settings: &Settings) {
    install(&mut Host::Operator(operator), engines, image, settings);
}

/// The same for `forebay run` and `forebay render`.
pub fn install(operator: &mut Host, engines: &BTreeSet<EngineName>, image: &str, settings: &Settings) {
    let chosen: Vec<&Entry> = ALL.iter().filter(|it| engines.contains(&it.id())).collect();
    let mut settings = settings.clone();
    settings.disk_gate_image = chosen.iter().any(|it| it.name == "nodeconfig").then(|| image.into());
    chosen.iter().for_each(|it| (it.add)(operator, image, &settings));
    let runtimes: Vec<ApiResource> = chosen.iter().filter_map(|it| Some((it.cache.as_ref()?.runtime)())).collect();
    if !runtimes.is_empty() {
        let mut loads = LoadEngine::new(image, settings.clone());
        chosen.iter().flat_map(|it| &it.cache).for_each(|it| (it.add_loads)(&mut loads, image));
        operator.add(loads);
    }
    operator.add(DatasetEngine::new(runtimes).with_references(ApiResource::erase::<ThinRuntime>(&())));
}
