//! What holds for any node and any run of specs, wherever the agent is killed.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::tests::{Model, filesystem, node, wanted};
use super::*;
use crate::facts::{Content, Device, Mounted};
use crate::host::converge;

const DISKS: [&str; 3] = ["/dev/sdb", "/dev/sdc", "/dev/sdd"];
const NAMED: [&str; 8] = ["/dev/sda", "/dev/sdb", "/dev/sdc", "/dev/sdd", "/dev/gone", "/dev/md/r", "one", "two"];
const POINTS: [&str; 2] = ["/mnt/a", "/mnt/b"];

fn any_node() -> impl Strategy<Value = Facts> {
    let foreign = select(vec![
        filesystem("xfs", ""),
        filesystem("ext4", ""),
        filesystem("ntfs", ""),
        Content::Unfinished,
        Content::Member { name: "theirs".into(), uuid: "1".into() },
        Content::Member { name: "r".into(), uuid: "2".into() },
        Content::Other("a partition table".into()),
        Content::Unreadable("input/output error".into()),
    ]);
    let disk = (prop_oneof![Just(Content::Blank), foreign], 0..12);
    (vec(disk, DISKS.len()), any::<bool>()).prop_map(|(disks, has_systemd)| {
        let mut facts = node();
        facts.units.take_if(|_| !has_systemd);
        facts.sysctls.insert("vm/a".into(), Ok("0".into()));
        for (name, (mut content, usage)) in DISKS.into_iter().zip(disks) {
            if let Content::Filesystem { uuid, .. } = &mut content {
                *uuid = format!("old-{name}");
            }
            let holders = (usage == 0).then(|| "/dev/dm-0".into()).into_iter().collect();
            facts.devices.insert(name.into(), Device { content, holders, is_busy: usage == 1, ..Device::default() });
            facts.paths.insert(name.into(), Ok(name.into()));
            let point = ["/mnt/a", "/srv"].get((usage as usize).wrapping_sub(2));
            facts.mounts.extend(point.map(|it| Mounted { path: it.to_string(), source: name.into() }));
        }
        facts
    })
}

fn any_spec() -> impl Strategy<Value = Value> {
    let loops = (subsequence(vec!["one", "two"], 0..=2), any::<bool>()).prop_map(|(names, swapped)| {
        let images = if swapped { ["/b.img", "/a.img"] } else { ["/a.img", "/b.img"] };
        names
            .iter()
            .zip(images)
            .map(|(name, path)| json!({"name": name, "imagePath": path, "size": "1Gi"}))
            .collect::<Value>()
    });
    let raids = vec(select(vec!["sd", "sd[bc]", "sd[cd]", "sdd", "loops", "nvme"]), 0..=1).prop_map(|patterns| {
        patterns
            .iter()
            .map(|it| json!({"name": "r", "type": "RAID0", "RAID0": {"devices": {"nameRegex": it}}}))
            .collect::<Value>()
    });
    let filesystems = (subsequence(NAMED.to_vec(), 0..=5), select(vec!["xfs", "ext4"]))
        .prop_map(|(devices, type_)| devices.iter().map(|it| json!({"device": it, "type": type_})).collect::<Value>());
    let mounts = vec((select(NAMED.to_vec()), subsequence(vec!["noatime"], 0..=1)), 0..=2).prop_map(|mounts| {
        let mount =
            |((device, options), point)| json!({"device": device, "mountPoint": point, "unsupportedOptions": options});
        mounts.into_iter().zip(POINTS).map(mount).collect::<Value>()
    });
    (loops, raids, filesystems, mounts, 0..2_u8).prop_map(|(loops, raids, filesystems, mounts, value)| {
        let disks = json!({"loopDevices": loops, "raids": raids, "filesystems": filesystems, "mounts": mounts});
        json!({"localDiskSetup": disks, "sysctls": [{"name": "vm.a", "value": value.to_string()}]})
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 512, ..ProptestConfig::default() })]

    #[test]
    fn nothing_foreign_is_touched_and_a_second_plan_is_empty(
        start in any_node(),
        runs in vec((any_spec(), 0..24_usize), 1..4),
    ) {
        let is_mounted = |device: &String| start.mounts.iter().any(|it| it.source == *device);
        let is_used = |name: &String| {
            start.devices.get(name).is_some_and(|it| it.is_busy || !it.holders.is_empty() || is_mounted(name))
        };
        let mut model = Model { facts: start.clone(), done: Vec::new(), limit: 0 };
        for (index, (spec, steps)) in runs.iter().enumerate() {
            let (wanted, is_last) = (wanted(spec.clone()), index + 1 == runs.len());
            model.limit = if is_last { usize::MAX } else { model.done.len() + steps };
            let outcome = converge(&mut model, &wanted);
            if is_last {
                let again = plan(&wanted, model.facts.clone(), &Problems::new());
                prop_assert_eq!(again.actions, []);
                prop_assert_eq!(again.problems, outcome.problems);
            }
        }

        // Replayed, so that each action is judged by the node as it was at that moment.
        let mut now = start.clone();
        for action in &model.done {
            let is_free = |device: &String| now.content(device) == Content::Blank && !is_used(device);
            let is_safe = match action {
                Action::Format { device, .. } => is_free(device),
                Action::CreateArray { members, .. } => members.iter().all(is_free),
                Action::AssembleArray { members, .. } => {
                    members.iter().all(|it| !is_used(it) && matches!(now.content(it), Content::Member { name, .. } if name == "r"))
                }
                Action::Mount { device, path, .. } => !is_used(device) && now.mounted_at(path).is_none(),
                Action::Detach { device, .. } => !start.devices.contains_key(device) && now.in_use(device).is_none(),
                _ => true,
            };
            prop_assert!(is_safe, "{action}");
            now.assume(action);
            prop_assert!(now.mounts.starts_with(&start.mounts), "{action}");
        }
    }
}
