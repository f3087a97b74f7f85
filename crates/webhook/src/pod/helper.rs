//! The containers that run Forebay's own program in a user's pod.

use serde_json::{Value, json};

/// The user of Forebay's own image.
const NOBODY: i64 = 65532;

/// It meets the `restricted` Pod Security Standard, and runs as the pod's first container does unless that is root.
pub fn container(pod: &Value, name: &str, image: &str, args: &[&str]) -> Value {
    let contexts = [&pod["spec"]["containers"][0]["securityContext"], &pod["spec"]["securityContext"]];
    let id = |key: &str| contexts.iter().find_map(|context| context[key].as_i64());
    let command: Vec<String> = ["forebay"].iter().chain(args).map(|word| escape(word)).collect();
    let mut container = json!({
        "name": name,
        "image": image,
        "command": command,
        "resources": resources(&pod["spec"]["containers"][0]["resources"]),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsUser": id("runAsUser").filter(|user| *user != 0).unwrap_or(NOBODY),
            "runAsNonRoot": true,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    if let Some(group) = id("runAsGroup") {
        container["securityContext"]["runAsGroup"] = group.into();
    }
    container
}

/// The kubelet would expand `$(NAME)` in a command or a variable.
pub fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

/// It has a limit only where the pod's first container has one, so a ResourceQuota is met and a Guaranteed pod stays one.
fn resources(own: &Value) -> Value {
    let mut resources = json!({});
    for (name, request, limit) in [("cpu", "10m", "250m"), ("memory", "32Mi", "128Mi")] {
        let is_limited = !own["limits"][name].is_null();
        resources["requests"][name] = if is_limited { limit } else { request }.into();
        if is_limited {
            resources["limits"][name] = limit.into();
        }
    }
    resources
}
