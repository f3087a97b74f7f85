//! The log, on standard error: text for people, or one JSON object a line.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use forebay_fs_api::options::LogLevel;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Registry, fmt, reload};

/// The target of what the program tells its user. No filter hides it.
const MESSAGES: &str = "messages";

static LOG: OnceLock<Log> = OnceLock::new();

struct Log {
    format: Format,
    default_level: &'static str,
    filter: reload::Handle<EnvFilter, Registry>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[group(id = "logs")]
pub struct Options {
    /// How to write logs and errors to standard error
    #[arg(long, global = true, env = "FOREBAY_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(display_order = 900)]
    log_format: Format,
}

impl Options {
    pub fn start(self, default_level: &'static str) {
        let (layer, filter) = reload::Layer::new(filter(default_level));
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(has_colour).boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(lines).init();
        LOG.get_or_init(|| Log { format: self.log_format, default_level, filter });
    }
}

/// `RUST_LOG` wins over `level`. Only Forebay's own crates log: at `debug`, the stores' clients would print keys.
fn filter(level: &str) -> EnvFilter {
    let wanted = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default();
    let is_level = !wanted.is_empty() && wanted.parse::<tracing::Level>().is_ok();
    EnvFilter::new(format!("off,forebay={},{MESSAGES}=info", if is_level { &wanted } else { level }))
}

/// `None` is the program's default.
pub fn set_level(level: Option<LogLevel>) {
    let Some(log) = LOG.get() else { return };
    let level = match level {
        None => log.default_level,
        Some(LogLevel::Debug) => "debug",
        Some(LogLevel::Info) => "info",
        Some(LogLevel::Warn) => "warn",
        Some(LogLevel::Error) => "error",
    };
    // It fails only once the log is gone.
    let _ = log.filter.reload(filter(level));
}

/// Tells the user what is being done.
pub fn note(line: impl Display) {
    if is_json() { tracing::info!(target: MESSAGES, "{line}") } else { write_plain("", line) }
}

pub fn warning(line: impl Display) {
    if is_json() { tracing::warn!(target: MESSAGES, "{line}") } else { write_plain("warning: ", line) }
}

pub fn error(line: impl Display) {
    if is_json() { tracing::error!(target: MESSAGES, "{line}") } else { write_plain("error: ", line) }
}

fn is_json() -> bool {
    LOG.get().is_some_and(|log| log.format == Format::Json)
}

/// A store's words and keys must not steer the terminal.
fn write_plain(label: &str, line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{label}{}", line.to_string().replace(char::is_control, " "));
}
