//! An engine as the value of a flag.

use std::fmt;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use forebay_core::catalog::Entry;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EngineName {
    name: &'static str,
    about: &'static str,
}

impl EngineName {
    pub fn of(entry: &Entry) -> Self {
        Self { name: entry.name, about: entry.about }
    }
}

impl fmt::Debug for EngineName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl clap::ValueEnum for EngineName {
    fn value_variants<'a>() -> &'a [Self] {
        static NAMES: LazyLock<Vec<EngineName>> = LazyLock::new(|| super::ALL.iter().map(EngineName::of).collect());
        &NAMES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}
