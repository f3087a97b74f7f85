//! Sets of byte ranges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A set of offsets, as sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The number of separate ranges.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The number of offsets.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(length).sum()
    }

    pub fn contains(&self, range: &Range<u64>) -> bool {
        range.is_empty()
            || self.overlapping(range).first().is_some_and(|held| held.start <= range.start && range.end <= held.end)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Range<u64>> {
        self.0.iter()
    }

    /// The parts of `range` that are in the set, in order.
    pub fn within<'a>(&'a self, range: &'a Range<u64>) -> impl Iterator<Item = Range<u64>> + 'a {
        self.overlapping(range).iter().map(|held| intersection(held, range))
    }

    /// The parts of `range` that are not in the set, in order.
    pub fn gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        gaps(range, self.overlapping(range).iter().cloned())
    }

    /// Adds a range, and returns how many of its offsets are new.
    pub fn insert(&mut self, range: Range<u64>) -> u64 {
        if range.is_empty() {
            return 0;
        }
        let first = self.0.partition_point(|held| held.end < range.start);
        let end = self.0.partition_point(|held| held.start <= range.end);
        let touched = &self.0[first..end];
        let before: u64 = touched.iter().map(length).sum();
        let merged = touched.iter().fold(range, |merged, held| merged.start.min(held.start)..merged.end.max(held.end));
        let added = length(&merged) - before;
        self.0.splice(first..end, [merged]);
        added
    }

    /// Removes a range, and returns how many of its offsets were in the set.
    pub fn remove(&mut self, range: &Range<u64>) -> u64 {
        let positions = self.positions(range);
        let touched = &self.0[positions.clone()];
        let (Some(first), Some(last)) = (touched.first(), touched.last()) else { return 0 };
        let removed = touched.iter().map(|held| length(&intersection(held, range))).sum();
        let kept = [first.start..range.start, range.end..last.end];
        self.0.splice(positions, kept.into_iter().filter(|part| !part.is_empty()));
        removed
    }

    fn overlapping(&self, range: &Range<u64>) -> &[Range<u64>] {
        &self.0[self.positions(range)]
    }

    fn positions(&self, range: &Range<u64>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        self.0.partition_point(|held| held.end <= range.start)..self.0.partition_point(|held| held.start < range.end)
    }
}

pub fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

pub fn intersection(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The parts of `range` outside `held`, whose ranges are in order and all overlap it.
pub fn gaps(range: &Range<u64>, held: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut gaps = Vec::new();
    let mut next = range.start;
    for held in held.chain(std::iter::once(range.end..range.end)) {
        if next < held.start {
            gaps.push(next..held.start);
        }
        next = held.end;
    }
    gaps
}

/// `range`, cut at each multiple of `step`.
pub fn split(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    let mut next = range.start;
    std::iter::from_fn(move || {
        let part = next..(next + 1).next_multiple_of(step).min(range.end);
        next = part.end;
        Some(part).filter(|part| !part.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_a_set_of_offsets() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut ranges = Ranges::default();
        let mut model = BTreeSet::new();
        for _ in 0..5000 {
            let start = random.u64(0..200);
            let range = start..start + random.u64(0..20);
            let missing: Vec<u64> = range.clone().filter(|offset| !model.contains(offset)).collect();
            assert_eq!(ranges.gaps(&range).into_iter().flatten().collect::<Vec<_>>(), missing);
            assert_eq!(ranges.contains(&range), missing.is_empty());
            if random.bool() {
                assert_eq!(ranges.insert(range.clone()), missing.len() as u64);
                model.extend(range);
            } else {
                assert_eq!(ranges.remove(&range), length(&range) - missing.len() as u64);
                model.retain(|offset| !range.contains(offset));
            }
            assert_eq!(ranges.bytes(), model.len() as u64);
            assert!(ranges.0.windows(2).all(|pair| pair[0].end < pair[1].start));
        }
    }

    #[test]
    fn splits_at_multiples() {
        assert_eq!(split(3..21, 8).collect::<Vec<_>>(), [3..8, 8..16, 16..21]);
        assert_eq!(split(8..8, 8).count(), 0);
    }
}
