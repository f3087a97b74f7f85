//! What reads cost at the store.

use std::os::unix::fs::OpenOptionsExt;

use anyhow::Result;

use crate::protocol::{Change, Command};
use crate::rig::{KIB, MIB, Mapping, both_ways, check_range, with_rig};

#[test]
fn one_file_among_many_costs_one_lookup_and_one_read() -> Result<()> {
    with_rig(|rig| {
        rig.config.ttl_millis = 500;
        let keys = rig.put_many("", 10_000, 100 * KIB)?;
        rig.start()?;
        rig.check(&keys[5000])?;
        std::thread::sleep(std::time::Duration::from_millis(1500));
        let counts = rig.counts()?;
        assert_eq!((counts.lookups, counts.pages, counts.reads), (1, 0, 1));
        Ok(())
    })
}

#[test]
fn many_lookups_in_a_folder_turn_into_one_listing() -> Result<()> {
    with_rig(|rig| {
        let mut keys = rig.put_many("", 2000, 0)?;
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        rig.change(Change::DelayMillis(30))?;
        rig.start()?;
        keys.iter().try_for_each(|key| rig.check(key))?;
        let counts = rig.counts()?;
        assert!(counts.lookups < 500 && counts.pages == 3, "{counts:?}");
        Ok(())
    })
}

#[test]
fn a_refresh_that_stalls_blocks_no_read() -> Result<()> {
    with_rig(|rig| {
        (rig.config.ttl_millis, rig.config.timeout_millis) = (3000, 3_600_000);
        let keys = rig.put_many("", 100, KIB)?;
        rig.start()?;
        rig.list("")?;
        keys.iter().try_for_each(|key| rig.check(key))?;
        let before = rig.change(Change::DelayMillis(3_600_000))?;
        forebay_testkit::eventually_eq("the refresh", 1, || Ok(rig.counts()?.waiting))?;
        keys.iter().try_for_each(|key| rig.check_uncached(key))?;
        assert_eq!(rig.list("")?, keys);
        assert_eq!(rig.counts()?.lookups, before.lookups);
        Ok(())
    })
}

#[test]
fn scattered_reads_fetch_little_more_than_they_read() -> Result<()> {
    for size in [4 * KIB, 100 * KIB, MIB] {
        with_rig(|rig| {
            let object = rig.put("table", 1024 * MIB)?;
            rig.start()?;
            let file = rig.open("table")?;
            let mut random = fastrand::Rng::with_seed(size);
            for _ in 0..40 {
                let start = random.u64(1..(object.size - size) / 4096) * 4096 + size / MIB;
                check_range(&file, object, start..start + size)?;
            }
            let fetched = rig.counts()?.bytes;
            assert!(fetched <= 40 * size * 5 / 4, "{fetched} bytes for 40 reads of {size}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_large_file_comes_once_in_parallel_ranges_and_then_from_the_cache() -> Result<()> {
    both_ways(|rig| {
        let size = rig.put("large", 96 * MIB + 123)?.size;
        rig.change(Change::DelayMillis(200))?;
        rig.start()?;
        rig.check("large")?;
        let counts = rig.counts()?;
        assert!(counts.bytes == size && counts.most_waiting >= 6 && counts.reads <= 2 * 96, "{counts:?}");
        let cold = rig.report()?;
        assert_eq!((cold.miss_bytes, cold.hit_bytes, cold.cached_bytes), (size, 0, size));
        rig.restart()?;
        rig.check("large")?;
        assert_eq!((rig.counts()?.bytes, rig.report()?.hit_bytes), (0, size));
        let metrics: String = rig.call(Command::Metrics)?;
        assert!(metrics.contains(&format!("forebay_fs_hit_bytes_total {size}\n")), "{metrics}");
        assert!(metrics.contains("forebay_fs_store_duration_seconds_count{operation=\"lookup\"}"), "{metrics}");
        Ok(())
    })
}

#[test]
fn files_read_in_order_are_fetched_ahead_and_shuffled_ones_are_not() -> Result<()> {
    both_ways(|rig| {
        let ordered = rig.put_many("ordered/", 200, 16 * KIB)?;
        let mut shuffled = rig.put_many("shuffled/", 1000, 16 * KIB)?;
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        rig.start()?;
        rig.list("ordered").and(rig.list("shuffled"))?;
        shuffled[..100].iter().try_for_each(|key| rig.check(key))?;
        assert_eq!(rig.change(Change::DelayMillis(200))?.reads, 100);
        ordered.iter().try_for_each(|key| rig.check(key))?;
        let counts = rig.counts()?;
        assert!(counts.reads == 300 && counts.most_waiting >= 16, "{counts:?}");
        assert_eq!(rig.report()?.hit_bytes, 0);
        Ok(())
    })
}

#[test]
fn mappings_and_direct_reads_give_the_same_bytes() -> Result<()> {
    both_ways(|rig| {
        let mapped = rig.put("mapped", 9 * MIB + 1)?;
        let direct = rig.put("direct", 3 * MIB + 77)?;
        rig.start()?;
        assert!(Mapping::new(&rig.open("mapped")?)?.bytes() == mapped.bytes(0..mapped.size));
        let flags = rustix::fs::OFlags::DIRECT.bits() as i32;
        let file = std::fs::File::options().read(true).custom_flags(flags).open(rig.path("direct"))?;
        for range in [MIB - 5..MIB + 9, 1..direct.size, 0..direct.size, 4097..4100, direct.size - 1..direct.size] {
            check_range(&file, direct, range)?;
        }
        Ok(())
    })
}

#[test]
fn many_readers_of_uncached_files_share_the_least_memory() -> Result<()> {
    with_rig(|rig| {
        (rig.config.memory_bytes, rig.config.cache[0].quota) = (64 * MIB, 8 * MIB);
        let keys = rig.put_many("", 12, 24 * MIB)?;
        rig.change(Change::DelayMillis(10))?;
        rig.start()?;
        std::thread::scope(|scope| {
            let rig = &*rig;
            let readers: Vec<_> = keys.iter().map(|key| scope.spawn(move || rig.check(key))).collect();
            readers.into_iter().try_for_each(|reader| reader.join().unwrap())
        })?;
        let fetched = rig.counts()?.bytes;
        assert!(fetched <= 12 * 24 * MIB * 3 / 2, "{fetched}");
        Ok(())
    })
}
