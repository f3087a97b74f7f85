//! Turns the options of workers and FUSE pods into the settings of a vineyardd.

use std::collections::BTreeMap;

use forebay_api::quantity;
use http::uri::Authority;

use super::tiers::{DEFAULT_HIGH, DEFAULT_LOW};
use crate::names::SPILL_DIR;
use crate::plan::Store;

/// Each option, and vineyardd's name for it.
pub(super) const OF_WORKER: [(&str, &str); 3] = [
    ("etcd.prefix", "etcd_prefix"),
    ("vineyardd.reserve.memory", "reserve_memory"),
    ("wait.etcd.timeout", "meta_timeout"),
];
/// Not `etcd_endpoint` or `etcd_prefix`: with any but the workers', a store would not see their objects.
#[rustfmt::skip]
pub(super) const OF_FUSE: [&str; 9] = [
    "allocator", "compression", "coredump", "meta_timeout", "reserve_memory", "size", "spill_lower_rate", "spill_path",
    "spill_upper_rate",
];
const SMALLEST_SIZE: u64 = 1 << 20;

/// The option, and what is wrong with it.
pub(super) type Problem = (&'static str, String);

/// Sets the `known` ones of `options` on `store`. Each is an option's name, and vineyardd's name for it.
pub(super) fn apply(
    store: &mut Store,
    options: &BTreeMap<String, String>,
    known: &[(&'static str, &str)],
) -> Result<(), Problem> {
    for (option, name) in known {
        if let Some(value) = options.get(*option) {
            set(store, name, value).map_err(|problem| (*option, problem))?;
        }
    }
    let rate = |option: &str, default: u16| {
        options.get(option).and_then(|text| text.parse().ok()).unwrap_or(f64::from(default) / 1000.0)
    };
    let upper = rate("spill_upper_rate", DEFAULT_HIGH);
    if known.iter().any(|(option, _)| *option == "spill_lower_rate") && rate("spill_lower_rate", DEFAULT_LOW) > upper {
        return Err(("spill_lower_rate", format!("it is above spill_upper_rate; write {upper} or less")));
    }
    Ok(())
}

fn set(store: &mut Store, name: &str, value: &str) -> Result<(), String> {
    let mut flag = |is_valid: bool, fix: &str| {
        store.flags.retain(|flag| !flag.starts_with(&format!("--{name}=")));
        store.flags.push(format!("--{name}={value}"));
        if is_valid { Ok(()) } else { Err(format!("{value:?} is invalid; write {fix}")) }
    };
    match name {
        "allocator" => flag(["dlmalloc", "mimalloc"].contains(&value), "dlmalloc or mimalloc")?,
        "meta_timeout" => flag(value.parse::<u32>().is_ok_and(|seconds| seconds > 0), "a number of seconds")?,
        "spill_lower_rate" | "spill_upper_rate" => {
            flag(value.parse::<f64>().is_ok_and(|rate| rate > 0.0 && rate <= 1.0), "a share above 0 and up to 1")?
        }
        "etcd_prefix" if value.is_empty() || value.contains('\0') => return Err("write one such as /vineyard".into()),
        "etcd_prefix" => store.prefix = value.into(),
        // Only the pod sees the directory, so its path does not matter.
        "spill_path" => store.spill_dir = (!value.is_empty()).then(|| SPILL_DIR.into()),
        "size" => {
            let size = quantity::bytes(value).ok().filter(|bytes| *bytes == 0 || *bytes >= SMALLEST_SIZE);
            store.size = size.ok_or_else(|| format!("{value:?} is invalid; write 0, or a size of 1Mi or more"))?;
        }
        _ => flag(["true", "false"].contains(&value), "true or false")?,
    }
    Ok(())
}

/// The host and port of `HOST:PORT` or `http://HOST:PORT`. The error does not quote it, since it may hold a password.
pub(super) fn etcd_address(uri: &str) -> Result<String, String> {
    let address = uri.strip_prefix("http://").unwrap_or(uri).trim_end_matches('/');
    let is_plain = address.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
    let is_whole = |parsed: Authority| !parsed.host().is_empty() && parsed.port_u16().is_some_and(|port| port != 0);
    if is_plain && address.parse().is_ok_and(is_whole) {
        return Ok(address.into());
    }
    Err("write one host and its port, such as etcd.storage.svc:2379; vineyardd can use neither TLS nor a login".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn an_address_is_one_host_and_a_port(host in "[a-z][a-z0-9.-]{0,20}", port in 1..=u16::MAX, more in "[@,;/ $][a-z]{1,5}") {
            let address = format!("{host}:{port}");
            prop_assert_eq!(etcd_address(&address), Ok(address.clone()));
            prop_assert_eq!(etcd_address(&format!("http://{address}/")), Ok(address.clone()));
            for bad in [host, format!("https://{address}"), format!("{address}{more}"), format!("{more}{address}")] {
                prop_assert!(etcd_address(&bad).is_err(), "{}", bad);
            }
        }
    }
}
