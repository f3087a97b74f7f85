//! A write that was acknowledged is in the bucket, whatever happens to the FUSE pod.

use std::fs;

use anyhow::Result;
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::{bytes, eventually, eventually_eq};
use serde_json::json;

use super::{condition, scene};

#[test]
fn acknowledged_writes_outlive_a_kill_and_reach_the_other_node() -> Result<()> {
    let Some(scene) = scene("writing")? else { return Ok(()) };
    scene.bucket.put("out/rewritten", "the old content")?;
    scene.bucket.put("in/given", "given")?;
    let mut input = scene.mount("in", "in");
    input["readOnly"] = true.into();
    scene.dataset("ReadWriteMany", &[input, scene.mount("out", "out")])?;
    scene.runtime("64Mi", json!({"options": {"metadata-ttl": "1h"}}))?;
    // After the last write the shell starts no program, which would close a copy of the descriptor and so sync the file.
    let holds_a_file_open = "exec >/data/out/rewritten; printf 'as it was synced'; sync /data/out/rewritten
        printf ', and torn'; exec 3>/dev/shm/open; read -r _ </dev/shm/never";
    let holder = scene.pod("one", &format!("mkfifo /dev/shm/never; {holds_a_file_open}"));
    scene.kubectl.create(scene.pod("two", "sleep inf").on_node("node2").manifest())?;
    holder.start(&scene.kubectl)?;
    scene.kubectl.run(&["wait", "--for=condition=Ready", "pod/two", "--timeout=240s"])?;
    let [one, two] = ["one", "two"].map(|pod| {
        let scene = &scene;
        move |script: &str| scene.exec(pod, script)
    });

    assert_eq!(one("cat /data/in/given")?, "given");
    assert!(one("touch /data/in/x 2>&1 || true")?.contains("Read-only"));
    assert_eq!(one("touch /data/outside || echo refused; ls /data")?, "refused\nin\nout\n");

    // No second try: what one node has closed, the other's next open sees.
    one("cd /data/out; printf 1 >step; echo a >>log")?;
    assert_eq!(two("cd /data/out; cat step log; test ! -e new; echo b >>log")?, "1a\n");
    one("cd /data/out; printf 2 >step; echo c >>log; mkdir next; printf 3 >next/step; mv next new")?;
    assert_eq!(two("cd /data/out; cat step log new/step; echo d >>log")?, "2a\nb\nc\n3");
    assert_eq!(scene.text("out/log")?, "a\nb\nc\nd\n");

    eventually("the open file", || one("test -e /dev/shm/open"))?;
    let sum = one("head -c 20971520 /dev/urandom >/data/out/large; sync /data/out/large; sha256sum </data/out/large")?;
    kill_on_first_node(&scene)?;
    assert_eq!(sum[..64], bytes::sha256(&scene.bucket.get("out/large")?));
    eventually_eq("the successor's mount", "2", || one("cat /data/out/step"))?;
    assert_eq!(scene.text("out/rewritten")?, "as it was synced");
    Ok(())
}

fn kill_on_first_node(scene: &Scene) -> Result<()> {
    let pods = scene.kubectl.get(&["pods", "--selector=role=thin-fuse", "--field-selector=spec.nodeName=node1"])?;
    scene.cluster.kill_in_pod(&pods["items"][0], "engine")
}

#[test]
fn a_bucket_outlives_its_files_and_a_refused_write_is_reported_and_holds_nothing_back() -> Result<()> {
    let Some(scene) = scene("refused")? else { return Ok(()) };
    scene.bucket.put("deep/a", "alpha")?;
    scene.dataset("ReadWriteMany", &[scene.mount("whole", "")])?;
    scene.runtime("64Mi", json!({"options": {"timeout": "2s"}}))?;
    scene.pod("writer", "sleep inf").start(&scene.kubectl)?;
    scene.exec("writer", "rm -rf /data/* || true")?;
    assert!(scene.cluster.s3().buckets()?.iter().any(|name| name == scene.bucket.name()));
    assert_eq!(scene.bucket.list()?, [""; 0]);

    // The store goes once the file is open, so it is the upload that fails.
    let write = "(until [ -e /dev/shm/go ]; do sleep 0.2; done; printf lost) | dd of=/data/whole/result conv=fsync";
    let outcome = std::thread::scope(|scope| {
        let kubectl = scene.kubectl.clone();
        let write = &write;
        let writer = scope.spawn(move || kubectl.run(&["exec", "writer", "--", "sh", "-c", write]));
        let is_open = eventually_eq("the open file", 1, || Ok(scene.report()?["openWriters"].take()));
        scene.relay.cut();
        scene.exec("writer", "touch /dev/shm/go")?;
        is_open.map(|()| writer.join().unwrap())
    })?;
    assert!(outcome.is_err(), "{outcome:?}");
    let status = scene.await_status(|status| !condition(status, "WritesFailing").is_null())?;
    let message = condition(&status, "WritesFailing")["message"].as_str().unwrap();
    assert!(message.contains("result") && message.ends_with("(node node1)"), "{message}");

    scene.kubectl.run(&["annotate", "thinruntime/data", "forebay.io/skip-sweep=true"])?;
    scene.kubectl.run(&["delete", "pod/writer", "dataset/data", "--timeout=300s"])?;
    eventually_eq("all to go", "", || scene.kubectl.run(&["get", "pods,daemonsets,pvc", "-o=name"]))?;
    let mounts = fs::read_to_string(scene.node.path("/proc/1/mountinfo"))?;
    assert!(!mounts.contains(&format!("/thin/{}/", scene.bucket.name())), "{mounts}");
    Ok(())
}
