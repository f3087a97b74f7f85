use forebay_api::Condition;
use forebay_api::status::RuntimeStatus;
use mockall::Sequence;
use serde_json::{Value, from_value, json};

use super::*;
use crate::Error;
use crate::fixtures::TestRuntime;

fn stateful_set(replicas: Option<i32>, status: Value) -> MockWorkloads {
    let set = json!({"spec": {"replicas": replicas, "selector": {}, "template": {}}, "status": status});
    let mut workloads = MockWorkloads::new();
    workloads
        .expect_stateful_set()
        .withf(|namespace, name| (namespace, name) == ("lab", "pics-master"))
        .returning(move |_, _| Ok(Some(from_value(set.clone()).unwrap())));
    workloads
}

fn masters(desired: Option<i32>, ready: i32) -> MockWorkloads {
    stateful_set(desired, json!({"replicas": 4, "readyReplicas": ready}))
}

fn runtime(status: RuntimeStatus) -> TestRuntime {
    TestRuntime { status: Some(status), ..TestRuntime::default() }
}

async fn checked(before: RuntimeStatus, workloads: &MockWorkloads) -> (bool, RuntimeStatus) {
    let draft = Draft::new(runtime(before));
    let ready = check_master_ready(&draft, workloads, "lab", "pics-master").await.unwrap();
    (ready, draft.into_runtime().status.unwrap())
}

fn words(status: &RuntimeStatus) -> Vec<[&str; 4]> {
    status.conditions.iter().map(|it| [&*it.type_, &*it.status, &*it.reason, &*it.message]).collect()
}

#[tokio::test]
async fn the_masters_phase_follows_the_table() {
    for (desired, ready, phase, holds, message) in [
        (None, 0, "Ready", "True", "The master is ready."),
        (Some(0), 2, "Ready", "True", "The master is ready."),
        (Some(3), 0, "NotReady", "False", "The master is not ready."),
        (Some(3), 1, "PartialReady", "True", "The master is partially ready."),
        (Some(3), 3, "Ready", "True", "The master is ready."),
        (Some(3), 4, "Ready", "True", "The master is ready."),
    ] {
        let (usable, status) = checked(RuntimeStatus::default(), &masters(desired, ready)).await;
        assert_eq!((usable, &*status.master_phase), (holds == "True", phase));
        assert_eq!(status.desired_master_number_scheduled, desired.unwrap_or(0));
        assert_eq!((status.current_master_number_scheduled, status.master_number_ready), (4, ready));
        let initialized = ["MasterInitialized", "True", "Master is initialized", "The master is initialized."];
        assert_eq!(words(&status), [initialized, ["MasterReady", holds, "Master is ready", message]]);
    }
}

#[tokio::test]
async fn master_initialized_never_changes() {
    let mut before = RuntimeStatus::default();
    before.conditions.push(Condition::new("MasterInitialized", true, "Older", "Older words."));
    let (_, after) = checked(before.clone(), &masters(Some(1), 0)).await;
    assert_eq!(after.conditions[0], before.conditions[0]);
}

#[tokio::test]
async fn a_missing_workload_is_an_error_and_nothing_is_written() {
    let mut workloads = MockWorkloads::new();
    workloads.expect_stateful_set().returning(|_, _| Ok(None));
    workloads.expect_daemon_set().returning(|_, _| Ok(None));
    let untouched = MockRuntimeStore::<TestRuntime>::new();
    let error = check_master_ready(&untouched, &workloads, "lab", "pics-master").await.unwrap_err();
    assert_eq!(error.to_string(), "StatefulSet lab/pics-master does not exist");
    assert!(check_workers_ready(&untouched, &workloads, "lab", "pics-worker").await.is_err());
    assert!(check_fuse_ready(&untouched, &workloads, "lab", "pics-fuse").await.is_err());
}

#[tokio::test]
async fn an_unchanged_status_is_not_written() {
    let workloads = masters(Some(3), 2);
    let (_, settled) = checked(RuntimeStatus::default(), &workloads).await;
    let mut store = MockRuntimeStore::new();
    store.expect_get().once().return_once(|| Ok(runtime(settled)));
    store.expect_write_status().never();
    assert_eq!(check_master_ready(&store, &workloads, "lab", "pics-master").await, Ok(true));
}

#[tokio::test]
async fn a_conflict_is_retried_on_a_fresh_read() {
    let mut theirs = RuntimeStatus::default();
    theirs.selector = "written in between".into();
    let (mut store, mut order) = (MockRuntimeStore::new(), Sequence::new());
    store.expect_get().once().in_sequence(&mut order).returning(|| Ok(TestRuntime::default()));
    store.expect_write_status().once().in_sequence(&mut order).returning(|_| Err(Error::Conflict));
    store.expect_get().once().in_sequence(&mut order).return_once(|| Ok(runtime(theirs)));
    store
        .expect_write_status()
        .withf(|it: &TestRuntime| {
            it.status.as_ref().is_some_and(|it| it.selector == "written in between" && it.master_number_ready == 1)
        })
        .once()
        .in_sequence(&mut order)
        .returning(|_| Ok(()));
    assert_eq!(check_master_ready(&store, &masters(Some(1), 1), "lab", "pics-master").await, Ok(true));
}

#[tokio::test]
async fn endless_conflicts_and_other_errors_are_returned() {
    for (error, writes) in [(Error::Conflict, 5), (Error::transient("ApiError", "down"), 1)] {
        let mut store = MockRuntimeStore::new();
        store.expect_get().returning(|| Ok(TestRuntime::default()));
        store.expect_write_status().times(writes).return_const(Err(error.clone()));
        assert_eq!(check_master_ready(&store, &masters(Some(1), 1), "lab", "pics-master").await, Err(error));
    }
}

#[tokio::test]
async fn workers_report_availability_and_scaling() {
    let draft = Draft::new(TestRuntime::default());
    for desired in [2, 3] {
        let workloads = stateful_set(Some(desired), json!({"replicas": 3, "readyReplicas": 2, "availableReplicas": 1}));
        assert_eq!(check_workers_ready(&draft, &workloads, "lab", "pics-master").await, Ok(true));
    }
    let status = draft.into_runtime().status.unwrap();
    assert_eq!((status.worker_number_available, status.worker_number_unavailable), (Some(1), Some(2)));
    assert_eq!(
        words(&status),
        [
            ["WorkersInitialized", "True", "Workers are initialized", "The workers are initialized."],
            ["WorkersReady", "True", "Workers are ready", "The workers are partially ready."],
            ["WorkersScaledOut", "True", "Workers scaled out", "Workers scaled out from 2 replicas to 3 replicas."],
        ]
    );
}

#[tokio::test]
async fn master_and_fuse_counts_do_not_overwrite_each_other() {
    let mut workloads = masters(Some(1), 1);
    let fuses = json!({"status": {"desiredNumberScheduled": 3, "currentNumberScheduled": 3, "numberReady": 3}});
    workloads.expect_daemon_set().returning(move |_, _| Ok(Some(from_value(fuses.clone()).unwrap())));
    let mut statuses = vec![RuntimeStatus::default()];
    for round in 0..3 {
        let draft = Draft::new(runtime(statuses[round].clone()));
        check_master_ready(&draft, &workloads, "lab", "pics-master").await.unwrap();
        check_fuse_ready(&draft, &workloads, "lab", "pics-fuse").await.unwrap();
        statuses.push(draft.into_runtime().status.unwrap());
    }
    assert_eq!((statuses[1].master_number_ready, statuses[1].fuse_number_ready), (1, 3));
    assert_eq!(statuses[1].fuse_reason, "Fuses are ready");
    assert_eq!(statuses[3], statuses[1]);
}
