//! `forebay up`: from an address to a PVC that pods can mount.

mod apply;
mod checks;
mod engine;
mod flags;
mod ownership;
mod pair;
pub(super) mod secret;
mod wait;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use clap::ArgAction;
use forebay_controller::INVALID_SPEC;
use forebay_core::cache::Settings;
use kube::api::DynamicObject;
use serde_json::Value;

use self::engine::Engine;
use self::flags::Flags;
use self::pair::{DesiredObject, Pair};
use self::wait::Wait;
use super::render;
use crate::cluster::connection::{Connection, Namespace};
use crate::flags::duration;
use crate::output::print::{Format, Tone, note, print, warn};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  forebay up pics s3://bucket/pics --cache 50Gi --secret s3-keys
  forebay up bert hf://google-bert/bert-base-uncased
  HF_TOKEN=... forebay up model hf://ORG/MODEL@main --secret-from-env --runtime-option memory=1Gi
  forebay up pics s3://bucket/pics --endpoint http://minio.storage.svc:9000 --dry-run > pics.yaml

The Secret of --secret-from-env is deleted with its Dataset.")]
pub struct Options {
    #[command(flatten)]
    flags: Flags,

    /// Print the Dataset and its runtime, and contact no cluster
    #[arg(long, value_name = "client", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client"], hide_possible_values = true)]
    dry_run: Option<String>,

    /// Whether to wait until the Dataset is ready
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_value = "true", default_missing_value = "true", hide_possible_values = true)]
    wait: bool,

    /// Go ahead even if that takes settings off a Dataset that an earlier `up` made, or changes its source
    #[arg(long)]
    overwrite: bool,

    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: Duration,

    /// Print the Dataset and its runtime, and not how to mount them
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    format: Option<Format>,

    #[command(flatten)]
    namespace: Namespace,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let flags = &options.flags;
    if options.dry_run.is_some() {
        let namespace = options.namespace.given.as_deref();
        let pair = Pair::new(flags, None)?;
        validate(&pair, namespace.unwrap_or("default")).await?;
        if let Some(secret) = &pair.secret_from_environment {
            note(format_args!("note: Secret {} is not printed, and only a real run makes it", secret.name));
        }
        render::print_objects(&bodies(pair.objects(namespace)), options.format.unwrap_or(Format::Yaml))?;
        return Ok(ExitCode::SUCCESS);
    }
    let cluster = options.connection.connect().await?;
    let namespace = options.namespace.or_default(&cluster);
    let current = Engine::current(&cluster, namespace, &flags.name).await?;
    let pair = &Pair::new(flags, current)?;
    validate(pair, namespace).await?;
    if let Some(name) = &flags.secret {
        secret::require_keys(&cluster, namespace, name, &pair.keys(), pair.flag_for_keys()).await?;
    }
    let desired = pair.objects(Some(namespace));
    let secret = pair.secret_from_environment.as_ref();
    let applied = apply::apply(&cluster, namespace, &flags.name, &desired, secret, options.overwrite).await?;
    let live = if options.wait {
        let is_checked = pair.engine.is_native() && !flags.is_reference();
        let wait = Wait { cluster: &cluster, namespace, name: &flags.name, desired: &desired, is_checked };
        let live = wait.until_ready(&applied, options.timeout).await?;
        wait::warnings(&live).iter().for_each(|warning| warn(warning));
        live
    } else {
        applied.objects
    };
    match options.format {
        Some(format) => render::print_objects(&live.into_iter().map(shown).collect::<Result<Vec<_>, _>>()?, format)?,
        None => print(how_to_mount(pair, namespace, options.wait))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn bodies(desired: Vec<DesiredObject>) -> Vec<Value> {
    desired.into_iter().map(|(_, object)| object).collect()
}

fn shown(mut object: DynamicObject) -> serde_json::Result<Value> {
    object.metadata.managed_fields = None;
    serde_json::to_value(object)
}

/// The operator's own checks, before anything is made. What only the cluster can tell is left to it.
async fn validate(pair: &Pair<'_>, namespace: &str) -> anyhow::Result<()> {
    let previewed = render::preview(bodies(pair.objects(Some(namespace))), "forebay", &Settings::default()).await;
    for verdict in previewed.results.values() {
        match verdict {
            Err(cause) if cause.reason == INVALID_SPEC => bail!("{cause}"),
            Err(_) => {}
            Ok(conditions) => render::ignored(conditions).for_each(warn),
        }
    }
    Ok(())
}

fn how_to_mount(pair: &Pair, namespace: &str, is_ready: bool) -> String {
    let name = &pair.flags.name;
    let place = pair.place();
    let headline = match is_ready {
        true => format!("Dataset {namespace}/{name} is {}. To mount it", Tone::Good.paint("ready")),
        false => format!("To mount Dataset {namespace}/{name} once it is ready"),
    };
    let read_only = if pair.flags.writable { "" } else { "\n        readOnly: true" };
    format!(
        "{headline}, add to the spec of a pod in namespace {namespace}:

  volumes:
    - name: {name}
      persistentVolumeClaim:
        claimName: {name}{read_only}
  containers:
    - name: ...
      volumeMounts:
        - name: {name}
          mountPath: /data
          mountPropagation: HostToContainer

{place}"
    )
}
