use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::*;
use crate::receive::{first_complete, one_transfer};

const ARCHIVE: &str = "metadata-backup-pics-lab.gz";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn destination(volume: &TempDir) -> Destination {
    let directory = volume.path().join("a/b");
    Destination { directory, namespace: "lab".into(), dataset: "pics".into(), uid: None, gid: None }
}

fn wire(frames: impl IntoIterator<Item = Frame>) -> Vec<u8> {
    frames.into_iter().flat_map(Frame::encode).collect()
}

fn backup_of(text: &str) -> Vec<u8> {
    wire([Frame::Data(Vec::new()), Frame::Data(gzip(text)), Frame::Commit(Some([8, 3]))])
}

/// Each file's name, mode and content.
fn files(destination: &Destination) -> Vec<(String, u32, Vec<u8>)> {
    let describe = |entry: fs::DirEntry| {
        let mode = entry.metadata().unwrap().permissions().mode() & 0o777;
        (entry.file_name().into_string().unwrap(), mode, fs::read(entry.path()).unwrap())
    };
    let mut files: Vec<_> = fs::read_dir(&destination.directory).unwrap().flatten().map(describe).collect();
    files.sort();
    files
}

#[test]
fn a_backup_is_two_private_files_with_fluids_names() {
    let volume = tempfile::tempdir().unwrap();
    let destination = destination(&volume);
    for text in ["first", "second"] {
        let progress = one_transfer(&mut &backup_of(text)[..], &destination).unwrap().unwrap();
        assert_eq!((progress.bytes_total, progress.files_total), (gzip(text).len() as i64, 3));
        let summary = b"dataset: \"pics\"\nnamespace: \"lab\"\nufstotal: 8\nfilenum: 3\n".to_vec();
        let expected = [(ARCHIVE.to_owned(), 0o600, gzip(text)), ("pics-lab.yaml".to_owned(), 0o600, summary)];
        assert_eq!(files(&destination), expected);
    }
}

#[test]
fn no_failed_transfer_changes_the_last_good_backup() {
    let volume = tempfile::tempdir().unwrap();
    let destination = destination(&volume);
    one_transfer(&mut &backup_of("good")[..], &destination).unwrap();
    let good = files(&destination);

    let next = backup_of("next");
    for length in 0..next.len() {
        assert!(one_transfer(&mut &next[..length], &destination).unwrap().is_none(), "{length}");
    }
    let archive = gzip("next");
    let mut flipped = archive.clone();
    flipped[archive.len() - 6] ^= 1;
    for (bytes, last, cause) in [
        (archive.clone(), Frame::Abort("no master leads".into()), "no master leads"),
        (archive[..archive.len() - 1].to_vec(), Frame::Commit(None), "damaged"),
        (flipped, Frame::Commit(None), "damaged"),
        (gzip(""), Frame::Commit(None), "damaged"),
        (Vec::new(), Frame::Commit(None), "damaged"),
    ] {
        let failure = one_transfer(&mut &wire([Frame::Data(bytes), last])[..], &destination).unwrap_err();
        assert!(failure.message.contains(cause) && !failure.is_final, "{failure:?}");
    }
    assert_eq!(files(&destination), good);
}

#[test]
fn the_writer_outlasts_a_broken_transfer_and_removes_only_abandoned_drafts() {
    let volume = tempfile::tempdir().unwrap();
    let destination = destination(&volume);
    fs::create_dir_all(&destination.directory).unwrap();
    let long_ago = SystemTime::UNIX_EPOCH;
    for (name, time) in [(".forebay-backup-old", long_ago), (".forebay-backup-new", SystemTime::now()), ("z", long_ago)]
    {
        File::create(destination.directory.join(name)).unwrap().set_modified(time).unwrap();
    }
    let socket = volume.path().join("socket");
    let listener = UnixListener::bind(&socket).unwrap();
    for bytes in [&backup_of("lost")[..20], &backup_of("kept")[..]] {
        UnixStream::connect(&socket).unwrap().write_all(bytes).unwrap();
    }
    first_complete(&listener, &destination).unwrap();
    let files = files(&destination);
    let names: Vec<&str> = files.iter().map(|(name, ..)| name.as_str()).collect();
    assert_eq!(names, [".forebay-backup-new", ARCHIVE, "pics-lab.yaml", "z"]);
    assert_eq!(files[1].2, gzip("kept"));
}

#[test]
fn a_path_that_cannot_be_a_directory_ends_the_attempts() {
    let volume = tempfile::tempdir().unwrap();
    fs::write(volume.path().join("a"), "").unwrap();
    let failure = one_transfer(&mut &backup_of("any")[..], &destination(&volume)).unwrap_err();
    assert!(failure.is_final && failure.message.starts_with("spec.backupPath cannot be written"), "{failure:?}");
}
