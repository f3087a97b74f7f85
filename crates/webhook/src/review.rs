//! Answers an AdmissionReview: with the whole patch, or with a refusal.

use std::time::Duration;

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pod::{self, Admitted};
use crate::{Context, lookup, secrets};

/// Less than the configuration's timeout, so that the caller learns the cause.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Review {
    request: Request,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    uid: String,
    operation: String,
    namespace: String,
    object: Value,
    user_info: Value,
}

impl Review {
    pub async fn answer(self, context: &Context) -> Value {
        let admitted = tokio::time::timeout(DEADLINE, self.request.admit(context)).await;
        let mut response = match admitted
            .unwrap_or_else(|_| Err(lookup_failure("the API server did not answer in time")))
        {
            Ok(Admitted { patch, warnings, .. }) if patch.is_empty() => json!({"allowed": true, "warnings": warnings}),
            Ok(Admitted { patch, warnings, .. }) => {
                let patch = ByteString(json!(patch).to_string().into());
                json!({"allowed": true, "warnings": warnings, "patchType": "JSONPatch", "patch": patch})
            }
            Err(message) => {
                tracing::info!(namespace = self.request.namespace, "refused a pod: {message}");
                json!({"allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": message}})
            }
        };
        response["uid"] = self.request.uid.into();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

impl Request {
    async fn admit(&self, context: &Context) -> Result<Admitted, String> {
        // The fields that we set cannot change later.
        if self.operation != "CREATE" || self.object["kind"] != "Pod" {
            return Ok(Admitted::default());
        }
        let pvcs =
            lookup::pvcs(context, &self.namespace, &self.object).await.map_err(|cause| lookup_failure(&cause))?;
        let admitted = pod::admit(&self.object, &pvcs, &context.options.image)?;
        secrets::require_access(&context.client, &self.user_info, &self.namespace, &self.object, &admitted.secrets)
            .await?;
        Ok(admitted)
    }
}

fn lookup_failure(cause: &str) -> String {
    format!("Forebay cannot find where the pod's data is: {cause}; try again")
}
