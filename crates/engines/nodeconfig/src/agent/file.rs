//! `plan` and `apply`: NodeConfigs from a file, with no cluster.

use std::io::Write;

use forebay_controller::parse_text;
use kube::ResourceExt;
use serde_json::Value;

use super::{FileOptions, lines, set_up};
use crate::api::NodeConfig;
use crate::desired::DesiredState;
use crate::host::{Host, Linux, Root};
use crate::plan::{self, Action, Problems};

pub(super) fn plan(options: &FileOptions) -> Result<(), String> {
    each(options, |host, desired| {
        let plan = plan::plan(desired, host.observe(desired)?, &Problems::new());
        let changes = plan.actions.iter().filter(|(_, action)| !matches!(action, Action::Save(_)));
        let mut report: Vec<String> = changes.map(|(_, action)| format!("would {action}")).collect();
        if report.is_empty() && plan.problems.is_empty() {
            report.push("nothing to do".into());
        }
        Ok((report, plan.problems))
    })
}

pub(super) fn apply(options: &FileOptions) -> Result<(), String> {
    each(options, |host, desired| {
        let problems = set_up(host, desired).problems;
        Ok((problems.is_empty().then(|| "is set up".into()).into_iter().collect(), problems))
    })
}

fn each(
    options: &FileOptions,
    work: impl Fn(&mut Linux, &DesiredState) -> Result<(Vec<String>, Problems), String>,
) -> Result<(), String> {
    let file = &options.filename;
    let text =
        if file.as_os_str() == "-" { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(file) };
    let configs = text.map_err(|error| error.to_string()).and_then(|text| parse(&text));
    let configs = configs.map_err(|cause| format!("{}: {cause}", file.display()))?;
    let root = options.host_root.canonicalize().map_err(|error| format!("--host-root: {error}"))?;
    let mut count = 0;
    for (name, desired) in configs {
        let (report, problems) = work(&mut Linux { root: Root(root.clone()), node_config: name.clone() }, &desired)?;
        count += problems.len();
        let report = report.into_iter().chain(lines(&problems).map(|line| format!("problem: {line}")));
        let report: String = report.map(|line| format!("  {line}\n")).collect();
        write!(std::io::stdout(), "NodeConfig {name}\n{report}").map_err(|error| error.to_string())?;
    }
    if count == 0 { Ok(()) } else { Err(format!("entries that cannot be set up: {count}")) }
}

fn parse(text: &str) -> Result<Vec<(String, DesiredState)>, String> {
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    let objects = documents
        .iter()
        .flat_map(|document| document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice));
    let checked = |object: &Value| {
        let config: NodeConfig =
            parse_text(&object.to_string()).map_err(|(field, problem)| format!("{field}: {problem}"))?;
        let name = config.name_any();
        // It becomes the name of the record's file.
        if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-.".contains(letter)) {
            return Err(format!("metadata.name: {name:?} is no name; use letters, digits, '-' and '.'"));
        }
        DesiredState::new(&name, &config.spec).map(|desired| (name, desired)).map_err(|error| error.to_string())
    };
    let configs =
        objects.filter(|object| object["kind"] == "NodeConfig").map(checked).collect::<Result<Vec<_>, _>>()?;
    if configs.is_empty() { Err("it holds no NodeConfig".into()) } else { Ok(configs) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: &str = "apiVersion: scylla.scylladb.com/v1alpha1\nkind: NodeConfig\nmetadata: {name: a}\nspec:\n  \
        localDiskSetup:\n    loopDevices: [{name: a, imagePath: /a.img, size: 2097152}]\n";

    #[test]
    fn files_work_as_people_save_them() {
        let text = format!("\u{feff}---\n# nothing\n---\nkind: Secret\n---\n{ONE}---\n").replace('\n', "\r\n");
        let configs = parse(&text).unwrap();
        assert_eq!((configs.len(), &*configs[0].0, configs[0].1.loops[0].size), (1, "a", 2 << 20));
        assert_eq!(parse("").unwrap_err(), "it holds no NodeConfig");
        assert!(parse(&ONE.replace("{name: a}", "{name: ../a}")).unwrap_err().starts_with("metadata.name: "));
    }

    #[test]
    fn the_examples_are_valid() {
        let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../deploy/examples")).unwrap();
        let ours = examples.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with("nodeconfig"));
        let counts: Vec<usize> =
            ours.map(|entry| parse(&std::fs::read_to_string(entry.path()).unwrap()).unwrap().len()).collect();
        assert_eq!(counts, [1; 4]);
    }
}
