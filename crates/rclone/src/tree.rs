//! Arranges the sources as one tree of rclone's `combine` remotes, each of which is one folder deep.

use std::collections::BTreeMap;

/// The remote and the folder in it that is mounted. rclone names its cache folder after the two,
/// so they are the same for every Dataset, even one whose only mount is at the root.
pub(crate) const TOP: [&str; 2] = ["dataset", "files"];

pub(crate) struct Combine {
    pub name: String,
    pub upstreams: String,
}

/// `leaves` pairs a folder with the remote path that appears there; no folder is inside another.
pub(crate) fn combine(leaves: &[(&[String], String)]) -> Vec<Combine> {
    let mut remotes = Vec::new();
    let root = subtree(leaves, &mut remotes);
    remotes.push(Combine { name: TOP[0].into(), upstreams: upstream(TOP[1], &root) });
    remotes
}

/// rclone's name for a folder of the Dataset.
pub(crate) fn path(folder: &[String]) -> String {
    folder.iter().fold(format!("{}:{}/", TOP[0], TOP[1]), |path, part| path + part + "/")
}

fn subtree(leaves: &[(&[String], String)], remotes: &mut Vec<Combine>) -> String {
    let mut children: BTreeMap<&str, Vec<(&[String], String)>> = BTreeMap::new();
    for (folder, target) in leaves {
        match folder.split_first() {
            Some((first, rest)) => children.entry(first).or_default().push((rest, target.clone())),
            None => return target.clone(),
        }
    }
    let upstreams: Vec<String> =
        children.iter().map(|(name, leaves)| upstream(name, &subtree(leaves, remotes))).collect();
    let name = format!("folder{}", remotes.len());
    let path = format!("{name}:");
    remotes.push(Combine { name, upstreams: upstreams.join(" ") });
    path
}

/// rclone takes this list only as one CSV record with spaces between the fields.
fn upstream(folder: &str, target: &str) -> String {
    format!("\"{}\"", format!("{folder}={target}").replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrange(leaves: &[(&str, &str)]) -> Vec<String> {
        let folders: Vec<Vec<String>> =
            (leaves.iter()).map(|(path, _)| path.split_terminator('/').map(str::to_owned).collect()).collect();
        let leaves: Vec<_> = folders.iter().zip(leaves).map(|(f, l)| (&f[..], l.1.into())).collect();
        combine(&leaves).iter().map(|c| format!("{} {}", c.name, c.upstreams)).collect()
    }

    #[test]
    fn a_sole_mount_at_the_root_needs_no_folder() {
        assert_eq!(arrange(&[("", "s:b/")]), [r#"dataset "files=s:b/""#]);
    }

    #[test]
    fn deep_and_odd_folders_are_nested_and_quoted() {
        assert_eq!(
            arrange(&[("a/x", "s0:b/"), ("q \"r", "s1:b/k=v w/"), ("a/y", "s2:")]),
            [
                r#"folder0 "x=s0:b/" "y=s2:""#,
                r#"folder1 "a=folder0:" "q ""r=s1:b/k=v w/""#,
                r#"dataset "files=folder1:""#,
            ]
        );
    }
}
