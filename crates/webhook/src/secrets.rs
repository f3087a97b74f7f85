//! Checks that a pod's author may read the Secrets that its sidecars bring, as for a Dataset that names them.
//!
//! The author of a controller's pod is unknown here. That pod still gets no Secret that its template could not name.

use std::collections::BTreeSet;

use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::core::GroupVersionKind;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::pod::{SIDECAR, items};

/// `user` is the request's `userInfo`.
pub async fn require_access(
    client: &Client,
    user: &Value,
    namespace: &str,
    pod: &Value,
    secrets: &BTreeSet<String>,
) -> Result<(), String> {
    let name = user["username"].as_str().unwrap_or_default();
    let may_be_controller = name.starts_with("system:serviceaccount:") || name == "system:kube-controller-manager";
    if may_be_controller && items(&pod["metadata"]["ownerReferences"]).any(|owner| owner["controller"] == true) {
        return Ok(());
    }
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("authorization.k8s.io", "v1", "SubjectAccessReview"));
    let reviews = Api::<DynamicObject>::all_with(client.clone(), &kind);
    for secret in secrets {
        let review = DynamicObject::new("", &kind).data(json!({"spec": {
            "user": name, "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "resourceAttributes": {"verb": "get", "resource": "secrets", "namespace": namespace, "name": secret},
        }}));
        let answer = reviews.create(&PostParams::default(), &review).await;
        let answer = answer.map_err(|error| crate::api_error_message("checking the right to a Secret", &error))?;
        if answer.data["status"]["allowed"] != true {
            return Err(format!(
                "a FUSE sidecar would bring Secret {secret} into the pod, and {name} may not get it; ask for that right, \
                or remove the label {SIDECAR} to mount through the CSI plugin"
            ));
        }
    }
    Ok(())
}
