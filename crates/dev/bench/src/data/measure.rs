//! One run of the read and write measurements.

use anyhow::{Result, ensure};

use super::harness::Harness;
use super::plan::Plan;
use super::way::Way;
use super::{cold, report, warm};

/// Measures, and prints the tables.
pub fn run(mut harness: Harness, plan: &Plan) -> Result<()> {
    if harness.has(Way::Alluxio) {
        // A JVM is slow at first, which would count as the cost of a cold read.
        warm::fill_caches(&mut harness, plan)?;
    }
    let cold = cold::measure(&mut harness, plan)?;
    warm::fill_caches(&mut harness, plan)?;
    let warm = warm::measure(&mut harness, plan)?;
    report::print(&warm, &cold, harness.bytes_per_second);
    if let Some(site) = &harness.writable {
        site.measure(&mut harness.reader, plan.shrink)?;
    }
    ensure!(harness.failures.is_empty(), "some results are missing:\n{}", harness.failures.join("\n"));
    Ok(())
}
