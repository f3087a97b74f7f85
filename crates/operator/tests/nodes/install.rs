//! Forebay is removed and installed again under a running reader. This must not run beside other tests.

use std::process::Command;

use anyhow::Result;
use forebay_testkit::{Cluster, Pod, command, or_skip, programs};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");

#[test]
#[ignore = "slow"]
fn slow_a_reader_outlasts_uninstalls_and_upgrades() -> Result<()> {
    let Some((cluster, helm)) = or_skip(Cluster::attach().and_then(|cluster| Ok((cluster, programs::find("helm")?))))?
    else {
        return Ok(());
    };
    let run = |program: &std::path::Path, args: &str| {
        let mut command = Command::new(program);
        command::run(command.args(args.split(' ')).current_dir(DEPLOY).env("KUBECONFIG", cluster.kubeconfig()))
    };
    let forebay = env!("CARGO_BIN_EXE_forebay").as_ref();

    let (namespace, kubectl) = cluster.namespace("install")?;
    let bucket = cluster.s3().bucket(&namespace)?;
    let steps = [
        (forebay, "uninstall"),
        (&*helm, "install forebay ./chart --take-ownership --force-conflicts --wait"),
        (&helm, "upgrade forebay ./chart --reset-then-reuse-values --set=operator.replicas=2,logFormat=json --wait"),
        (&helm, "uninstall forebay --wait"),
        (forebay, "install"),
    ];
    // A file for each step, so that no read is served from a cache.
    (0..steps.len()).try_for_each(|step| bucket.put(&step.to_string(), format!("file {step}")))?;
    kubectl.apply(cluster.s3().secret("s3-keys"))?;
    let example = std::fs::read_to_string(format!("{DEPLOY}/examples/s3.yaml"))?;
    kubectl.apply(example.replace("s3://demo", &format!("s3://{namespace}")))?;
    Pod::new("reader", &["sleep", "inf"]).with_claim("demo", "/mnt").on_node("node1").start(&kubectl)?;

    for (step, (program, args)) in steps.into_iter().enumerate() {
        run(program, args)?;
        let read = kubectl.run(&["exec", "reader", "--", "cat", &format!("/mnt/data/{step}")])?;
        assert_eq!(read, format!("file {step}"), "after {args}");
    }
    let late = Pod::new("late", &["cat", "/mnt/data/0"]).with_claim("demo", "/mnt").on_node("node2");
    assert_eq!(late.run(&kubectl)?, "file 0");
    kubectl.run(&["delete", "pod", "reader", "--grace-period=1", "--timeout=300s"])?;
    kubectl.run(&["delete", "dataset", "demo", "--timeout=300s"])?;
    assert_eq!(bucket.get("0")?, b"file 0");
    Ok(())
}
