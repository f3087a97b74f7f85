//! `forebay run` as a process. These tests stop and start it, so they have their own control plane.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use forebay_testkit::world::{self, Lab, bucket, forebay, object, with};
use forebay_testkit::{ControlPlane, Process, eventually, or_skip};
use serde_json::json;

fn start(plane: &ControlPlane, name: &str) -> Result<Process> {
    plane.spawn(name, forebay().args(["run", "--engines=thin", "--metrics-addr=127.0.0.1:0"]))
}

fn metrics(operator: &Process) -> Result<String> {
    let log = operator.log()?;
    let address =
        log.split("http://").nth(1).and_then(|rest| rest.split('/').next()).context("no address in the log")?;
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}

#[test]
fn it_names_missing_crds_stops_cleanly_and_restarts_without_a_write() -> Result<()> {
    let Some(plane) = or_skip(world::plane())? else { return Ok(()) };
    plane.kubectl().run(&["apply", "-f", &format!("{}/crds/datasets.data.fluid.io.yaml", world::DEPLOY)])?;
    let early = start(&plane, "early")?;
    assert_eq!(early.wait()?.code(), Some(1));
    let missing =
        "lacks these CRDs: dataloads.data.fluid.io, thinruntimes.data.fluid.io, thinruntimeprofiles.data.fluid.io.";
    assert!(early.log()?.contains(missing), "{}", early.log()?);

    world::install_crds(&plane)?;
    let lab = Lab::new(&plane, "lab")?;
    lab.pair(
        "pics",
        bucket(),
        with(lab.profile(json!({}))?, json!({"fuse": {"resources": {"limits": {"cpu": "0.5"}}}})),
    )?;
    let first = start(&plane, "first")?;
    lab.ready("dataset/pics")?;
    lab.until("pvc/pics", |pvc| pvc["status"]["phase"] == "Bound")?;
    lab.settle(0)?;
    assert!(lab.writes()?.len() <= 10, "{:#?}", lab.writes()?);
    lab.pair("wrong", bucket(), json!({"profileName": "lost"}))?;
    lab.unready("dataset/wrong", "does not exist")?;
    assert!(first.terminate()?.success(), "{}", first.log()?);

    let writes = lab.writes()?.len();
    let second = start(&plane, "second")?;
    eventually("a pass over each runtime", || {
        let metrics = metrics(&second)?;
        let lines = ["result=\"ok\"} 2", "result=\"stalled\"} 1"]
            .map(|result| format!("forebay_reconciles_total{{kind=\"ThinRuntime\",{result}"));
        ensure!(lines.iter().all(|line| metrics.contains(line)), "{metrics}");
        Ok(())
    })?;
    lab.settle(1)?;
    assert_eq!(lab.writes()?.len(), writes);
    second.terminate()?;
    another_mount_root_is_for_new_runtimes_only(&lab)?;
    a_restored_pvc_gets_its_volume_back(&lab)?;
    node_ports_run_out_and_outlast_a_restart(&plane)
}

fn another_mount_root_is_for_new_runtimes_only(lab: &Lab) -> Result<()> {
    let args = ["run", "--engines=thin", "--metrics-addr=0", "--mount-root=/var/other"];
    let operator = lab.plane.spawn("other-root", forebay().args(args))?;
    lab.pair("later", bucket(), lab.profile(json!({}))?)?;
    lab.patch("thinruntime/pics", json!({"spec": {"fuse": {"env": [{"name": "EDITED"}]}}}))?;
    lab.until("daemonset/pics-fuse", |set| set["spec"].to_string().contains("EDITED"))?;
    for (name, root) in [("pics", "/var/lib/forebay/mounts"), ("later", "/var/other")] {
        lab.ready(&format!("dataset/{name}"))?;
        for object in [format!("pv/lab-{name}"), format!("daemonset/{name}-fuse")] {
            let spec = lab.get(&[&object])?["spec"].to_string();
            assert!(spec.contains(&format!("{root}/thin/lab/{name}/thin-fuse")), "{spec}");
        }
    }
    operator.terminate().map(drop)
}

fn a_restored_pvc_gets_its_volume_back(lab: &Lab) -> Result<()> {
    let mut pvc = lab.get(&["pvc/pics"])?;
    lab.delete("pvc/pics")?;
    lab.until("pv/lab-pics", |pv| pv["status"]["phase"] == "Released")?;
    pvc["metadata"]["annotations"].as_object_mut().unwrap().retain(|key, _| !key.starts_with("pv.kubernetes.io"));
    pvc["metadata"]["resourceVersion"].take();
    lab.create(pvc)?;
    let operator = start(lab.plane, "third")?;
    lab.until("pvc/pics", |pvc| pvc["status"]["phase"] == "Bound")?;
    operator.terminate().map(drop)
}

fn node_ports_run_out_and_outlast_a_restart(plane: &ControlPlane) -> Result<()> {
    let lab = Lab::new(plane, "ports")?;
    let args = ["run", "--engines=jindocache", "--metrics-addr=0", "--runtime-node-port-range=30000-30003"];
    let add = |name: &str| {
        lab.apply(object("Dataset", name, bucket()))?;
        lab.apply(object("JindoRuntime", name, json!({"networkmode": "HostNetwork"})))
    };
    let ports = |name: &str| -> Result<BTreeSet<u16>> {
        let set = lab.until(&format!("statefulset/{name}-jindofs-master"), |_| true)?;
        let ports = set["metadata"]["annotations"]["forebay.io/host-ports"].as_str().context("no ports")?;
        Ok(serde_json::from_str::<BTreeMap<String, u16>>(ports)?.into_values().collect())
    };
    add("a")?;
    add("b")?;
    let first = plane.spawn("ports", forebay().args(args))?;
    let a = ports("a")?;
    let b = ports("b")?;
    assert_eq!(&a | &b, (30000..=30003).collect());
    first.terminate()?;

    let _second = plane.spawn("ports", forebay().args(args))?;
    add("c")?;
    lab.unready("dataset/c", "too few of 30000-30003 are free")?;
    lab.delete("dataset/a")?;
    assert_eq!((ports("c")?, ports("b")?), (a, b));
    Ok(())
}

#[test]
fn bad_flags_and_a_missing_kubeconfig_are_explained() -> Result<()> {
    for (args, expected) in [
        (["--engines", "thin,alluxia"], "possible values: "),
        (["--metrics-addr", "9090"], "write HOST:PORT"),
        (["--mount-root", "mnt"], "is not absolute"),
        (["--kubeconfig", "/no/such/file"], "no usable kubeconfig"),
    ] {
        let output = forebay().arg("run").args(args).output()?;
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && printed.contains(expected), "{printed}");
    }
    Ok(())
}
