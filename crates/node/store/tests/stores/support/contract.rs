//! What every store must do.

use forebay_fs_api::store::{Entry, ErrorKind, Kind};

use super::Source;

/// Sorted.
pub(super) const AWKWARD_NAMES: [&str; 6] = [" ends ", "%41+b c", "<&>'\"", "a=1;b,c:d@e", "q?#x", "żółć 数据"];

/// `put` writes an object at a path of the source, which starts empty, or deletes it.
pub fn holds(connect: impl Fn() -> Source, put: impl Fn(&str, Option<&[u8]>)) {
    let large = forebay_testkit::bytes::random(3 << 20).unwrap();
    put("large", Some(&large));
    put("empty", Some(b""));
    put("a/b/deep", Some(b"deep"));
    for name in AWKWARD_NAMES {
        put(&format!("odd +%/{name}"), Some(name.as_bytes()));
    }

    let source = connect();
    assert_eq!(source.requests(), 0);
    let object = source.object("large");
    assert_eq!(source.read("large", &object, 1000..(2 << 20)).unwrap(), large[1000..(2 << 20)]);
    assert!(source.requests() <= 3, "{} requests", source.requests());
    assert!(((2 << 20) - 1000..(2 << 20) + 4096).contains(&source.bytes()), "{} bytes", source.bytes());
    assert_eq!(source.read("large", &object, object.size - 1..object.size).unwrap(), large[large.len() - 1..]);
    assert!(object.modified > 1_700_000_000);

    assert_eq!(source.names(""), ["a/", "empty", "large", "odd +%/"]);
    assert_eq!(source.names("a"), ["b/"]);
    assert_eq!(source.names("odd +%"), AWKWARD_NAMES);
    let odd = AWKWARD_NAMES.map(|name| format!("odd +%/{name}"));
    assert_eq!(source.all_names(), [&["a/b/deep", "empty", "large"].map(String::from)[..], &odd].concat());
    for (path, name) in odd.iter().zip(AWKWARD_NAMES) {
        assert_eq!(source.text(path), name);
    }
    for entry in source.list("").unwrap() {
        if let Entry::Named(name, Kind::File(listed)) = entry {
            assert!(listed.is_same_version(&source.object(&name)), "{name}");
        }
    }
    for (path, kind) in [("", Some(Kind::Folder)), ("a/b", Some(Kind::Folder)), ("larg", None), ("a/../large", None)] {
        assert_eq!(source.lookup(path).unwrap(), kind, "{path:?}");
    }

    // The same size, so that only the version tells.
    put("large", Some(&vec![7; large.len()]));
    assert_eq!(source.read("large", &object, 0..10).unwrap_err().kind, ErrorKind::Changed);
    let object = source.object("large");
    assert_eq!(source.read("large", &object, 0..3).unwrap(), [7; 3]);
    put("large", None);
    assert_eq!(source.read("large", &object, 0..3).unwrap_err().kind, ErrorKind::Changed);
    assert_eq!(source.lookup("large").unwrap(), None);
}
