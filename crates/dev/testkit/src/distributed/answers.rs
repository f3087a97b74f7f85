//! What each engine's stand-in answers. Each function is an [`Answer`](super::Answer).

use forebay_core::admin::Output;
use serde_json::{Value, json};

use super::stand_in::State;
use crate::bytes::sha256;

pub fn alluxio(call: &[&str], state: &mut State) -> Output {
    let stdout = match call {
        ["GET", "/api/v1/master/info"] => state.garbage.clone().unwrap_or_else(|| {
            let mounts = state.mounts.iter().map(|(path, address)| (path.clone(), json!({"ufsUri": address})));
            let capacity = json!({"total": 2_u64 << 30, "used": state.cached_mib << 20});
            json!({"mountPoints": mounts.collect::<Value>(), "capacity": capacity, "workers": [{}, {}]}).to_string()
        }),
        ["alluxio", "fs", "mount", .., path, address] | ["bash", "-c", _, "mount", .., path, address] => {
            return state.mount(path, address);
        }
        ["GET", page] if page.starts_with("/api/v1/master/webui_browse?path=/") => match &state.store_error {
            Some(error) => return Output::new(false, "", error),
            None => "{}".into(),
        },
        ["sha256sum", files @ ..] => checksums(files, state),
        ["alluxio", "fs", "updateMount", ..] | ["bash", "-c", _, "is-open" | "updateMount", ..] => String::new(),
        ["bash", "-c", _, "exists", _] => if state.is_restoring { "found" } else { "" }.into(),
        ["rm", "-f", _] => std::mem::take(&mut state.is_restoring).to_string(),
        ["alluxio", "fs", "unmount", path] => state.mounts.remove(*path).unwrap_or_default(),
        ["alluxio", "fs", "free", "-f", "/"] => std::mem::replace(&mut state.freed, true).to_string(),
        ["alluxio", "fs", "count", "/"] => "File Count  Folder Count  Folder Size\n3 1 8388608\n".into(),
        _ => return Output::new(false, "", format!("the stand-in does not know {call:?}")),
    };
    Output::new(true, stdout, "")
}

pub fn jindocache(call: &[&str], state: &mut State) -> Output {
    let stdout = match call {
        ["jindocache", "-mount"] => {
            state.mounts.iter().map(|(path, address)| format!("{address} on {path}\n")).collect()
        }
        ["jindocache", "-mount", path, address] => return state.mount(path, address),
        ["jindocache", "-unmount", path] => state.mounts.remove(*path).unwrap_or_default(),
        ["jindocache", "-listCacheSet" | "-refreshCacheSet", ..] => "cacheStrategy: DISTRIBUTED".into(),
        ["jindocache", "-report"] => state.garbage.clone().unwrap_or(
            ["MEM", "Disk"]
                .map(|medium| {
                    format!("Total {medium} Capacity: 2.00GB\nUsed {medium} Capacity: {}MB\n", state.cached_mib)
                })
                .concat(),
        ),
        ["jindocache", "-formatCache"] => std::mem::replace(&mut state.freed, true).to_string(),
        ["jindo", "fs", "-ls", _] => {
            return Output::new(false, "", state.store_error.as_deref().unwrap_or("No such file or directory"));
        }
        ["jindo", "fs", "-count", _] => "1 3 8388608".into(),
        _ => return Output::new(false, "", format!("the stand-in does not know {call:?}")),
    };
    Output::new(true, stdout, "")
}

/// For the class of [`crate::world::cache_class`].
pub fn cacheruntime(call: &[&str], state: &mut State) -> Output {
    let stdout = match call {
        ["cat", "/etc/fluid/config/runtime.json"] => state.runtime_json.clone(),
        ["sha256sum", files @ ..] => checksums(files, state),
        ["mount-all"] => {
            let config: Value = serde_json::from_str(&state.runtime_json).unwrap();
            state.mounts.clear();
            for mount in config["mounts"].as_array().unwrap() {
                let output = state.mount(mount["path"].as_str().unwrap(), mount["mountPoint"].as_str().unwrap());
                if !output.success {
                    return output;
                }
            }
            json!({"mounted": state.mounts.keys().collect::<Vec<_>>()}).to_string()
        }
        ["summary"] => {
            let summary = json!({"cached": format!("{}Mi", state.cached_mib), "cacheCapacity": "2GiB"});
            state.garbage.clone().unwrap_or(summary.to_string())
        }
        _ => return Output::new(false, "", format!("the stand-in does not know {call:?}")),
    };
    Output::new(true, stdout, "")
}

fn checksums(files: &[&str], state: &State) -> String {
    let sum = |file: &str| sha256(state.secret[file.rsplit('/').next().unwrap()].as_bytes());
    files.iter().map(|file| format!("{}  {file}\n", sum(file))).collect()
}
