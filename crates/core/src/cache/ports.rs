//! Hands out the node ports of pods on the host network.
//!
//! A runtime's ports are recorded on its workloads, in the write that puts them to use, so they
//! stay the same across restarts and are free again when the workloads go.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::objects::digest;
use crate::watch::Stored;
use crate::{Error, Pass, Result};

pub(super) const ANNOTATION: &str = "forebay.io/host-ports";

pub(crate) type Ports = BTreeMap<String, u16>;

/// Each name gets its fixed port, the one it has already, or a free one of `range`.
pub(super) fn allocate(wanted: &[(&str, Option<u16>)], range: &RangeInclusive<u16>, pass: &Pass) -> Result<Ports> {
    // Ports that are handed out and not yet on a workload are known only here.
    let mut promised = pass.cluster.promised_ports.lock();
    let workloads = ["DaemonSet", "StatefulSet"];
    let held = promised
        .remove(&pass.id)
        .unwrap_or_else(|| workloads.iter().flat_map(|it| pass.applied(it)).flat_map(|it| recorded(&it)).collect());
    let taken = || {
        promised.retain(|runtime, _| pass.cluster.get(runtime).is_some());
        let stores = workloads.iter().filter_map(|it| pass.cluster.kinds.get(*it));
        let live = stores.flat_map(|it| it.store.lock().by_age(|it| it.annotation(ANNOTATION).is_some()));
        live.flat_map(|it| recorded(&it).into_values())
            .chain(promised.values().flat_map(|it| it.values().copied()))
            .collect()
    };
    // Starting at a place of its own keeps a new runtime off the ports of pods that are still stopping.
    let seed = usize::from_str_radix(&digest(&pass.reference.uid)[..6], 16).unwrap_or_default();
    let ports = assign(wanted, &held, taken, range, seed).ok_or_else(|| {
        let (first, last) = (range.start(), range.end());
        let fix = "widen --runtime-node-port-range, or use ContainerNetwork";
        Error::transient(
            "NoFreePorts",
            format!("{} needs {} node ports, and too few of {first}-{last} are free; {fix}", pass.id, wanted.len()),
        )
    })?;
    if !ports.is_empty() {
        promised.insert(pass.id.clone(), ports.clone());
    }
    Ok(ports)
}

fn recorded(workload: &Stored) -> Ports {
    workload.annotation(ANNOTATION).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
}

fn assign(
    wanted: &[(&str, Option<u16>)],
    held: &Ports,
    taken: impl FnOnce() -> BTreeSet<u16>,
    range: &RangeInclusive<u16>,
    seed: usize,
) -> Option<Ports> {
    let is_fixed = |port: &u16| wanted.iter().any(|(_, fixed)| *fixed == Some(*port));
    let kept = |name: &str| held.get(name).copied().filter(|it| !is_fixed(it));
    let mut ports: Ports =
        wanted.iter().filter_map(|(name, fixed)| Some(((*name).into(), fixed.or(kept(name))?))).collect();
    if ports.len() < wanted.len() {
        let mut taken = taken();
        taken.extend(ports.values());
        let mut free =
            range.clone().cycle().skip(seed % range.len().max(1)).take(range.len()).filter(|it| !taken.contains(it));
        for (name, _) in wanted {
            if !ports.contains_key(*name) {
                ports.insert((*name).into(), free.next()?);
            }
        }
    }
    Some(ports)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(wanted: &[(&str, Option<u16>)], held: &[(&str, u16)], taken: &[u16]) -> Option<Vec<u16>> {
        let held = held.iter().map(|(name, port)| ((*name).into(), *port)).collect();
        assign(wanted, &held, || taken.iter().copied().collect(), &(10..=13), 7).map(|it| it.into_values().collect())
    }

    #[test]
    fn ports_are_kept_and_never_shared() {
        assert_eq!(ports(&[("a", None), ("b", None)], &[], &[10]), Some(vec![13, 11]));
        assert_eq!(ports(&[("a", None), ("b", None)], &[("a", 99)], &[13]), Some(vec![99, 10]));
        assert_eq!(ports(&[("a", None), ("b", Some(13))], &[("a", 13)], &[]), Some(vec![10, 13]));
        assert_eq!(ports(&[("a", None), ("b", None)], &[], &[10, 11, 12]), None);
    }
}
