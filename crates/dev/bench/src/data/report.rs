//! The tables of rates, CPU time and targets.

use forebay_bench_reader::Pattern;

use super::cell::{Cell, State};
use super::link::LATENCY;
use super::way::Way;
use crate::table::{Table, grouped, verdict};

const PEERS: [Way; 3] = [Way::Rclone, Way::Juicefs, Way::S3fs];

pub fn print(warm: &[Cell], cold: &[Cell], bytes_per_second: usize) {
    let link = format!("Cold, at {} MiB/s and {} ms", bytes_per_second >> 20, LATENCY.as_millis());
    print_table("Warm", warm, add_rates);
    print_table("Warm targets", warm, add_warm_targets);
    print_table(&link, cold, add_rates);
    print_table("Cold targets", cold, |table, cell| add_cold_targets(table, cell, bytes_per_second));
    print_table("CPU time of a pass", warm.iter().chain(cold), add_cpu);
}

fn print_table<'a>(title: &str, cells: impl IntoIterator<Item = &'a Cell>, add: impl Fn(&mut Table, &Cell)) {
    let mut table = Table::new(title);
    for cell in cells {
        table.start_row(cell.title());
        add(&mut table, cell);
    }
    table.print();
}

fn add_rates(table: &mut Table, cell: &Cell) {
    if cell.state == State::Cold {
        table.set("Bucket", cell.bucket_seconds.map(|seconds| cell.rate(seconds)));
    }
    // Headers and listings are a few percent of a warm read.
    let is_notable = |share: &f64| if cell.state == State::Cold { is_scattered(cell) } else { *share > 0.1 };
    for &way in cell.samples.keys() {
        let rate = cell.seconds(way).map_or("**failed**".into(), |seconds| cell.rate(seconds));
        let fetched = cell.amplification(way).filter(is_notable).map(|share| format!(", fetches {share:.2} ×"));
        table.set(way.title(), Some(rate + &fetched.unwrap_or_default()));
    }
}

fn add_cpu(table: &mut Table, cell: &Cell) {
    for &way in cell.samples.keys() {
        let millis = cell.measured(way).map(|samples| 1e3 * samples.cpu_seconds / samples.passes as f64);
        table.set(way.title(), millis.map(|millis| format!("{} ms", grouped(millis))));
    }
}

fn add_warm_targets(table: &mut Table, cell: &Cell) {
    let least_share = match (cell.workload.pattern, cell.state) {
        (Pattern::Large | Pattern::Mapped, State::Emptied) => 0.75,
        (Pattern::Small, State::Emptied) => 0.4,
        (Pattern::Small, _) => 0.7,
        (Pattern::Walk, _) => 0.5,
        _ => 0.85,
    };
    let share = cell.ratio(Way::Native, Way::Disk);
    table.set("Native to the disk", share.map(|share| percent_of_at_least(share, least_share)));
    add_peers(table, cell);
    table.set("Passthrough off to the disk", cell.ratio(Way::NativeOff, Way::Disk).map(percent));
    let is_small = cell.workload.pattern == Pattern::Small;
    let lead = cell.ratio(Way::NativeOff, Way::Rclone);
    table.set(
        "Passthrough off to rclone",
        lead.map(|lead| if is_small { times_of_at_least(lead, 5.0) } else { ahead(lead) }),
    );
    add_by_hand(table, cell);
}

fn add_cold_targets(table: &mut Table, cell: &Cell, bytes_per_second: usize) {
    for way in [Way::Native, Way::NativeOff] {
        let value = match cell.workload.pattern {
            Pattern::Stream => cell.seconds(way).map(|seconds| {
                let share = cell.workload.bytes() as f64 / seconds / bytes_per_second as f64;
                verdict(&format!("{} of the link", percent(share)), "90%", share >= 0.9)
            }),
            Pattern::Ordered => cell
                .ratio_to_bucket(way)
                .map(|gain| verdict(&format!("{gain:.1} × one request at a time"), "5 ×", gain >= 5.0)),
            _ => cell.amplification(way).map(|share| verdict(&format!("Fetches {share:.2} ×"), "1.5 ×", share <= 1.5)),
        };
        table.set(way.title(), value);
    }
    add_peers(table, cell);
    table.set("Passthrough off to rclone", cell.ratio(Way::NativeOff, Way::Rclone).map(ahead));
    add_by_hand(table, cell);
}

fn add_peers(table: &mut Table, cell: &Cell) {
    for peer in PEERS {
        table.set(&format!("Native to {}", peer.title()), cell.ratio(Way::Native, peer).map(ahead));
    }
}

/// For a run of one engine, through its PVC and mounted by hand.
fn add_by_hand(table: &mut Table, cell: &Cell) {
    let Some(&pvc) = cell.samples.keys().find(|way| way.engine().is_some()) else { return };
    table.set("PVC to by hand", cell.ratio(pvc, Way::ByHand).map(|share| percent_of_at_least(share, 0.95)));
    for other in [Way::AlluxioOwn, Way::AlluxioFluid] {
        for way in [pvc, Way::AlluxioImmutable] {
            table.set(&format!("{} to {}", way.title(), other.title()), cell.ratio(way, other).map(ahead));
        }
    }
    if cell.state == State::Emptied {
        table.set("PVC to bucket", cell.ratio_to_bucket(pvc).map(|gain| times_of_at_least(gain, 5.0)));
    }
}

fn is_scattered(cell: &Cell) -> bool {
    matches!(cell.workload.pattern, Pattern::Aligned | Pattern::Unaligned)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn percent_of_at_least(share: f64, least: f64) -> String {
    verdict(&percent(share), &percent(least), share >= least)
}

fn times_of_at_least(ratio: f64, least: f64) -> String {
    verdict(&format!("{ratio:.1} ×"), &format!("{least} ×"), ratio >= least)
}

fn ahead(ratio: f64) -> String {
    format!("{ratio:.2} ×: {}", if ratio > 1.0 { "ahead" } else { "**behind**" })
}
