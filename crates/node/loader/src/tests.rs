use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

const ODD: &str = "/day=2024-01-01 00:00/a b&c'd$e";

/// The progress, and the failure's reason and message.
async fn outcome(plan: Plan, index: u32, data: &Path) -> (String, String) {
    let meter = Arc::default();
    let failure =
        load(plan, index, data, &meter).await.err().map(|failure| format!("{}: {}", failure.reason, failure.message));
    (meter.progress().map(|progress| progress.to_string()).unwrap_or_default(), failure.unwrap_or_default())
}

fn volume() -> TempDir {
    let data = tempfile::tempdir().unwrap();
    for (path, size) in [("/a/1", 100), ("/a/b/2", 300), ("/a/empty", 0), ("/ab", 50), (ODD, 7)] {
        let file = data.path().join(&path[1..]);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, vec![0; size]).unwrap();
    }
    fs::create_dir(data.path().join("hollow")).unwrap();
    std::os::unix::fs::symlink("/", data.path().join("a/loop")).unwrap();
    data
}

#[tokio::test]
async fn each_pod_reads_its_share_once_and_only_what_fits() {
    let data = volume();
    for (targets, index, capacity, progress, failure) in [
        (&[("/a/b", 1), ("/", 1), ("/a", 1)][..], 0, 457, "457.00B of 457.00B (5 of 5 files)", ""),
        (&[("/a", 1), ("/ab", 2), (ODD, 3)], 1, 999, "57.00B of 57.00B (2 of 2 files)", ""),
        (&[("/hollow", 1)], 0, 999, "0.00B of 0.00B (0 of 0 files)", "PathNotFound: spec.target: the targets hold no"),
        (&[("/", 1)], 0, 200, "157.00B of 457.00B (4 of 5 files)", "CacheFull: the targets take 457.00B, and the"),
        (
            &[("/ab/c", 1), ("/a", 1)],
            0,
            999,
            "400.00B of 400.00B (3 of 3 files)",
            "PathNotFound: spec.target: \"/ab/c\"",
        ),
    ] {
        let targets = targets.iter().map(|(path, replicas)| Target::new(*path, *replicas)).collect();
        let found =
            outcome(Plan { targets, capacity, on_each_node: true, ..Plan::default() }, index, data.path()).await;
        assert_eq!((&*found.0, found.1.is_empty()), (progress, failure.is_empty()), "{found:?}");
        assert!(found.1.starts_with(failure), "{found:?}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_volume_that_takes_no_loads_is_read() {
    let method = Method::Engine { refresh: false, bytes_per_second: None, requests: None };
    let plan =
        Plan { method, capacity: 999, on_each_node: true, targets: vec![Target::new("/a", 1)], ..Plan::default() };
    assert_eq!(outcome(plan, 0, volume().path()).await, ("400.00B of 400.00B (3 of 3 files)".into(), String::new()));
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_is_named() {
    let data = volume();
    let targets = vec![Target::new(format!("/{}", "x".repeat(300)), 1), Target::new("/ab", 1)];
    let (progress, failure) = outcome(Plan { targets, capacity: 99, ..Plan::default() }, 0, data.path()).await;
    assert_eq!(progress, "50.00B of 50.00B (1 of 1 files)");
    assert!(failure.starts_with("LoadFailed: cannot read \"/xxx"), "{failure}");
}

/// An engine whose count prints `before`, and `after` once `load` has run.
async fn with_engine(
    statistics: &str,
    [before, after, load]: [&str; 3],
    replicas: u32,
    capacity: u64,
) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let [state, key] = ["state", "key"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&state, before).unwrap();
    fs::write(&key, "CANARY-91c4\n").unwrap();
    let mut target = Target::new(ODD, replicas);
    target.steps.count = Some(Command::new(&["cat", &state]).with_statistics(statistics));
    let mut command = Command::new(&["sh", "-c", &format!("printf \"$2\" >\"$1\"; {load}"), "sh", &state, after, ODD]);
    command.failure = Some("^lost".into());
    target.steps.load = vec![command];
    let usage = (!statistics.contains("cached"))
        .then(|| Command::new(&["echo", "used 0.25KB"]).with_statistics("used (?<cached>.+)"));
    let method = Method::Commands { usage, missing: "is absent".into() };
    outcome(Plan { method, capacity, targets: vec![target], secrets: vec![key], ..Plan::default() }, 0, folder.path())
        .await
}

#[tokio::test]
async fn an_engines_success_counts_only_if_its_statistics_agree() {
    const LIST: &str = r"^(?<bytes>\d+) (?<cached>\d+)$";
    const SUM: &str = r"^(?<files>\d+) (?<bytes>\d+)$";
    let (cold, half, warm) = ("size cached\n100 0\n300 0", "100 100\r\n300 150", "100 100\n300 300");
    let (some, all) = ("250.00B of 400.00B (1 of 2 files)", "400.00B of 400.00B (2 of 2 files)");
    for (statistics, script, replicas, capacity, progress, failure) in [
        (LIST, [cold, warm, "true"], 1, 400, all, ""),
        (
            LIST,
            [cold, half, "true"],
            1,
            250,
            some,
            "CacheFull: the targets take 400.00B, and the cache holds at most 250",
        ),
        (LIST, [cold, warm, "true"], 2, 700, all, "CacheFull: the targets take 800.00B"),
        (LIST, [cold, half, "true"], 1, 999, some, "Incomplete"),
        (LIST, [cold, half, "echo lost one"], 1, 999, some, "failed: lost one"),
        (
            LIST,
            [cold, half, "echo \"$3\" CANARY-91c4 >&2; exit 4"],
            1,
            999,
            some,
            &format!("status: 4): {ODD} [hidden]"),
        ),
        (LIST, [cold, half, "echo it is absent; exit 1"], 1, 999, some, "PathNotFound"),
        (LIST, ["size cached", "", "true"], 1, 999, "0.00B of 0.00B (0 of 0 files)", ""),
        (LIST, ["100KB 0%", "", "true"], 1, 999, "", "printed no statistics that can be read: 100KB 0%"),
        (SUM, ["2 400", "", "true"], 1, 400, all, ""),
        (SUM, ["2 400", "", "true"], 1, 300, "256.00B of 400.00B", "CacheFull"),
        (SUM, ["", "", "true"], 1, 300, "", "printed no statistics"),
    ] {
        let found = with_engine(statistics, script, replicas, capacity).await;
        assert_eq!((&*found.0, found.1.is_empty()), (progress, failure.is_empty()), "{script:?} {found:?}");
        assert!(found.1.contains(failure), "{script:?} {found:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_failure_fits_a_termination_message_and_is_found_in_a_log(text in "[\"\\\\\n€a\u{1}]{0,3000}", noise in ".*") {
        let report = Report { progress: None, failure: Some(Failure::transient("Any", text)) };
        prop_assert!(report.line().len() < 4096);
        prop_assert_eq!(Report::last_in(&format!("{noise}\n{}\nsaid {noise}\n", report.line())), Some(report));
    }
}
