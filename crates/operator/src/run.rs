//! `forebay run`: the operator.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use forebay_api::names::DEFAULT_MOUNT_ROOT;
use forebay_core::Operator;
use forebay_core::cache::{Settings, clean_path};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use prometheus_client::registry::Registry;

use crate::engines::{self, EngineName};
use crate::metrics;

#[derive(clap::Args)]
pub struct Options {
    /// The engines to run, with commas between them [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    engines: Vec<EngineName>,

    /// Where to serve /metrics, such as :9090; 0 turns it off [default: 127.0.0.1:8080, and :8080 in a cluster]
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::Address::parse)]
    metrics_addr: Option<metrics::Address>,

    /// Forebay's own image, which the FUSE pods of the built-in rclone profile run
    #[arg(long, env = "FOREBAY_IMAGE", default_value = "localhost/forebay:dev")]
    image: String,

    /// The folder on each node under which FUSE pods mount; the CSI plugin needs the same
    #[arg(long, env = "MOUNT_ROOT", value_name = "DIR", default_value = DEFAULT_MOUNT_ROOT, value_parser = clean_path)]
    mount_root: String,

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

    let mut operator = Operator::new(client(options.kubeconfig, options.context).await?);
    engines::add(&mut operator, &engines, &options.image, &settings);
    let mut registry = Registry::default();
    operator.register_metrics(&mut registry);
    metrics::serve(options.metrics_addr, registry).await?;
    let announce = || tracing::info!(version = env!("CARGO_PKG_VERSION"), ?engines, "running");
    Ok(operator.run(announce, shutdown).await?)
}

pub async fn client(kubeconfig: Option<PathBuf>, context: Option<String>) -> anyhow::Result<Client> {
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
    let config = config
        .map_err(|error| anyhow::anyhow!("no usable kubeconfig; set KUBECONFIG or pass --kubeconfig: {error}"))?;
    Client::try_from(config).context("setting up the Kubernetes client")
}
