//! A Dataset with no credentials.

use anyhow::Result;
use serde_json::json;

use super::{scene, servers};

/// The runtime has what EKS would add to the pods of an annotated account.
#[test]
fn a_service_account_reads_and_writes_with_no_credentials() -> Result<()> {
    let Some(scene) = scene("identity")? else { return Ok(()) };
    scene.bucket.put("hello", "world")?;
    scene.kubectl.run(&["create", "serviceaccount", "reader"])?;
    let kubectl = scene.kubectl.clone();
    let is_readers = move |token: &str| {
        let spec = json!({"token": token, "audiences": ["sts"]});
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec});
        let user = "-o=jsonpath={.status.user.username}";
        kubectl
            .run_with_input(&["create", "-f-", user], &review.to_string())
            .is_ok_and(|output| output.ends_with(":reader"))
    };
    let variables = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL_STS", &servers::token_service(is_readers, scene.cluster.s3().clone())?),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/reader"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/identity/token"),
    ];
    let token = json!({"serviceAccountToken": {"audience": "sts", "path": "token"}});
    let fuse = json!({
        "env": variables.map(|(name, value)| json!({"name": name, "value": value})),
        "volumeMounts": [{"name": "identity", "mountPath": "/identity"}],
    });
    let volumes = json!([{"name": "identity", "projected": {"sources": [token]}}]);
    scene.runtime("16Mi", json!({}))?;
    let edit = json!({"spec": {"serviceAccountName": "reader", "fuse": fuse, "volumes": volumes}});
    scene.kubectl.run(&["patch", "thinruntime/data", "--type=merge", "-p", &edit.to_string()])?;
    let options = json!({"endpoint": scene.relay.endpoint()});
    let mount = json!({"path": "/", "mountPoint": format!("s3://{}", scene.bucket.name()), "options": options});
    scene.dataset("ReadWriteMany", &[mount])?;
    assert_eq!(scene.pod("reader", "cat /data/hello | tee /data/copy").run(&scene.kubectl)?, "world");
    assert_eq!(scene.text("copy")?, "world");

    let cache = scene.cache().join("forebay-native");
    assert_ne!(std::fs::read_dir(&cache)?.count(), 0);
    scene.kubectl.run(&["delete", "serviceaccount/reader", "dataset/data", "--timeout=300s"])?;
    assert_eq!(std::fs::read_dir(&cache).into_iter().flatten().count(), 0);
    Ok(())
}
