//! The pod webhook, called by a real API server under the chart's configuration and rights.

mod sidecars;

use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use forebay_testkit::world::sharing::{reader, reference};
use forebay_testkit::world::webhook::{
    CONFIGURATION, NAMESPACE, PREFERRED, REQUIRED, admitted, grant_rights, is, opted_in_pod, preference, route,
};
use forebay_testkit::world::{Lab, bucket, forebay, install_crds, object, plane, rclone, with};
use forebay_testkit::{ControlPlane, Process, block_on, eventually, eventually_eq, or_skip};
use serde_json::{Value, json};

fn replica(plane: &ControlPlane, name: &str, port: u16, more: &[&str]) -> Result<Process> {
    let mut command = forebay();
    command.args(["run", "--metrics-addr=0", "--engines=thin,juicefs", "--sharing=opt-in"]).args(more);
    command.args([format!("--webhook-addr=127.0.0.1:{port}"), format!("--webhook-namespace={NAMESPACE}")]);
    plane.spawn(name, command.args(["--enable-leader-election", &format!("--leader-election-namespace={NAMESPACE}")]))
}

#[test]
fn two_replicas_place_pods_and_rotate_with_no_gap() -> Result<()> {
    let Some(plane) = or_skip(plane())? else { return Ok(()) };
    let _checks = forebay_testkit::world::pass_checks(&plane)?;
    install_crds(&plane)?;
    let system = grant_rights(&plane)?;
    system.run(&["create", "rolebinding", "lease", "--role=forebay-election", "--user=operator"])?;
    let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
    route(&plane, ports)?;
    let lab = Lab::new(&plane, "lab")?;
    let far = Lab::new(&plane, "far")?;

    // It is down.
    eventually_eq("the configuration to apply", true, || Ok(admitted(&lab, opted_in_pod("pics", json!({}))).is_err()))?;
    let refusal = admitted(&lab, opted_in_pod("pics", json!({}))).unwrap_err().to_string();
    assert!(refusal.contains("has not answered") && !refusal.contains("https://"), "{refusal}");
    admitted(&lab, reader("pics"))?;
    admitted(&lab, opted_in_pod("pics", json!({"fluid.io/enable-injection": "false"})))?;

    let start = |round: &str, more: &[&str]| -> Result<[Process; 2]> {
        Ok([
            replica(&plane, &format!("a{round}"), ports[0], more)?,
            replica(&plane, &format!("b{round}"), ports[1], more)?,
        ])
    };
    // With both labels and no PVC, a pod passes through both replicas.
    let mut through_both = opted_in_pod("", json!({"serverless.fluid.io/inject": "true"}));
    (through_both["spec"]["volumes"], through_both["spec"]["containers"][0]["volumeMounts"]) = (json!([]), json!([]));
    let call = || admitted(&lab, through_both.clone());
    let replicas = start("1", &["--webhook-certificate-lifetime=30"])?;
    let pod = eventually("both replicas", call)?;
    assert_eq!(pod["metadata"]["annotations"]["forebay.io/admitted"], "true");

    let certificate = || Ok::<_, anyhow::Error>(system.get(&["secret/forebay-webhook"])?["data"]["tls.crt"].take());
    let only_trusted = || {
        let webhooks = system.get(&[CONFIGURATION])?["webhooks"].take();
        let current = certificate()?;
        ensure!(
            webhooks.as_array().unwrap().iter().all(|webhook| webhook["clientConfig"]["caBundle"] == current),
            "{webhooks}"
        );
        Ok(current)
    };
    // Each change of the bundle makes the API server connect anew.
    let first = certificate()?;
    eventually("a whole rotation", || {
        let calls = (0..5).try_for_each(|_| call().map(drop));
        ensure!(calls.is_err() || only_trusted()? != first, "it has not begun");
        Ok(calls)
    })?
    .context("a call failed during the rotation")?;
    call()?;
    drop(replicas);

    system.run(&["delete", "secret/forebay-webhook"])?;
    let replicas = start("2", &[])?;
    eventually("a new Secret", call)?;
    let emptied =
        json!([0, 1].map(|index| json!({"op": "remove", "path": format!("/webhooks/{index}/clientConfig/caBundle")})));
    system.run(&["patch", CONFIGURATION, "--type=json", "-p", &emptied.to_string()])?;
    eventually("the bundle's return", only_trusted)?;
    drop(replicas);

    let writes = || {
        Ok::<_, anyhow::Error>(
            plane.requests()?.iter().filter(|request| request.is_write() && request.name == "forebay-webhook").count(),
        )
    };
    let before = writes()?;
    let replicas = start("3", &[])?;
    eventually("the restart", call)?;
    only_the_api_server_is_answered(&plane, &replicas)?;
    pods_go_to_their_data(&lab, &far)?;
    assert_eq!(writes()?, before);
    Ok(())
}

fn only_the_api_server_is_answered(plane: &ControlPlane, replicas: &[Process]) -> Result<()> {
    let config = plane.kubectl().get(&[CONFIGURATION])?["webhooks"][0]["clientConfig"].take();
    let (server, token) = config["url"].as_str().unwrap().split_once("/pods/").unwrap();
    let mut client_config = kube::Config::new(server.parse()?);
    client_config.accept_invalid_certs = true;
    let client = block_on(async { kube::Client::try_from(client_config) })?;
    let pod = opted_in_pod("typo", json!({}));
    let review = json!({"request": {"uid": "1", "operation": "CREATE", "namespace": "lab", "object": pod}});
    let ask = |path: &str| {
        let request = http::Request::post(path).body(review.to_string().into_bytes().into())?;
        let response = block_on(client.send(request))?;
        ensure!(response.headers()["connection"] == "close");
        Ok(String::from_utf8(block_on(response.into_body().collect_bytes())?.into())?)
    };
    assert!(ask(&format!("/pods/{token}"))?.contains("PVC typo does not exist"));
    for path in ["/", "/mutate-fluid-io-v1alpha1-schedulepod", &format!("/pods/{}", "0".repeat(token.len()))] {
        assert_eq!(ask(path)?, "only the API server may call this webhook");
    }
    for replica in replicas {
        assert!(!replica.log()?.contains(token));
    }
    Ok(())
}

fn pods_go_to_their_data(lab: &Lab, far: &Lab) -> Result<()> {
    let refusal = |lab: &Lab, pod: Value| format!("{:#}", admitted(lab, pod).unwrap_err());
    lab.pair("pics", bucket(), with(rclone(), json!({"fuse": {"nodeSelector": {"disk": "ssd"}}})))?;
    lab.apply(object("Dataset", "near", reference("lab/pics")))?;
    far.apply(object("Dataset", "view", reference("lab/pics")))?;
    lab.bound("more")?;
    lab.ready("dataset/near")?;

    // `--sharing=opt-in`
    far.unready("dataset/view", "is not shared with namespace far")?;
    assert!(refusal(far, opted_in_pod("view", json!({}))).contains("Dataset view is not bound (SharingDenied)"));
    lab.run(&["annotate", "dataset/pics", "forebay.io/shared-with=far"])?;
    far.ready("dataset/view")?;

    let pod = admitted(far, opted_in_pod("view", json!({})))?;
    let expected = json!({
        REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [is("disk", "ssd")]}]},
        PREFERRED: [preference(100, "forebay.io/f-lab-pics", "true")],
    });
    assert_eq!(pod["spec"]["affinity"]["nodeAffinity"], expected);
    assert_eq!(pod["spec"]["containers"][0]["volumeMounts"][0]["mountPropagation"], "HostToContainer");
    assert_eq!(pod["metadata"]["annotations"]["fluid.io/datasets-in-use"], "view");
    assert_eq!(admitted(far, pod.clone())?["spec"], pod["spec"]);

    let mut both = opted_in_pod(
        "pics",
        json!({"fluid.io/dataset.pics.sched": "required", "fluid.io/dataset.more.sched": "required"}),
    );
    both["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "b", "persistentVolumeClaim": {"claimName": "more"}}));
    lab.node("warm", json!({"forebay.io/f-lab-pics": "true"}))?;
    let output = lab.output(&["create", "-f-", "-o=json"], &both.to_string())?;
    let warning = "Warning: no node has the label forebay.io/f-lab-more, so the pod waits for a worker or a DataLoad\n";
    assert_eq!(String::from_utf8(output.stderr)?, warning);
    let all = [is("forebay.io/f-lab-more", "true"), is("disk", "ssd"), is("forebay.io/f-lab-pics", "true")];
    let pod: Value = serde_json::from_slice(&output.stdout)?;
    assert_eq!(
        pod["spec"]["affinity"]["nodeAffinity"],
        json!({REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": all}]}})
    );
    assert_eq!(pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/pod-scale-up-delay"], "876000h");
    lab.remove_pod("reader")?;

    // Its workers hold no data.
    forebay_testkit::world::juicefs::bound(lab, "jfs")?;
    let affinity = admitted(lab, opted_in_pod("jfs", json!({})))?["spec"]["affinity"]["nodeAffinity"].take();
    assert_eq!(affinity, json!({PREFERRED: [preference(100, "forebay.io/f-lab-jfs", "true")]}));

    assert!(refusal(lab, opted_in_pod("typo", json!({}))).contains("PVC typo does not exist"));
    sidecars::are_injected(lab, far)?;
    sidecars::lend_nothing(lab)?;
    sidecars::the_prefetcher_is_restricted(far)?;
    sidecars::hold_their_dataset(lab)?;

    lab.run(&["delete", "clusterrolebinding/testkit-operator"])?;
    eventually("a failed look-up to refuse the pod", || {
        let error = admitted(lab, opted_in_pod("pics", json!({}))).err().context("it is admitted")?.to_string();
        ensure!(error.contains("cannot find where the pod's data is: reading"), "{error}");
        Ok(())
    })
}
