//! The kernel's mount table, as `/proc/self/mountinfo` prints it.

use std::{
    collections::HashSet,
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use rustix::mount::MountFlags;

pub const MOUNTINFO: &str = "/proc/self/mountinfo";

/// The source of a mount that stands where a withdrawn volume was.
pub(super) const BLOCKER: &str = "forebay-withdrawn";

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub id: u64,
    pub parent: u64,
    /// Names the file system, for as long as any mount of it exists.
    pub device: String,
    /// The folder or file of the file system that shows at `path`.
    pub root: PathBuf,
    pub path: PathBuf,
    /// The peer group that this mount shares later mounts with.
    pub group: Option<u64>,
    /// The peer group that it only receives them from.
    pub master: Option<u64>,
    /// This mount's own [`restriction`]s.
    pub flags: MountFlags,
    pub fs_type: String,
    pub source: String,
    /// Whether the file system refuses writes through every mount of it.
    pub fs_read_only: bool,
}

impl Mount {
    /// Whether a volume's `mount_type` describes this mount.
    pub fn is_of_type(&self, mount_type: &str) -> bool {
        let has = |text: &str| self.fs_type.contains(text) || self.source.contains(text);
        let built_in = forebay_api::names::BUILT_IN_MOUNT_TYPES;
        let is_any = mount_type == forebay_api::names::ANY_MOUNT_TYPE && !self.is_blocker();
        is_any || has(mount_type) || built_in.contains(&mount_type) && built_in.into_iter().any(has)
    }

    pub fn is_blocker(&self) -> bool {
        self.fs_type == "fuse" && self.source == BLOCKER
    }

    /// The flags that are in force, whether by the mount or by its file system.
    pub fn restrictions(&self) -> MountFlags {
        let mut flags = self.flags;
        if self.fs_read_only {
            flags |= MountFlags::RDONLY;
        }
        flags
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let text = |field| String::from_utf8_lossy(&unescape(field)).into_owned();
        let mut fields = line.split(|&byte| byte == b' ');
        let id = text(fields.next()?).parse().ok()?;
        let parent = text(fields.next()?).parse().ok()?;
        let device = text(fields.next()?);
        // The kernel also marks a name so when a dead file system has failed to confirm it.
        let root = fields.next().map(|root| root.strip_suffix(b"//deleted").unwrap_or(root))?;
        let [root, path] = [root, fields.next()?].map(|field| OsString::from_vec(unescape(field)).into());
        let flags = restrictions(fields.next()?);
        let tags: Vec<_> = fields.by_ref().take_while(|field| *field != b"-").map(text).collect();
        let tag = |name| tags.iter().find_map(|tag| tag.strip_prefix(name)?.parse().ok());
        Some(Self {
            id,
            parent,
            device,
            root,
            path,
            group: tag("shared:"),
            master: tag("master:"),
            flags,
            fs_type: text(fields.next()?),
            source: text(fields.next()?),
            fs_read_only: restrictions(fields.next()?).contains(MountFlags::RDONLY),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MountTable(Vec<Mount>);

impl MountTable {
    pub fn parse(mountinfo: &[u8]) -> Self {
        let lines = mountinfo.split(|&byte| byte == b'\n');
        Self(lines.filter_map(Mount::parse).collect())
    }

    /// All but the mounts at this path or beneath it.
    pub fn without(mut self, path: &Path) -> Self {
        self.0.retain(|mount| !mount.path.starts_with(path));
        self
    }

    /// The topmost mount at exactly this path.
    pub fn at(&self, path: &Path) -> Option<&Mount> {
        let stack: Vec<_> = self.0.iter().filter(|mount| mount.path == path).collect();
        let covered = |mount: &Mount| stack.iter().any(|other| other.parent == mount.id);
        stack.iter().copied().rfind(|mount| !covered(mount))
    }

    /// The mounts that have no other on top of them.
    pub fn visible(&self) -> impl Iterator<Item = &Mount> {
        let covered: HashSet<_> = self.0.iter().map(|mount| (mount.parent, &mount.path)).collect();
        self.0.iter().filter(move |mount| !covered.contains(&(mount.id, &mount.path)))
    }

    /// The file systems of `top` and of the mounts that it carries.
    pub fn devices_under<'a>(&'a self, top: &'a Mount) -> HashSet<&'a str> {
        let mut devices = HashSet::new();
        let mut seen = HashSet::new();
        let mut next = vec![top];
        while let Some(mount) = next.pop() {
            if seen.insert(mount.id) {
                devices.insert(mount.device.as_str());
                next.extend(self.0.iter().filter(|child| child.parent == mount.id));
            }
        }
        devices
    }

    /// Whether the mount sits inside another of the same file system.
    pub fn is_nested(&self, mount: &Mount) -> bool {
        self.0.iter().any(|outer| outer.id == mount.parent && outer.device == mount.device && outer.path != mount.path)
    }

    pub fn has_group(&self, group: u64) -> bool {
        self.0.iter().any(|mount| mount.group == Some(group))
    }

    /// The mounts at this path or beneath it.
    pub fn within<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Mount> {
        self.0.iter().filter(move |mount| mount.path.starts_with(path))
    }
}

/// The flag for a mount option that takes a right away.
pub fn restriction(option: &[u8]) -> Option<MountFlags> {
    match option {
        b"ro" => Some(MountFlags::RDONLY),
        b"nosuid" => Some(MountFlags::NOSUID),
        b"nodev" => Some(MountFlags::NODEV),
        b"noexec" => Some(MountFlags::NOEXEC),
        _ => None,
    }
}

fn restrictions(options: &[u8]) -> MountFlags {
    options.split(|&byte| byte == b',').filter_map(restriction).collect()
}

/// Undoes the kernel's octal escapes, such as `\040` for a space.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                plain.push((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                plain.push(*byte);
                rest
            }
            [] => return plain,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const TABLE: &[u8] = b"\
31 30 0:51 / /mnt/a/fuse ro,nosuid shared:4 master:2 - fuse.rclone bucket: rw,allow_other
30 1 0:50 / /mnt/a/fuse rw - tmpfs  rw
32 1 0:52 /mnt/b/fuse /mnt/a/fuse-2 rw - nfs4 host:/mnt/b/fuse ro
33 31 0:51 /x//deleted /mnt/a/fuse/x ro - fuse.rclone bucket: rw
";

    #[test]
    fn finds_the_top_of_a_stack_in_any_order() {
        let table = MountTable::parse(TABLE);
        let top = table.at(Path::new("/mnt/a/fuse")).unwrap();
        assert_eq!((top.id, top.flags), (31, MountFlags::RDONLY | MountFlags::NOSUID));
        assert!(top.is_of_type("rclone") && top.is_of_type("bucket") && top.is_of_type("fuse.forebay"));
        assert!(!top.is_of_type("allow_other") && !top.is_of_type("mnt"));
    }

    #[test]
    fn knows_what_a_mount_shows_and_what_it_is_tied_to() {
        let table = MountTable::parse(TABLE);
        let [top, inner] = ["/mnt/a/fuse", "/mnt/a/fuse/x"].map(|path| table.at(Path::new(path)).unwrap());
        assert_eq!((top.group, top.master, inner.group, inner.master), (Some(4), Some(2), None, None));
        assert_eq!(inner.root.to_str(), Some("/x"));
        assert_eq!(table.devices_under(top), ["0:51"].into());
        assert_eq!(table.visible().map(|mount| mount.id).collect::<Vec<_>>(), [31, 32, 33]);
    }

    #[test]
    fn paths_match_by_whole_names() {
        let table = MountTable::parse(TABLE);
        assert_eq!(table.at(Path::new("/mnt/b/fuse")), None);
        assert_eq!(table.at(Path::new("/mnt/a")), None);
        let within: Vec<_> = table.within(Path::new("/mnt/a/fuse")).map(|mount| mount.id).collect();
        assert_eq!(within, [31, 30, 33]);
    }

    #[test]
    fn a_read_only_file_system_restricts_a_writable_mount() {
        let table = MountTable::parse(TABLE);
        let mount = table.at(Path::new("/mnt/a/fuse-2")).unwrap();
        assert_eq!((mount.flags, mount.restrictions()), (MountFlags::empty(), MountFlags::RDONLY));
    }

    fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
        vec(prop_oneof![select(&b" \t\n\\-0147/"[..]), 1..=u8::MAX], 0..24)
    }

    fn escape(field: &[u8]) -> Vec<u8> {
        let escape = |&byte: &u8| match byte {
            b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
            _ => vec![byte],
        };
        field.iter().flat_map(escape).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn reads_back_any_path_and_source(name in awkward_bytes(), source in awkward_bytes(), tags in 0..3usize) {
            let path = [b"/", name.as_slice()].concat();
            let tags = "shared:1 ".repeat(tags);
            let line = [
                b"9 1 0:5 / ", &escape(&path)[..], b" rw ", tags.as_bytes(), b"- fuse ", &escape(&source), b" ro\n",
            ];
            let MountTable(mounts) = MountTable::parse(&line.concat());
            prop_assert_eq!(mounts.len(), 1);
            prop_assert_eq!(mounts[0].path.clone().into_os_string().into_vec(), path);
            prop_assert_eq!(&mounts[0].source, &String::from_utf8_lossy(&source));
            prop_assert!(mounts[0].fs_read_only);
        }

        #[test]
        fn a_broken_line_spoils_no_other(noise in awkward_bytes()) {
            let table = MountTable::parse(&[&noise, &b"\n"[..], TABLE].concat());
            prop_assert_eq!(table, MountTable::parse(TABLE));
        }
    }
}
