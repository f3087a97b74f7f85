//! Time, requests, CPU and memory for a fleet of Datasets with ThinRuntimes.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use forebay_testkit::{Process, Request};

use super::fixture::{Fixture, names};
use crate::table::{head, median, row, target};
use crate::usage::{cpu_seconds, peak_mib};

const SINGLES: usize = 9;
/// The operator has no resync period, and polls no ThinRuntime.
const IDLE: Duration = Duration::from_secs(3);

/// Requests are for each Dataset, but for the last two.
#[derive(Default)]
struct Statistics {
    single: f64,
    bound: f64,
    deleted: f64,
    writes: f64,
    reads: f64,
    cpu: f64,
    memory: f64,
    idle_writes: f64,
    restart_writes: f64,
}

fn start(fixture: &Fixture, is_baseline: bool) -> Result<Process> {
    match is_baseline {
        true => fixture.start(Command::new(std::env::current_exe()?).arg("baseline")),
        false => fixture.operator(&["--metrics-addr=0"]),
    }
}

fn measure(fixture: &Fixture, count: usize, is_baseline: bool) -> Result<Statistics> {
    let operator = start(fixture, is_baseline)?;
    let fleet = names("fleet", count);
    let mut statistics = Statistics::default();
    let (single, singles) = fixture.bind_singly("single", SINGLES)?;
    fixture.delete(&singles)?;
    let writes = |requests: &[Request]| requests.iter().filter(|request| request.is_write()).count() as f64;

    let before = fixture.settle()?.len();
    let cpu = cpu_seconds(operator.id())?;
    statistics.single = single;
    statistics.bound = fixture.bind(&fleet)?;
    let requests = fixture.settle()?;
    let reads = requests[before..].iter().filter(|request| ["get", "list"].contains(&request.verb.as_str())).count();
    statistics.writes = writes(&requests[before..]) / count as f64;
    statistics.reads = reads as f64 / count as f64;
    statistics.cpu = cpu_seconds(operator.id())? - cpu;

    std::thread::sleep(IDLE);
    let idle = fixture.plane.requests()?;
    statistics.idle_writes = writes(&idle[requests.len()..]);
    statistics.memory = peak_mib(operator.id())?;
    drop(operator);
    let operator = start(fixture, is_baseline)?;
    statistics.restart_writes = writes(&fixture.plane.requests()?[idle.len()..]);
    statistics.deleted = fixture.delete(&fleet)?;
    statistics.memory = statistics.memory.max(peak_mib(operator.id())?);
    fixture.settle()?;
    eprintln!(
        "{} of {count}: bound in {:.2} s, deleted in {:.2} s",
        if is_baseline { "baseline" } else { "Forebay" },
        statistics.bound,
        statistics.deleted
    );
    Ok(statistics)
}

/// Memory is the most of all rounds, and the rest their median.
fn summary(rounds: &[Statistics]) -> Statistics {
    let of = |statistic: fn(&Statistics) -> f64| median(rounds.iter().map(statistic));
    let most = |statistic: fn(&Statistics) -> f64| rounds.iter().map(statistic).fold(0.0, f64::max);
    Statistics {
        single: of(|round| round.single),
        bound: of(|round| round.bound),
        deleted: of(|round| round.deleted),
        writes: of(|round| round.writes),
        reads: of(|round| round.reads),
        cpu: of(|round| round.cpu),
        memory: most(|round| round.memory),
        idle_writes: most(|round| round.idle_writes),
        restart_writes: most(|round| round.restart_writes),
    }
}

pub fn beside_the_baseline(count: usize, rounds: u8) -> Result<()> {
    let fixture = Fixture::new()?;
    let mut own = Vec::new();
    let mut baseline = Vec::new();
    for _ in 0..rounds {
        baseline.push(measure(&fixture, count, true)?);
        own.push(measure(&fixture, count, false)?);
    }
    let own = summary(&own);
    let baseline = summary(&baseline);
    head(&[&format!("{count} Datasets"), "Forebay", "Baseline", "Target"]);
    let time = |name: &str, statistic: fn(&Statistics) -> f64, limit: f64| {
        let [own, baseline] = [statistic(&own), statistic(&baseline)];
        let goal = target(&format!("{limit} × baseline"), own <= limit * baseline);
        row(&[&name, &format!("{own:.3} s ({:.2} ×)", own / baseline), &format!("{baseline:.3} s"), &goal]);
    };
    time("One Dataset to `Bound`", |run| run.single, 1.5);
    time("All to `Bound`", |run| run.bound, 1.5);
    time("All deleted", |run| run.deleted, 2.0);
    let both =
        |name: &str, show: fn(&Statistics) -> String, goal: String| row(&[&name, &show(&own), &show(&baseline), &goal]);
    let are_few = own.writes < 10.05 && own.reads < 1.05;
    both("Writes, reads a Dataset", |run| format!("{:.1}, {:.1}", run.writes, run.reads), target("10, 1", are_few));
    both("CPU to bind all", |run| format!("{:.2} s", run.cpu), target("10 ms each", own.cpu < 0.01 * count as f64));
    both("Peak memory", |run| format!("{:.1} MiB", run.memory), target("30 MiB", own.memory < 30.0));
    let is_still = own.idle_writes + own.restart_writes == 0.0;
    both(
        "Writes while idle; after a restart",
        |run| format!("{}; {}", run.idle_writes, run.restart_writes),
        target("0; 0", is_still),
    );
    Ok(())
}

pub fn scale() -> Result<()> {
    let fixture = Fixture::new()?;
    let small = summary(&(0..3).map(|_| measure(&fixture, 100, false)).collect::<Result<Vec<_>>>()?);
    let large = measure(&fixture, 1000, false)?;
    head(&["For each Dataset", "Of 100", "Of 1,000", "Target"]);
    let compare = |name: &str, [small, large]: [f64; 2]| {
        row(&[
            &name,
            &format!("{small:.1}"),
            &format!("{large:.1} ({:.2} ×)", large / small),
            &target("1.3 ×", large <= 1.3 * small),
        ]);
    };
    compare("Milliseconds to `Bound`", [small.bound * 10.0, large.bound]);
    compare("Milliseconds to delete", [small.deleted * 10.0, large.deleted]);
    compare("Requests", [small.writes + small.reads, large.writes + large.reads]);
    compare("Milliseconds of CPU", [small.cpu * 10.0, large.cpu]);
    let memory = [small.memory, large.memory].map(|mebibytes| format!("{mebibytes:.1} MiB"));
    row(&[&"Peak memory, in all", &memory[0], &memory[1], &target("100 MiB", large.memory < 100.0)]);
    Ok(())
}
