//! Compares what is wanted with what is live, with no memory of earlier passes.

use forebay_api::quantity;
use serde_json::Value;

/// How live objects differ from the wanted ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Drift {
    /// They are as wanted.
    None,
    /// All exist, and one differs.
    Changed,
    /// One does not exist.
    Missing,
}

/// Fields under which the server rewrites quantities, as `1024Mi` to `1Gi`.
const QUANTITY_FIELDS: [&str; 5] = ["limits", "requests", "capacity", "sizeLimit", "divisor"];

/// Whether `live` has all that `wanted` says. The server's defaults and others' fields are no difference.
pub(super) fn covers(live: &Value, wanted: &Value) -> bool {
    compare(live, wanted, false)
}

fn compare(live: &Value, wanted: &Value, in_quantity: bool) -> bool {
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(fields)) => fields
            .iter()
            .all(|(key, field)| compare(&live[key], field, in_quantity || QUANTITY_FIELDS.contains(&key.as_str()))),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(l, w)| compare(l, w, in_quantity))
        }
        (Value::String(live), Value::String(wanted)) if in_quantity && live != wanted => {
            quantity::millis(live).is_ok_and(|it| Ok(it) == quantity::millis(wanted))
        }
        // The server leaves zero values out.
        (Value::Null, Value::Array(items)) => items.is_empty(),
        (Value::Null, _) => wanted.is_null() || wanted == false || wanted == 0 || wanted == "",
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_server_does_to_an_object_is_no_drift() {
        let wanted = json!({"hostNetwork": false, "ports": [], "env": [{"name": "A", "value": ""}],
            "resources": {"limits": {"cpu": "0.5", "memory": "1024Mi"}}});
        let live = json!({"restartPolicy": "Always", "env": [{"name": "A"}],
            "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}});
        assert!(covers(&live, &wanted));
    }

    #[test]
    fn a_changed_removed_or_added_value_is_drift() {
        let wanted = json!({"image": "a", "args": ["1Gi"], "limits": {"cpu": "1"}});
        for (key, value) in [
            ("image", json!("b")),
            ("image", Value::Null),
            ("args", json!(["1024Mi"])),
            ("args", json!(["1Gi", "-v"])),
            ("limits", json!({"cpu": "2"})),
            ("limits", Value::Null),
        ] {
            let mut live = wanted.clone();
            live[key] = value;
            assert!(!covers(&live, &wanted), "{live}");
        }
    }
}
