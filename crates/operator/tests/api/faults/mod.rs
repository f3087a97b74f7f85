//! Each engine's life, with a proxy that brings faults between the real operator and a real API server.
//!
//! The controllers of StatefulSets and DaemonSets are real; the kubelets and the engines are stand-ins.

mod lane;
mod life;
mod operations;
mod subjects;
mod trials;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use forebay_testkit::faults::{Fault, Names, Verb};
use forebay_testkit::{ControlPlane, Shared, or_skip};

use self::lane::{Cluster, Lane};
use self::life::Life;
use self::subjects::Subject;

static CLUSTER: Shared<(ControlPlane, Cluster)> = Shared::new(Cluster::start);

/// The number of faults that each kind of trial brought about.
type Counts = Vec<(&'static str, usize)>;

fn with_life(subject: Subject, trials: fn(&Life, &mut Rng) -> Result<Counts>) -> Result<()> {
    let Some((plane, cluster)) = CLUSTER.get()? else { return Ok(()) };
    let engine = subject.engine;
    let seed = std::env::var("FOREBAY_SEED").map_or(Ok(1), |text| text.parse())?;
    let life = Life::record(Lane::new(plane, cluster, subject)?)?;
    let counts = trials(&life, &mut Rng::with_seed(seed)).with_context(|| format!("with seed {seed}"))?;
    println!("{engine}: {counts:?}");
    ensure!(counts.iter().all(|(_, count)| *count > 0), "a trial brought no fault about");
    Ok(())
}

/// The engines share a reconciler, so the sample spreads the kinds of fault over them.
fn quick(life: &Life, random: &mut Rng) -> Result<Counts> {
    let faults = match life.lane.subject.engine {
        "thin" => ("stale lists", trials::stale_lists(life, random, 3)?),
        "native" => ("failed calls and watches", trials::storm(life, random)?),
        _ => ("kills", trials::at_write(life, random.usize(..life.most_writes() / 3), &Fault::KillAfter)?),
    };
    Ok(vec![faults, ("edits", trials::random_edits(life, random, 6)?)])
}

fn whole(life: &Life, random: &mut Rng) -> Result<Counts> {
    let lists = trials::stale_lists(life, random, 24)?;
    let mut failures = 0;
    let mut edits = 0;
    let mut kills = 0;
    for _ in 0..4 {
        failures += trials::storm(life, random)?;
        edits += trials::random_edits(life, random, 15)?;
    }
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        // Until a life has no step with that many writes.
        for number in 0.. {
            match trials::at_write(life, number, &kill)? {
                0 => break,
                more => kills += more,
            }
        }
    }
    Ok(vec![("kills", kills), ("failed calls and watches", failures), ("stale lists", lists), ("edits", edits)])
}

macro_rules! for_engines {
    (sample: $($sampled:ident),*; all: $($engine:ident),*) => {
        mod quick {
            $(#[test]
            fn $sampled() -> anyhow::Result<()> {
                super::with_life(super::subjects::$sampled(), super::quick)
            })*
        }

        mod whole {
            $(#[test]
            #[ignore = "run by `cargo xtask faults`"]
            fn $engine() -> anyhow::Result<()> {
                super::with_life(super::subjects::$engine(), super::whole)
            })*
        }
    };
}

for_engines!(
    sample: native, thin, alluxio;
    all: native, thin, alluxio, cacheruntime, jindocache, juicefs, vineyard, nodeconfig
);

/// A request of each kind in every second of it would be about 1,000 for each operator.
const MOST_REQUESTS_IN_OUTAGE: usize = 400;

#[test]
#[ignore = "run by `cargo xtask faults`"]
fn whole_minute_without_the_api_server() -> Result<()> {
    let Some((mut plane, cluster)) = or_skip(Cluster::start())? else { return Ok(()) };
    let subjects = [
        subjects::thin,
        subjects::alluxio,
        subjects::cacheruntime,
        subjects::jindocache,
        subjects::juicefs,
        subjects::vineyard,
        subjects::nodeconfig,
    ];
    let lanes = subjects.iter().map(|subject| Lane::new(&plane, &cluster, subject())).collect::<Result<Vec<_>>>()?;
    let mut expected = Vec::new();
    let mut empty = Vec::new();
    for lane in &lanes {
        lane.remove_account();
        empty.push(lane.settled_state(&mut Names::default())?);
        lane.create(&lane.subject.specs)?;
        expected.push(lane.settled_state(&mut Names::default())?);
        lane.delete()?;
    }
    // The outage catches each in the middle of its work.
    lanes.iter().try_for_each(|lane| lane.create(&lane.subject.specs))?;
    let calls = plane.without_api_server(|| {
        lanes.iter().for_each(|lane| drop(lane.rig.take_calls()));
        std::thread::sleep(Duration::from_secs(60));
        lanes
            .iter()
            .map(|lane| lane.rig.take_calls().iter().filter(|call| call.verb != Verb::Engine).count())
            .collect::<Vec<_>>()
    })?;
    println!("requests of each operator in a minute without the API server: {calls:?}");
    ensure!(calls.iter().all(|count| (1..=MOST_REQUESTS_IN_OUTAGE).contains(count)));
    for ((lane, expected), empty) in lanes.iter().zip(expected).zip(empty) {
        lane.reach(&expected, &mut Names::default())?;
        lane.delete().map(|()| lane.remove_account())?;
        lane.reach(&empty, &mut Names::default())?;
    }
    Ok(())
}
