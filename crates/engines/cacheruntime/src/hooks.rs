//! Runs a class's `mountUFS` and `reportSummary`, and reads what they print.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use forebay_api::names::reason::ENGINE_ERROR;
use forebay_api::quantity;
use forebay_core::admin::{CacheSummary, EngineMount, Hooks, MountHook, PodClient, SummaryHook, unparsable};
use forebay_core::cache::Binding;
use forebay_core::{Error, Result};
use serde_json::{Value, json};

use crate::api::ExecutionEntry;
use crate::build::config;
use crate::names::{self, Role};
use crate::validate::model::{Model, Part};

const MIN_TIMEOUT_SECONDS: i32 = 20;
/// The kubelet syncs a pod's volumes about once a minute, unless the pod changes.
const CONFIG_CHECKS: u32 = 150;
const CONFIG_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) fn of(model: &Model, binding: &Binding) -> Hooks {
    let mut hooks = Hooks::default();
    if let Some((master, entry)) = model.mount_entry() {
        let command = Command::new(master, entry);
        let mounts = config::mounts(binding);
        hooks.mount = Some(Arc::new(MountUfs { command, mounts, has_secrets: master.mounts_secrets }));
    }
    if let Some((server, entry)) = model.summary_entry() {
        let command = Command::new(server, entry);
        hooks.summary = Some(Arc::new(ReportSummary { command, asks_master: server.role == Role::Master }));
    }
    hooks
}

struct Command {
    container: String,
    words: Vec<String>,
    timeout: Duration,
}

impl Command {
    fn new(part: &Part, entry: &ExecutionEntry) -> Self {
        let seconds = entry.timeout.unwrap_or_default().max(MIN_TIMEOUT_SECONDS).unsigned_abs();
        Self { container: part.container(), words: entry.command.clone(), timeout: Duration::from_secs(seconds.into()) }
    }

    async fn run(&self, pod: &PodClient) -> Result<String> {
        let words: Vec<&str> = self.words.iter().map(String::as_str).collect();
        pod.clone().with_deadline(self.timeout).run(&self.container, &words).await
    }
}

struct MountUfs {
    command: Command,
    /// Those of `runtime.json`.
    mounts: Value,
    has_secrets: bool,
}

impl MountUfs {
    /// The command reads the mounts from a file, which the kubelet updates some time after the ConfigMap.
    async fn await_config(&self, master: &PodClient) -> Result<()> {
        let path = names::config_path();
        for _ in 0..CONFIG_CHECKS {
            let text = master.run(&self.command.container, &["cat", &path]).await?;
            if serde_json::from_str::<Value>(&text).is_ok_and(|config| config["mounts"] == self.mounts) {
                return Ok(());
            }
            tokio::time::sleep(CONFIG_CHECK_INTERVAL).await;
        }
        Err(Error::transient(
            ENGINE_ERROR,
            format!("the kubelet has not given pod {} the present {path}", master.pod()),
        ))
    }
}

#[async_trait]
impl MountHook for MountUfs {
    fn settings(&self) -> String {
        json!([self.command.words, self.mounts]).to_string()
    }

    async fn mount_all(&self, master: &PodClient, mounts: &[EngineMount]) -> Result<()> {
        self.await_config(master).await?;
        for mount in mounts.iter().filter(|_| self.has_secrets) {
            master.await_secrets(&self.command.container, mount).await?;
        }
        check_mounted(&self.command.run(master).await?, mounts)
    }
}

fn check_mounted(output: &str, mounts: &[EngineMount]) -> Result<()> {
    let printed = serde_json::from_str::<Value>(output).ok().filter(Value::is_object);
    let mounted = printed.and_then(|mut printed| serde_json::from_value(printed["mounted"].take()).ok());
    // Go prints an empty list as null.
    let mounted: Option<BTreeSet<String>> =
        mounted.ok_or_else(|| unparsable("mountUFS", r#"JSON like {"mounted": ["/path"]}"#, output))?;
    let mounted = mounted.unwrap_or_default();
    let desired: BTreeSet<String> = mounts.iter().map(|mount| mount.path.clone()).collect();
    let problem = match (desired.difference(&mounted).next(), mounted.difference(&desired).next()) {
        (Some(missing), _) => format!("mountUFS has not mounted {missing}; it printed {}", output.trim()),
        (None, Some(extra)) => format!("mountUFS has left {extra} mounted, which is not in the Dataset"),
        (None, None) => return Ok(()),
    };
    Err(Error::transient(ENGINE_ERROR, problem))
}

struct ReportSummary {
    command: Command,
    asks_master: bool,
}

#[async_trait]
impl SummaryHook for ReportSummary {
    fn asks_master(&self) -> bool {
        self.asks_master
    }

    async fn summary(&self, pod: &PodClient) -> Result<CacheSummary> {
        parse_summary(&self.command.run(pod).await?)
    }
}

/// Only numbers get through, so that no text of the engine's reaches a status unredacted.
fn parse_summary(output: &str) -> Result<CacheSummary> {
    let printed = serde_json::from_str::<Value>(output).ok().filter(Value::is_object);
    let printed = printed.ok_or_else(|| unparsable("reportSummary", "JSON object", output))?;
    let text = |key: &str| match &printed[key] {
        Value::Null => None,
        Value::String(text) => Some(text.replace(' ', "")).filter(|text| !["", "N/A"].contains(&text.as_str())),
        other => Some(other.to_string()),
    };
    let invalid = |key: &str, form: &str| unparsable("reportSummary", &format!("{form} in {key}"), output);
    let size = |key: &str| text(key).map(|text| parse_size(&text).ok_or_else(|| invalid(key, "size"))).transpose();
    let percentage =
        |key: &str| text(key).map(|text| parse_percentage(&text).ok_or_else(|| invalid(key, "percentage"))).transpose();
    let mut summary = CacheSummary::default();
    summary.capacity = size("cacheCapacity")?;
    summary.cached = size("cached")?;
    summary.cached_percentage = percentage("cachedPercentage")?;
    summary.hit_percentage = percentage("cacheHitRatio")?;
    Ok(summary)
}

/// Such as `1024`, `1Gi`, `1.50GiB` or `1.5GB`.
fn parse_size(text: &str) -> Option<u64> {
    quantity::engine_bytes(text).or_else(|_| quantity::bytes(text.strip_suffix('B').unwrap_or(text))).ok()
}

/// Copies can make a cache hold more than all of its sources.
fn parse_percentage(text: &str) -> Option<f64> {
    let value: f64 = text.strip_suffix('%').unwrap_or(text).parse().ok()?;
    (value.is_finite() && value >= 0.0).then(|| value.min(100.0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_mounted_paths_must_be_the_datasets() {
        let mounts = [EngineMount::new("/a", "s3://a")];
        assert_eq!(check_mounted("{\"mounted\": [\"/a\"]}\n", &mounts), Ok(()));
        assert_eq!(check_mounted(r#"{"mounted": null}"#, &[]), Ok(()));
        for (output, problem) in [
            ("{}", "has not mounted /a"),
            (r#"{"mounted": ["/a", "/b"]}"#, "has left /b mounted"),
            (r#"{"mounted": "/a"}"#, "has no JSON like"),
            ("", "has no JSON like"),
        ] {
            let error = check_mounted(output, &mounts).unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }

    #[test]
    fn a_summary_has_numbers_in_any_usual_form_and_no_other_text() {
        for size in ["1536Mi", "1.50GiB", "1.5 GB", "1610612736", "1610612736B"] {
            assert_eq!(parse_summary(&json!({"cached": size}).to_string()).unwrap().cached, Some(3 << 29), "{size}");
        }
        let summary = parse_summary(r#"{"cachedPercentage": "12.5%", "cacheHitRatio": 250, "cached": ""}"#).unwrap();
        assert_eq!(
            (summary.cached_percentage, summary.hit_percentage, summary.cached),
            (Some(12.5), Some(100.0), None)
        );
        for output in ["[]", r#"{"cached": "much"}"#, r#"{"cacheHitRatio": "NaN"}"#, r#"{"cachedPercentage": "-1"}"#] {
            assert!(parse_summary(output).is_err(), "{output}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_printed_size_reads_back_and_a_percentage_stays_in_range(bytes in 0..1_u64 << 60, text in "[-0-9.e%infa]{0,6}") {
            prop_assert_eq!(parse_size(&quantity::display_exact(bytes)), Some(bytes));
            prop_assert!(parse_percentage(&text).is_none_or(|value| (0.0..=100.0).contains(&value)));
        }
    }
}
