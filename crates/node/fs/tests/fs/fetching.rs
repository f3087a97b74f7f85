//! What reads cost at the store.

use std::os::unix::fs::OpenOptionsExt;

use anyhow::Result;

use crate::harness::{KIB, MIB, Mapping, check_range, in_both_read_modes, with_harness};
use crate::protocol::{Change, Command};

#[test]
fn one_file_among_many_costs_one_lookup_and_one_read() -> Result<()> {
    with_harness(|harness| {
        harness.config.ttl_millis = 500;
        let keys = harness.put_many("", 10_000, 100 * KIB)?;
        harness.start()?;
        harness.check(&keys[5000])?;
        std::thread::sleep(std::time::Duration::from_millis(1500));
        let counts = harness.counts()?;
        assert_eq!((counts.lookups, counts.pages, counts.reads), (1, 0, 1));
        Ok(())
    })
}

#[test]
fn many_lookups_in_a_folder_turn_into_one_listing() -> Result<()> {
    with_harness(|harness| {
        let mut keys = harness.put_many("", 2000, 0)?;
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        harness.change(Change::DelayMillis(30))?;
        harness.start()?;
        keys.iter().try_for_each(|key| harness.check(key))?;
        let counts = harness.counts()?;
        assert!(counts.lookups < 500 && counts.pages == 3, "{counts:?}");
        Ok(())
    })
}

#[test]
fn a_refresh_that_stalls_blocks_no_read() -> Result<()> {
    with_harness(|harness| {
        harness.config.ttl_millis = 3000;
        harness.config.timeout_millis = 3_600_000;
        let keys = harness.put_many("", 100, KIB)?;
        harness.start()?;
        harness.list("")?;
        keys.iter().try_for_each(|key| harness.check(key))?;
        let before = harness.change(Change::DelayMillis(3_600_000))?;
        forebay_testkit::eventually_eq("the refresh", 1, || Ok(harness.counts()?.waiting))?;
        keys.iter().try_for_each(|key| harness.check_uncached(key))?;
        assert_eq!(harness.list("")?, keys);
        assert_eq!(harness.counts()?.lookups, before.lookups);
        Ok(())
    })
}

#[test]
fn scattered_reads_fetch_little_more_than_they_read() -> Result<()> {
    for size in [4 * KIB, 100 * KIB, MIB] {
        with_harness(|harness| {
            let object = harness.put("table", 1024 * MIB)?;
            harness.start()?;
            let file = harness.open("table")?;
            let mut random = fastrand::Rng::with_seed(size);
            for _ in 0..40 {
                let start = random.u64(1..(object.size - size) / 4096) * 4096 + size / MIB;
                check_range(&file, object, start..start + size)?;
            }
            let fetched = harness.counts()?.bytes;
            assert!(fetched <= 40 * size * 5 / 4, "{fetched} bytes for 40 reads of {size}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_large_file_comes_once_in_parallel_ranges_and_then_from_the_cache() -> Result<()> {
    in_both_read_modes(|harness| {
        let size = harness.put("large", 96 * MIB + 123)?.size;
        harness.change(Change::DelayMillis(200))?;
        harness.start()?;
        harness.check("large")?;
        let counts = harness.counts()?;
        assert!(counts.bytes == size && counts.most_waiting >= 6 && counts.reads <= 2 * 96, "{counts:?}");
        let cold = harness.report()?;
        // The kernel asks again for pages that it has read ahead and then reclaimed.
        let is_about = |bytes: u64, expected: u64| (expected..expected + size / 10).contains(&bytes);
        assert!(
            is_about(cold.miss_bytes, size) && is_about(cold.hit_bytes, 0) && cold.cached_bytes == size,
            "{cold:?}"
        );
        harness.restart()?;
        harness.check("large")?;
        let hit_bytes = harness.report()?.hit_bytes;
        assert!(harness.counts()?.bytes == 0 && is_about(hit_bytes, size), "{hit_bytes}");
        let metrics: String = harness.call(Command::Metrics)?;
        assert!(metrics.contains(&format!("forebay_fs_hit_bytes_total {hit_bytes}\n")), "{metrics}");
        assert!(metrics.contains("forebay_fs_store_duration_seconds_count{operation=\"lookup\"}"), "{metrics}");
        Ok(())
    })
}

#[test]
fn files_read_in_order_are_fetched_ahead_and_shuffled_ones_are_not() -> Result<()> {
    in_both_read_modes(|harness| {
        let ordered = harness.put_many("ordered/", 200, 16 * KIB)?;
        let mut shuffled = harness.put_many("shuffled/", 1000, 16 * KIB)?;
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        harness.start()?;
        harness.list("ordered").and(harness.list("shuffled"))?;
        shuffled[..100].iter().try_for_each(|key| harness.check(key))?;
        assert_eq!(harness.change(Change::DelayMillis(200))?.reads, 100);
        ordered.iter().try_for_each(|key| harness.check(key))?;
        let counts = harness.counts()?;
        assert!(counts.reads == 300 && counts.most_waiting >= 16, "{counts:?}");
        assert_eq!(harness.report()?.hit_bytes, 0);
        Ok(())
    })
}

#[test]
fn mappings_and_direct_reads_give_the_same_bytes() -> Result<()> {
    in_both_read_modes(|harness| {
        let mapped = harness.put("mapped", 9 * MIB + 1)?;
        let direct = harness.put("direct", 3 * MIB + 77)?;
        harness.start()?;
        assert!(Mapping::new(&harness.open("mapped")?)?.bytes() == mapped.bytes(0..mapped.size));
        let flags = rustix::fs::OFlags::DIRECT.bits() as i32;
        let file = std::fs::File::options().read(true).custom_flags(flags).open(harness.path("direct"))?;
        for range in [MIB - 5..MIB + 9, 1..direct.size, 0..direct.size, 4097..4100, direct.size - 1..direct.size] {
            check_range(&file, direct, range)?;
        }
        Ok(())
    })
}

#[test]
fn many_readers_of_uncached_files_share_the_least_memory() -> Result<()> {
    with_harness(|harness| {
        harness.config.memory_bytes = 64 * MIB;
        harness.config.cache[0].quota = 8 * MIB;
        let keys = harness.put_many("", 12, 24 * MIB)?;
        harness.change(Change::DelayMillis(10))?;
        harness.start()?;
        std::thread::scope(|scope| {
            let harness = &*harness;
            let readers: Vec<_> = keys.iter().map(|key| scope.spawn(move || harness.check(key))).collect();
            readers.into_iter().try_for_each(|reader| reader.join().unwrap())
        })?;
        let fetched = harness.counts()?.bytes;
        assert!(fetched <= 12 * 24 * MIB * 3 / 2, "{fetched}");
        Ok(())
    })
}
