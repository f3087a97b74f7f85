//! `forebay run`: the operator.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{ValueEnum, value_parser};
use forebay_api::names::DEFAULT_MOUNT_ROOT;
use forebay_cli::flags::tenant_policy;
use forebay_core::Operator;
use forebay_core::cache::{Platform, Settings, TenantPolicy, clean_path};
use forebay_core::catalog::Target;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use prometheus_client::registry::Registry;

use crate::client::Clients;
use crate::engines::{self, EngineName};
use crate::leader::{self, Candidate};
use crate::metrics;

#[derive(clap::Args)]
pub struct Options {
    /// The engines to run, with commas between them [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    engines: Vec<EngineName>,

    /// Where to serve /metrics, /healthz and /readyz, such as :9090; 0 turns it off [default: 127.0.0.1:8080, and :8080 in a cluster]
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::Address::parse)]
    metrics_addr: Option<metrics::Address>,

    #[command(flatten)]
    election: leader::Options,

    /// Forebay's own image, which node agents and the native engine's pods run
    #[arg(long, env = "FOREBAY_IMAGE", default_value = "localhost/forebay:dev")]
    image: String,

    /// The folder on each node under which the FUSE pods of new runtimes mount
    #[arg(long, env = "MOUNT_ROOT", value_name = "DIR", default_value = DEFAULT_MOUNT_ROOT, value_parser = clean_path)]
    mount_root: String,

    /// Who may read a Dataset that has no forebay.io/shared-with annotation: opt-in (its own namespace), or open (all)
    #[arg(long, value_name = "MODE", default_value = "opt-in")]
    sharing: forebay_core::cache::Sharing,

    #[command(flatten)]
    webhook: crate::webhook::Options,

    /// The node ports for engines' pods on the host network
    #[arg(long, value_name = "FIRST-LAST", default_value = "20000-26000", value_parser = port_range)]
    runtime_node_port_range: RangeInclusive<u16>,

    /// How often to ask a running engine for its mounts and cache statistics
    #[arg(long, env = "FOREBAY_ENGINE_POLL", value_name = "SECONDS", default_value_t = 20, value_parser = value_parser!(u64).range(1..=86400))]
    engine_poll: u64,

    /// How long one call to an engine may take
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..=86400))]
    engine_timeout: u64,

    /// What runtimes may do outside trusted namespaces, as YAML or JSON text [default: anything]
    #[arg(long, env = "FOREBAY_TENANT_POLICY", value_name = "POLICY", value_parser = tenant_policy)]
    tenant_policy: Option<TenantPolicy>,

    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context of the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    let engines = if options.engines.is_empty() { EngineName::value_variants() } else { &options.engines };
    let engines: BTreeSet<EngineName> = engines.iter().copied().collect();
    let mut settings = Settings::default();
    settings.mount_root = options.mount_root;
    settings.tenant_policy = options.tenant_policy.map(|policy| policy.with_own_image(&options.image));
    settings.port_range = options.runtime_node_port_range;
    settings.sharing = options.sharing;
    settings.poll_interval = Duration::from_secs(options.engine_poll);
    settings.call_timeout = Duration::from_secs(options.engine_timeout);

    let mut registry = Registry::default();
    let clients = Clients::new(config(options.kubeconfig, options.context).await?, &mut registry)?;
    crate::webhook::serve(options.webhook, &options.image, clients.with_fence(None)).await?;
    settings.platform = Platform::detect(clients.with_fence(None));
    let candidate = Candidate::new(options.election, &clients, &mut registry);
    let mut operator = Operator::new(candidate.client.clone());
    engines::install(Target::Operator(&mut operator), &engines, &options.image, &settings);
    operator.register_metrics(&mut registry);
    metrics::serve(options.metrics_addr, registry, operator.health()).await?;
    let announce = || tracing::info!(version = env!("CARGO_PKG_VERSION"), ?engines, "running");
    candidate.run(operator, announce, shutdown).await
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let range = text.split_once('-').and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    range
        .filter(|range: &RangeInclusive<u16>| !range.is_empty() && *range.start() > 0)
        .ok_or("write two ports, the lower first, such as 20000-26000")
}

pub async fn client(kubeconfig: Option<PathBuf>, context: Option<String>) -> anyhow::Result<Client> {
    Client::try_from(config(kubeconfig, context).await?).context("setting up the Kubernetes client")
}

async fn config(kubeconfig: Option<PathBuf>, context: Option<String>) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config: anyhow::Result<Config> = async {
        Ok(match kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        })
    }
    .await;
    // Each of kube's errors already quotes its causes.
    config.map_err(|error| anyhow::anyhow!("no usable kubeconfig; set KUBECONFIG or pass --kubeconfig: {error}"))
}
