//! `forebay up`: from an address to a claim that pods can mount.

mod pair;
mod wait;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use clap::ArgAction;
use forebay_api::names::annotation;
use forebay_core::cache::Settings;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::Value;

use self::pair::{Pair, Wanted};
use super::{Cluster, Connection, Format, Namespace, Tone, duration, note, print, program, render};

/// The field manager. It also tells what `up` made from what it must leave alone.
const MANAGER: &str = "forebay-up";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  forebay up pics s3://bucket/pics --cache 50Gi --secret s3-keys
  forebay up pics s3://bucket/pics --endpoint http://minio.storage.svc:9000 --dry-run > pics.yaml")]
pub struct Options {
    #[command(flatten)]
    pair: Pair,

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
    let pair = &options.pair;
    if options.dry_run.is_some() {
        let namespace = options.namespace.given.as_deref();
        validate(pair, namespace.unwrap_or("default")).await?;
        render::print_objects(&bodies(pair.objects(namespace)?), options.format.unwrap_or(Format::Yaml))?;
        return Ok(ExitCode::SUCCESS);
    }
    let cluster = options.connection.connect().await?;
    let namespace = options.namespace.or_default(&cluster);
    validate(pair, namespace).await?;
    require_keys(&cluster, namespace, pair).await?;
    let wanted = pair.objects(Some(namespace))?;
    let mut live = apply(&cluster, namespace, &pair.name, &wanted, options.overwrite).await?;
    if options.wait {
        live = wait::until_ready(&cluster, namespace, &pair.name, &wanted, options.timeout).await?;
    }
    match options.format {
        Some(format) => render::print_objects(&live.into_iter().map(shown).collect::<Result<Vec<_>, _>>()?, format)?,
        None => print(how_to_mount(pair, namespace, options.wait))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn bodies(wanted: Vec<Wanted>) -> Vec<Value> {
    wanted.into_iter().map(|(_, object)| object).collect()
}

fn shown(mut object: DynamicObject) -> serde_json::Result<Value> {
    object.metadata.managed_fields = None;
    serde_json::to_value(object)
}

/// The operator's own checks, before anything is made. What only the cluster can tell is left to it.
async fn validate(pair: &Pair, namespace: &str) -> anyhow::Result<()> {
    let previewed = render::preview(bodies(pair.objects(Some(namespace))?), "forebay", &Settings::default()).await;
    for verdict in previewed.verdicts.values() {
        match verdict {
            Err(cause) if cause.reason == "InvalidSpec" => bail!("{cause}"),
            Err(_) => {}
            Ok(conditions) => render::ignored(conditions).for_each(render::warn),
        }
    }
    Ok(())
}

/// A user who may not read the Secret hears of a mistake from the operator.
async fn require_keys(cluster: &Cluster, namespace: &str, pair: &Pair) -> anyhow::Result<()> {
    let Some(name) = &pair.secret else { return Ok(()) };
    let api = Api::<Secret>::namespaced(cluster.client.clone(), namespace);
    let keys: Vec<String> = match cluster.ask(format!("read Secret {name}"), api.get(name)).await {
        Ok(secret) => secret.data.unwrap_or_default().into_keys().collect(),
        Err(failure) if failure.is_forbidden() => return Ok(()),
        Err(failure) if failure.is_not_found() => {
            let literals: String = pair.keys().iter().map(|it| format!(" --from-literal={it}=...")).collect();
            bail!(
                "Secret {namespace}/{name} does not exist. Create it:\n  kubectl create secret generic {name} -n {namespace}{literals}"
            );
        }
        Err(failure) => return Err(failure.into()),
    };
    match pair.keys().into_iter().find(|it| !keys.iter().any(|key| key == it)) {
        Some(key) => bail!(
            "Secret {namespace}/{name} has no key {key:?}; it has {keys:?}. Name yours with --secret-keys ID,SECRET"
        ),
        None => Ok(()),
    }
}

/// Makes both or neither, and changes only what an earlier `up` made.
async fn apply(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    wanted: &[Wanted],
    overwrite: bool,
) -> anyhow::Result<Vec<DynamicObject>> {
    let send = async |(resource, object): &Wanted, params: PatchParams| {
        let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, resource);
        let action = format!("apply {} {namespace}/{name}", resource.kind);
        cluster.ask(action, api.patch(name, &params, &Patch::Apply(object))).await.map_err(|failure| {
            match failure.code {
                Some(404) if !failure.to_string().contains("namespaces \"") => {
                    anyhow!(
                        "the cluster has no CRD for {}; install Forebay with `{} install`",
                        resource.kind,
                        program()
                    )
                }
                Some(409) => anyhow!("{failure}. It was edited since; go on with `kubectl edit`"),
                _ => failure.into(),
            }
        })
    };
    let mut before = Vec::new();
    for object @ (resource, _) in wanted {
        let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, resource);
        let id = format!("{} {namespace}/{name}", resource.kind);
        let live = match cluster.ask(format!("read {id}"), api.get(name)).await {
            Err(failure) if failure.is_not_found() => None,
            other => Some(other?),
        };
        if let Some(live) = &live {
            let is_ours = live.managed_fields().iter().any(|it| it.manager.as_deref() == Some(MANAGER));
            ensure!(
                is_ours,
                "{id} exists and was not made by `{} up`, so it is left alone; use another name",
                program()
            );
            ensure!(live.metadata.deletion_timestamp.is_none(), "{id} is being deleted; try again when it has gone");
            let served_by = live.annotations().get(annotation::RUNTIME_KIND);
            if let Some(kind) = served_by.filter(|kind| wanted.get(1).is_some_and(|(it, _)| it.kind != **kind)) {
                bail!("{id} is served by a {kind}; pass that --engine, or delete the {kind} first");
            }
        }
        let after = send(object, PatchParams::apply(MANAGER).dry_run()).await?;
        if let Some(live) = live.as_ref().filter(|_| resource.kind == "Dataset") {
            require_harmless(&id, &live.data["spec"], &after.data["spec"], overwrite)?;
        }
        before.push(live.map(|it| it.metadata.generation));
    }
    let mut applied = Vec::new();
    for (object, before) in wanted.iter().zip(before) {
        let live = send(object, PatchParams::apply(MANAGER)).await?;
        let verb = before.map_or("created", |it| if it == live.metadata.generation { "unchanged" } else { "changed" });
        note(format_args!("{} {namespace}/{name} {verb}", object.0.kind));
        applied.push(live);
    }
    Ok(applied)
}

/// A flag that is left out of a second `up` would take its setting away.
fn require_harmless(id: &str, before: &Value, after: &Value, overwrite: bool) -> anyhow::Result<()> {
    ensure!(
        before["accessModes"] == after["accessModes"],
        "{id}: accessModes cannot change; pass --writable as before, or delete the Dataset first"
    );
    let (before, after) = (&before["mounts"][0], &after["mounts"][0]);
    let is_reference = |mount: &Value| mount["mountPoint"].as_str().is_some_and(|it| it.starts_with("dataset://"));
    ensure!(
        is_reference(before) == is_reference(after),
        "{id} cannot become a reference, or stop being one; delete it first"
    );
    let options = before["options"].as_object().into_iter().flat_map(|it| it.keys());
    let mut lost: Vec<String> =
        options.filter(|it| after["options"][it].is_null()).map(|it| format!("option {it}")).collect();
    lost.extend((after["encryptOptions"].is_null() && !before["encryptOptions"].is_null()).then(|| "Secret".into()));
    lost.extend((before["mountPoint"] != after["mountPoint"]).then(|| "source".into()));
    ensure!(
        overwrite || lost.is_empty(),
        "{id} would lose its {}; give them again, or pass --overwrite",
        lost.join(", ")
    );
    Ok(())
}

fn how_to_mount(pair: &Pair, namespace: &str, is_ready: bool) -> String {
    let (name, place) = (&pair.name, pair.place());
    let headline = match is_ready {
        true => format!("Dataset {namespace}/{name} is {}. To mount it", Tone::Good.paint("ready")),
        false => format!("To mount Dataset {namespace}/{name} once it is ready"),
    };
    let read_only = if pair.writable { "" } else { "\n          readOnly: true" };

    let caveat = match pair.is_fuse_only() {
        true => format!(
            "\nThe store is first asked when a pod starts. If the pod waits: {} status {name} -n {namespace}",
            program()
        ),
        false => String::new(),
    };
    format!(
        "{headline}, add to the spec of a pod in namespace {namespace}:

  volumes:
    - name: {name}
      persistentVolumeClaim:
        claimName: {name}
  containers:
    - name: ...
      volumeMounts:
        - name: {name}
          mountPath: /data
          mountPropagation: HostToContainer{read_only}

{place}{caveat}"
    )
}
