//! The flags that choose what to measure.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use forebay_bench_reader::{Pattern, Workload};

use super::way::Way;

/// What to measure.
#[derive(Clone, clap::Args)]
pub struct Plan {
    /// Measure only these
    #[arg(long, value_delimiter = ',', value_name = "CELLS,..")]
    only: Vec<Cells>,
    /// How often each way reads each warm cell
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    pub rounds: u8,
    /// Divide the data by this, to try the benchmark out
    #[arg(long, default_value = "1", value_parser = PossibleValuesParser::new(["1", "2", "4", "8", "16"]).try_map(|text| text.parse::<u64>()))]
    pub shrink: u64,
    /// For an engine that opens only a few files a second.
    #[arg(skip)]
    has_few_files: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Cells {
    Large,
    Mmap,
    Ranges,
    Small,
    Walk,
    Cold,
    Write,
}

impl Plan {
    pub fn with_few_files(&self, has_few_files: bool) -> Self {
        Self { has_few_files, ..self.clone() }
    }

    pub fn warm(&self) -> Vec<Workload> {
        self.choose(&[
            (Cells::Large, Pattern::Large),
            (Cells::Mmap, Pattern::Mapped),
            (Cells::Ranges, Pattern::Ranges),
            (Cells::Small, Pattern::Small),
            (Cells::Walk, Pattern::Walk),
        ])
    }

    pub fn cold(&self) -> Vec<Workload> {
        let patterns = [Pattern::Stream, Pattern::Aligned, Pattern::Unaligned, Pattern::Ordered];
        self.choose(&patterns.map(|pattern| (Cells::Cold, pattern)))
    }

    /// Only the native engine has write cells.
    pub fn has_writes(&self, ways: &[Way]) -> Result<bool> {
        let is_named = self.only.contains(&Cells::Write);
        let is_possible = ways.contains(&Way::Native);
        ensure!(is_possible || !is_named, "--only write needs the way `native`");
        Ok(is_possible && (is_named || self.only.is_empty()))
    }

    /// Workloads that read all files of the warm ones whole, and each file once.
    pub fn warm_files(&self) -> Vec<Workload> {
        let is_read = |whole: &Pattern| self.warm().iter().any(|warm| warm.pattern.folder() == whole.folder());
        let patterns = [Pattern::Large, Pattern::Small].into_iter().filter(is_read);
        patterns.map(|pattern| self.workload(pattern)).collect()
    }

    /// Workloads that have each file of the plan once.
    pub fn files(&self) -> Vec<Workload> {
        [self.warm_files(), self.cold()].concat()
    }

    /// The top folders of its files. The native engine serves each from a Dataset of its own.
    pub fn groups(&self) -> impl Iterator<Item = &'static str> {
        self.files().iter().map(|workload| workload.pattern.group()).collect::<BTreeSet<_>>().into_iter()
    }

    fn choose(&self, all: &[(Cells, Pattern)]) -> Vec<Workload> {
        let chosen = all.iter().filter(|(cells, _)| self.only.is_empty() || self.only.contains(cells));
        chosen.map(|&(_, pattern)| self.workload(pattern)).collect()
    }

    fn workload(&self, pattern: Pattern) -> Workload {
        let fewer = match pattern {
            Pattern::Small | Pattern::Walk if self.has_few_files => 50,
            Pattern::Ordered if self.has_few_files => 4,
            _ => 1,
        };
        Workload { pattern, shrink: self.shrink * fewer }
    }
}
