//! The webhook's part of `forebay run`.

use std::time::Duration;

use anyhow::Context;
use clap::value_parser;

use crate::engines;
use crate::metrics::Address;

#[derive(clap::Args)]
#[group(id = "webhook")]
pub struct Options {
    /// Where to serve the pod webhook, such as :9443 [default: nowhere]
    #[arg(long, value_name = "ADDRESS", value_parser = Address::parse)]
    webhook_addr: Option<Address>,

    /// The namespace of the webhook's Secret [default: the pod's, or the context's]
    #[arg(long, value_name = "NAME", value_parser = forebay_cli::flags::namespace)]
    webhook_namespace: Option<String>,

    /// How long the webhook's certificates are valid; each is replaced after half of that [default: a year]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(10..=315_360_000))]
    webhook_certificate_lifetime: Option<u64>,
}

/// Returns once it listens. Every replica calls this, leader or not.
pub async fn serve(options: Options, image: &str, client: kube::Client) -> anyhow::Result<()> {
    let Some(Address::At(address)) = options.webhook_addr else { return Ok(()) };
    let namespace = options.webhook_namespace.unwrap_or_else(|| client.default_namespace().into());
    let mut settings = forebay_webhook::Options::new(address, namespace, image);
    let runtimes =
        engines::ALL.iter().filter_map(|entry| Some((entry.runtime.as_ref()?.kind.clone(), entry.adapt_sidecar)));
    settings.runtimes = runtimes.collect();
    if let Some(seconds) = options.webhook_certificate_lifetime {
        settings.certificate_lifetime = Duration::from_secs(seconds);
    }
    let started = forebay_webhook::start(client, settings).await;
    let address =
        started.with_context(|| format!("cannot serve the webhook on {address}; pass another --webhook-addr"))?;
    tracing::info!("the webhook listens on {address}");
    Ok(())
}
