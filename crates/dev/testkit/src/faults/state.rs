//! A cluster's objects, without what differs between two runs that are both right.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::{Captures, Regex};
use serde_json::{Value, json};

/// Kubernetes' own bookkeeping, and what counts the way that was taken.
const DROPPED: [&str; 13] = [
    "/apiVersion",
    "/kind",
    "/metadata/generation",
    "/metadata/resourceVersion",
    "/metadata/annotations/deprecated.daemonset.template.generation",
    "/metadata/annotations/pv.kubernetes.io~1bind-completed",
    "/metadata/annotations/pv.kubernetes.io~1bound-by-controller",
    "/spec/claimRef/resourceVersion",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/template/metadata/annotations/forebay.io~1spec-generation",
    "/status/observedGeneration",
    "/status/setupDuration",
];

static VARYING: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?<uid>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})|(?<hash>\b[0-9a-f]{16}\b)|(?<port>\b4[0-5][0-9]{3}\b)",
        r"|(?<time>\d{4}-\d\d-\d\dT[0-9:.]+Z)|(?<pod>-(fuse|client|setup)-[b-df-hj-np-tv-z2-9]{5}\b)",
    ))
});

/// The UIDs seen so far in a run. An object that was made again has a new one, and so gets another number.
#[derive(Clone, Default)]
pub struct Names(Vec<String>);

/// Each field of each object, by its path.
#[derive(Clone, Debug, PartialEq)]
pub struct State(BTreeMap<String, String>);

impl State {
    /// The range for the operator's node ports, which are recognised by their numbers.
    pub const PORTS: &str = "40000-45999";

    /// UIDs, hashes and ports are numbered as they come, so that it still shows which are equal.
    pub fn of(objects: impl IntoIterator<Item = (String, Value)>, names: &mut Names) -> Result<Self> {
        let varying = VARYING.as_ref().map_err(Clone::clone)?;
        let mut others = Vec::new();
        let mut fields = Vec::new();
        for (name, mut object) in objects {
            tidy(&mut object);
            flatten(&name, &object, &mut fields);
        }
        let mut rename =
            |found: &Captures| match ["uid", "hash", "port"].iter().find(|group| found.name(group).is_some()) {
                Some(&"uid") => format!("<uid {}>", number(&mut names.0, &found[0])),
                Some(class) => format!("<{class} {}>", number(&mut others, &found[0])),
                None => "<any>".into(),
            };
        Ok(Self(
            fields.into_iter().map(|(path, value)| (path, varying.replace_all(&value, &mut rename).into())).collect(),
        ))
    }

    /// Drops the fields that have this text in their path.
    #[must_use]
    pub fn without(mut self, text: &str) -> Self {
        self.0.retain(|path, _| !path.contains(text));
        self
    }

    /// Fails with the first fields that differ.
    pub fn require_same(&self, expected: &Self) -> Result<()> {
        let extra = self.0.keys().filter(|path| !expected.0.contains_key(*path));
        let paths = extra.chain(expected.0.keys()).filter(|path| self.0.get(*path) != expected.0.get(*path));
        let show = |path: &String| format!("{path} is {:.300?}, not {:.300?}", self.0.get(path), expected.0.get(path));
        match paths.map(show).collect::<Vec<_>>() {
            same if same.is_empty() => Ok(()),
            all => bail!("{} fields differ:\n  {}", all.len(), all[..all.len().min(12)].join("\n  ")),
        }
    }
}

fn number(seen: &mut Vec<String>, text: &str) -> usize {
    seen.iter().position(|other| other == text).unwrap_or_else(|| {
        seen.push(text.into());
        seen.len() - 1
    })
}

fn tidy(object: &mut Value) {
    let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
    if let Some(status) = object["status"].as_object_mut().filter(|status| status.contains_key("observedGeneration")) {
        status.insert("isCurrent".into(), is_current.into());
    }
    for (parent, key) in DROPPED.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
        object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(&key.replace("~1", "/")));
    }
    if let Some(conditions) = object["status"]["conditions"].as_array() {
        let printed = |condition: &Value| {
            (
                condition["type"].to_string(),
                json!(format!("{} {} {}", condition["status"], condition["reason"], condition["message"])),
            )
        };
        object["status"]["conditions"] = conditions.iter().map(printed).collect();
    }
}

fn flatten(path: &str, value: &Value, fields: &mut Vec<(String, String)>) {
    match value {
        Value::Object(all) => all.iter().for_each(|(key, child)| flatten(&format!("{path}.{key}"), child, fields)),
        Value::Array(all) => {
            all.iter().enumerate().for_each(|(at, child)| flatten(&format!("{path}[{at}]"), child, fields))
        }
        Value::Null => {}
        leaf => fields.push((path.into(), leaf.as_str().map_or_else(|| leaf.to_string(), String::from))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(uids: [u8; 2], names: &mut Names) -> State {
        let [own, owner] = uids.map(|uid| format!("{uid:08}-0000-0000-0000-000000000000"));
        State::of([("a".into(), json!({"metadata": {"uid": own, "z": owner}}))], names).unwrap()
    }

    #[test]
    fn uids_may_differ_but_not_in_what_they_tie_together() {
        let expected = state([1, 1], &mut Names::default());
        assert!(state([2, 2], &mut Names::default()).require_same(&expected).is_ok());
        assert!(state([2, 3], &mut Names::default()).require_same(&expected).is_err());
    }

    #[test]
    fn an_object_that_was_recreated_differs_from_one_that_stayed() {
        let mut names = Names::default();
        let first = state([1, 1], &mut names);
        assert_eq!(state([1, 1], &mut names), first);
        assert_ne!(state([2, 2], &mut names), first);
    }
}
