//! Reads a worker's shared memory and its spill directory out of `tieredstore`.

use forebay_api::spec::{Medium, TieredStore};
use forebay_core::cache::{Tier, tiers};
use forebay_core::{Error, Result};

const DEFAULT_MEMORY: u64 = 4 << 30;
/// vineyardd's own, in thousandths.
pub(super) const DEFAULT_HIGH: u16 = 800;
pub(super) const DEFAULT_LOW: u16 = 300;

pub(crate) struct Tiers {
    pub memory: Tier,
    /// It has one directory, with a path unless it is an emptyDir.
    pub spill: Option<Tier>,
}

impl Tiers {
    pub fn resolve(object: &str, store: Option<&TieredStore>) -> Result<Self> {
        let mut memory = None;
        let mut spill = None;
        for (index, tier) in tiers(object, store)?.into_iter().enumerate() {
            let invalid = |field: &str, problem: &str| {
                Err(Error::invalid(object, format!("spec.tieredstore.levels[{index}].{field}"), problem))
            };
            let is_memory = tier.medium == Medium::Mem;
            if is_memory && tier.bytes() == 0 {
                return invalid("quota", "it is missing; write one such as 4Gi");
            }
            if !is_memory && tier.dirs.len() > 1 {
                return invalid("path", "vineyardd spills to one directory; keep one");
            }
            if !is_memory && tier.empty_dir.is_none() && tier.dirs.iter().any(|dir| dir.path.is_none()) {
                return invalid("path", "it is missing; write one such as /var/lib/forebay/cache, or use an emptyDir");
            }
            let place = if is_memory { &mut memory } else { &mut spill };
            if place.replace(tier).is_some() {
                return invalid("mediumtype", "Vineyard has one level in memory and one on disk; remove this one");
            }
        }
        Ok(Self { memory: memory.unwrap_or_else(|| Tier::in_memory(DEFAULT_MEMORY)), spill })
    }

    /// Both watermarks are shares of the memory. They come from its level if that has any, and else from the disk's.
    pub fn spill_flags(&self) -> Vec<String> {
        let Some(spill) = &self.spill else { return Vec::new() };
        let level = if self.memory.high.or(self.memory.low).is_some() { &self.memory } else { spill };
        let high = level.high.unwrap_or(DEFAULT_HIGH.max(level.low.unwrap_or(0)));
        let low = level.low.unwrap_or(DEFAULT_LOW.min(high));
        let flag =
            |(name, thousandths): (&str, u16)| format!("--spill_{name}_rate={}", f64::from(thousandths) / 1000.0);
        [("lower", low), ("upper", high)].map(flag).into()
    }
}
