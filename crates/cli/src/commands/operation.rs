//! What `load` and `copy` share: creating a data operation, and waiting for it with a progress bar.

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use forebay_api::Condition;
use forebay_api::operation::{OperationKind, OperationStatus, phase};
use forebay_dataops::NODES_LEFT_OUT;
use futures::StreamExt;
use kube::api::{DynamicObject, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, from_value};

use crate::cluster::connection::{Cluster, Connection, Namespace};
use crate::flags::duration;
use crate::invocation::program;
use crate::output::print::{Output, Tone, note, plain, print};
use crate::output::progress::{Progress, bar};

const BAR_WIDTH: usize = 24;
/// An operation that has no status by now has no operator.
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);
const INTERRUPTED: u8 = 130;
const WARNINGS: [&str; 2] = ["FieldsIgnored", NODES_LEFT_OUT];

#[derive(clap::Args)]
pub struct OperationFlags {
    /// How long the operation stays after its end
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    pub keep: Duration,

    /// Return once the operation is made
    #[arg(long)]
    no_wait: bool,

    /// Stop waiting after this long; the operation goes on [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "no_wait")]
    timeout: Option<Duration>,

    #[command(flatten)]
    pub namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    pub connection: Connection,
}

/// Fails if there is no such Dataset, for which an operation would wait.
pub async fn require_dataset(cluster: &Cluster, namespace: &str, name: &str) -> anyhow::Result<()> {
    let datasets = Api::<forebay_api::Dataset>::namespaced(cluster.client.clone(), namespace);
    match cluster.request(format!("read Dataset {namespace}/{name}"), datasets.get_metadata(name)).await {
        Err(failure) if failure.is_not_found() => {
            bail!("there is no Dataset {name} in namespace {namespace}; `kubectl get datasets -A` lists them")
        }
        // The right to create an operation needs no right to read the Dataset.
        Err(failure) if !failure.is_forbidden() => Err(failure.into()),
        _ => Ok(()),
    }
}

impl OperationFlags {
    /// Creates the operation, waits for it and prints its result. `manifest` has its metadata and spec.
    pub async fn run(&self, cluster: &Cluster, kind: OperationKind, mut manifest: Value) -> anyhow::Result<ExitCode> {
        let namespace = self.namespace.or_default(cluster);
        let resource = kind.resource();
        let kind = &resource.kind;
        manifest["apiVersion"] = resource.api_version.as_str().into();
        manifest["kind"] = kind.as_str().into();
        manifest["spec"]["ttlSecondsAfterFinished"] = self.keep.as_secs().into();
        let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, &resource);
        let desired = from_value(manifest)?;
        let params = PostParams::default();
        let mut operation = cluster.request(format!("create a {kind}"), api.create(&params, &desired)).await?;
        let name = operation.name_any();
        let short = kind.to_lowercase();
        let hint = format!("{kind} {name} goes on; to stop it: kubectl delete {short} {name} -n {namespace}");

        if !self.no_wait {
            tokio::select! {
                ended = wait_for_end(api, kind, &name) => operation = ended?,
                () = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX)) => bail!("the time is up. {hint}"),
                _ = tokio::signal::ctrl_c() => {
                    note(format_args!("\n{hint}"));
                    return Ok(INTERRUPTED.into());
                }
            }
        }
        operation.metadata.managed_fields = None;
        let status = status_of(&operation)?;
        let message_of = |type_| Condition::find(&status.conditions, type_).map(|condition| plain(&condition.message));
        WARNINGS.into_iter().filter_map(message_of).for_each(|warning| note(format_args!("warning: {warning}")));
        match (self.output.format, message_of(phase::COMPLETE)) {
            (Some(format), _) => format.print(&operation)?,
            (None, Some(message)) => print(format_args!("{} Took {}.", Tone::Good.paint(message), status.duration))?,
            (None, None) if self.no_wait => print(format_args!("{short}/{name}"))?,
            (None, None) => {}
        }
        message_of(phase::FAILED).map_or(Ok(ExitCode::SUCCESS), |cause| Err(anyhow!(cause)))
    }
}

fn status_of(operation: &DynamicObject) -> anyhow::Result<OperationStatus> {
    Ok(operation.data.get("status").cloned().map(from_value).transpose()?.unwrap_or_default())
}

/// Returns the operation once it has ended. It outlasts a lost connection.
async fn wait_for_end(api: Api<DynamicObject>, kind: &str, name: &str) -> anyhow::Result<DynamicObject> {
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut events = pin!(watcher(api, config).default_backoff());
    let mut progress = Progress::start();
    let mut status = OperationStatus::default();
    let mut is_listed = false;
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    let began = tokio::time::Instant::now();
    progress.step(&format!("Made {kind} {name}"));
    loop {
        let event = tokio::select! {
            event = events.next() => Some(event.context("the watch has ended")?),
            _ = ticks.tick() => None,
        };
        match event {
            Some(Ok(watcher::Event::Apply(operation) | watcher::Event::InitApply(operation))) => {
                status = status_of(&operation)?;
                is_listed = true;
                if [phase::COMPLETE, phase::FAILED].contains(&status.phase.as_str()) {
                    return Ok(operation);
                }
                Condition::find(&status.conditions, Condition::READY).inspect(|ready| progress.step(&ready.message));
            }
            Some(Ok(watcher::Event::Init)) => is_listed = false,
            Some(Ok(watcher::Event::InitDone)) if is_listed => {}
            Some(Ok(_)) => bail!("{kind} {name} was deleted before its end"),
            Some(Err(
                watcher::Error::InitialListFailed(kube::Error::Api(no))
                | watcher::Error::WatchStartFailed(kube::Error::Api(no)),
            )) if [401, 403].contains(&no.code) => {
                bail!("{kind} {name} goes on, and cannot be watched: {}", plain(&no.message))
            }
            Some(Err(_)) => progress.step("The connection is lost; trying again"),
            None if status.phase.is_empty() && began.elapsed() >= STATUS_TIMEOUT => {
                progress.step(&format!("No operator has seen it yet; `{} doctor` may say why", program()));
            }
            None => {}
        }
        match &status.progress {
            Some(statistics) => {
                let [done, total] = [statistics.bytes_done, statistics.bytes_total].map(i64::unsigned_abs);
                progress.update(&format!("{} {statistics}", bar(done, total, BAR_WIDTH)));
            }
            None => progress.tick(),
        }
    }
}

pub fn rate(text: &str) -> Result<String, String> {
    forebay_fs_api::units::rate(text).map(|_| text.into()).map_err(|problem| problem.to_string())
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE")
}
