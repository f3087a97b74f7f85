//! What a loader pod is to do. The operator writes it to a ConfigMap as JSON.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// A whole load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Plan {
    /// How the targets get into the cache.
    pub method: Method,
    /// The bytes that the cache holds: a node's if `on_each_node`, else all workers'.
    pub capacity: u64,
    /// Whether each pod fills its own node's cache. Pod `i` then loads the targets with more than `i` replicas.
    pub on_each_node: bool,
    /// What to load, in order.
    pub targets: Vec<Target>,
    /// Files and folders that hold Secrets' values, which are redacted from the output of commands.
    pub secrets: Vec<String>,
}

/// How targets get into the cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Method {
    /// By being read through the volume.
    Read {
        /// How many files are read at once.
        readers: usize,
    },
    /// By the native engine behind the volume, which fetches them itself.
    #[serde(rename_all = "camelCase")]
    Engine {
        /// Whether to list the sources afresh first.
        refresh: bool,
        /// A limit on this pod's downloads.
        bytes_per_second: Option<u64>,
        /// The most requests to the store at once; else the engine chooses.
        requests: Option<usize>,
    },
    /// By each target's [`Steps`].
    Commands {
        /// Prints what the whole cache holds, in the group `cached`. For engines that cannot report that for a path.
        usage: Option<Command>,
        /// What a command prints for a path that does not exist.
        missing: String,
    },
}

impl Default for Method {
    fn default() -> Self {
        Self::Read { readers: 8 }
    }
}

/// A file or folder to load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// Its absolute, clean path in the Dataset.
    pub path: String,
    /// How many copies to make; at least 1.
    pub replicas: u32,
    /// The engine's commands for it.
    #[serde(default)]
    pub steps: Steps,
}

impl Target {
    /// A target with no commands.
    pub fn new(path: impl Into<String>, replicas: u32) -> Self {
        Self { path: path.into(), replicas, steps: Steps::default() }
    }

    pub(crate) fn holds(&self, other: &Self) -> bool {
        Path::new(&other.path).starts_with(&self.path)
    }
}

/// An engine's commands for one target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Steps {
    /// These run first.
    pub prepare: Vec<Command>,
    /// Prints the target's statistics. If `cached` is among them, it runs during the load and after it too.
    pub count: Option<Command>,
    /// These load it.
    pub load: Vec<Command>,
}

/// A program to run, with no shell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Command {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// A regular expression for the lines with statistics, which are added up.
    ///
    /// Its groups are `bytes`, `cached` and `files`. With `bytes` and no `files`, each line is one file.
    #[serde(rename = "figures")]
    pub statistics: Option<String>,
    /// A regular expression for a line that means failure, whatever the exit code.
    pub failure: Option<String>,
}

impl Command {
    /// A command whose output is not read.
    pub fn new(words: &[&str]) -> Self {
        Self { words: words.iter().map(|word| (*word).into()).collect(), ..Self::default() }
    }

    /// Sets [`Self::statistics`].
    #[must_use]
    pub fn with_statistics(self, pattern: impl Into<String>) -> Self {
        Self { statistics: Some(pattern.into()), ..self }
    }
}

impl Plan {
    /// Keeps the targets of pod `index`, without those that another covers.
    pub(crate) fn select_targets(&mut self, index: u32) {
        if self.on_each_node {
            self.targets.retain(|target| target.replicas > index);
            self.targets.iter_mut().for_each(|target| target.replicas = 1);
        }
        let covers = |outer: &Target, inner: &Target| outer.holds(inner) && outer.replicas >= inner.replicas;
        for target in std::mem::take(&mut self.targets) {
            if !self.targets.iter().any(|kept| covers(kept, &target)) {
                self.targets.retain(|kept| !covers(&target, kept));
                self.targets.push(target);
            }
        }
    }
}
