//! `forebay top`: the nodes' caches, live.

mod rates;
mod sample;
mod view;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::MissedTickBehavior;

use self::sample::{Row, Sampler};
use self::view::View;
use crate::caches::native::require_native;
use crate::cluster::connection::{Connection, RequestError, Scope};
use crate::flags::{duration, object_name};
use crate::output::print::{Format, Output, Tone, note, supports_ansi};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  forebay top pics
  forebay top -A --samples 1 -o json")]
pub struct Options {
    /// A Dataset [default: all of the namespace that are on the native engine]
    #[arg(value_parser = object_name, conflicts_with = "all_namespaces")]
    name: Option<String>,

    /// The time between two samples, over which rates and the hit ratio are taken
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    interval: Duration,

    /// Stop after this many samples [default: at Ctrl-C]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    samples: Option<u64>,

    #[command(flatten)]
    scope: Scope,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let cluster = options.connection.connect().await?;
    let namespace = options.scope.namespace(&cluster);
    if let Some((namespace, name)) = namespace.zip(options.name.as_deref()) {
        require_native(&cluster, namespace, name, "give live statistics").await?;
    }
    let place = match (&options.name, namespace) {
        (Some(name), _) => format!("of Dataset {name}"),
        (None, Some(namespace)) => format!("of the native engine in namespace {namespace}"),
        (None, None) => "of the native engine".into(),
    };
    let mut display = Display {
        format: options.output.format,
        redraws: options.output.format.is_none() && supports_ansi(&std::io::stdout()),
        view: View::new(options.scope.all_namespaces),
        nothing: format!("No FUSE pod {place} runs. One starts on each node that has a reader or a load."),
        last_notice: None,
    };
    let sampler = Sampler::new(&cluster, namespace, options.name.as_deref());
    let outcome = tokio::select! {
        outcome = follow(sampler, &mut display, &options) => outcome,
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    if display.redraws {
        write("\n")?;
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

/// Once it has begun, it outlasts a lost connection.
async fn follow(mut sampler: Sampler<'_>, display: &mut Display, options: &Options) -> anyhow::Result<()> {
    let first = sampler.sample().await?;
    // Rates need two samples. A person sees the rest meanwhile.
    if display.redraws {
        display.show(Ok(&first))?;
    }
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + options.interval, options.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for left in (0..options.samples.unwrap_or(u64::MAX)).rev() {
        ticks.tick().await;
        let has_reader = match sampler.sample().await {
            Err(failure) if left == 0 || matches!(failure.code, Some(401 | 403)) => return Err(failure.into()),
            sample => display.show(sample.as_deref())?,
        };
        if !has_reader {
            break;
        }
    }
    Ok(())
}

struct Display {
    format: Option<Format>,
    redraws: bool,
    view: View,
    /// What to say in the place of no rows.
    nothing: String,
    last_notice: Option<String>,
}

impl Display {
    /// Returns whether the output still has a reader.
    fn show(&mut self, sample: Result<&[Row], &RequestError>) -> anyhow::Result<bool> {
        let time = Timestamp::now();
        let rows = sample.unwrap_or_default();
        let notice = sample.err().map(ToString::to_string).or_else(|| rows.is_empty().then(|| self.nothing.clone()));
        if self.redraws {
            let footer = notice.unwrap_or_else(|| view::totals(rows));
            return write(&self.view.screen(rows, &Tone::Faint.paint(footer)));
        }
        if self.last_notice != notice {
            notice.iter().for_each(note);
            self.last_notice = notice;
        }
        let document = json!({"time": format!("{time:.3}"), "caches": rows});
        match self.format {
            _ if sample.is_err() => Ok(true),
            Some(Format::Json) => write(&format!("{document}\n")),
            Some(Format::Yaml) => write(&format!("---\n{}", Format::Yaml.text(&document)?)),
            None => write(&self.view.lines(time, rows)),
        }
    }
}

/// Returns `false` once the reader, such as `head`, has gone.
fn write(text: &str) -> anyhow::Result<bool> {
    let mut output = std::io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("writing the output"),
    }
}
