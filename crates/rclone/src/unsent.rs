//! Finds the files that the store does not have yet, from rclone's own notes on disk.
//!
//! For each cached file rclone keeps a JSON note in a parallel tree: whether the file is `Dirty`,
//! and which byte ranges (`Rs`) are present. It rewrites the note, in place, on open, on the first
//! change, on the last close and after the upload, so a kill can leave it stale or empty.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::error::{Doing, Result};

/// A cached file and its note, or a folder of each.
#[derive(Clone)]
pub(crate) struct Files {
    pub data: PathBuf,
    pub meta: PathBuf,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Note {
    dirty: bool,
    size: i64,
    rs: Option<Vec<Range>>,
    #[serde(flatten)]
    rest: Map<String, Json>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Range {
    pos: i64,
    size: i64,
}

impl Files {
    /// How many files are unsent or may be, open ones included.
    pub(crate) fn count_unsent(&self) -> Result<usize> {
        let mut count = 0;
        self.each(&mut |file| {
            count += usize::from(match file.note()? {
                Some(note) => note.dirty,
                None => file.is_whole()?,
            });
            Ok(())
        })?;
        Ok(count)
    }

    /// Brings the notes of files that were open at a kill up to date, and returns the files that
    /// lost their note and may be unsent. rclone deletes those when it loads the cache.
    pub(crate) fn repair(&self) -> Result<Vec<Self>> {
        let mut orphans = Vec::new();
        self.each(&mut |file| {
            match file.note()? {
                Some(note) if note.dirty => file.claim_growth(note)?,
                None if file.is_whole()? => orphans.push(file.clone()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(orphans)
    }

    /// Gives a file with no note to rclone as unsent, under `name` in the same folder.
    pub(crate) fn requeue_as(&self, name: &OsStr) -> Result<()> {
        let requeue = || {
            let size = length(&self.data)?;
            let note = Note { dirty: true, size, rs: Some(vec![Range { pos: 0, size }]), ..Note::default() };
            write_note(&self.meta.with_file_name(name), &note)?;
            fs::rename(&self.data, self.data.with_file_name(name))
        };
        requeue().doing("rescue", &self.data)
    }

    fn each(&self, visit: &mut impl FnMut(&Self) -> io::Result<()>) -> Result<()> {
        let entries = fs::read_dir(&self.data).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = match entries {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            entries => entries.doing("list", &self.data)?,
        };
        for entry in entries {
            let child = Self { data: entry.path(), meta: self.meta.join(entry.file_name()) };
            if entry.file_type().doing("inspect", &child.data)?.is_dir() {
                child.each(visit)?;
            } else {
                visit(&child).doing("inspect", &child.data)?;
            }
        }
        Ok(())
    }

    fn note(&self) -> io::Result<Option<Note>> {
        match fs::read(&self.meta) {
            Ok(bytes) => Ok(serde_json::from_slice(&bytes).ok()),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// A file that was open has grown past its note. rclone would take the new part for missing
    /// and fill it from the old object; but only a writer can have put bytes there.
    fn claim_growth(&self, mut note: Note) -> io::Result<()> {
        let length = length(&self.data)?;
        if length <= note.size {
            return Ok(());
        }
        let mut ranges = note.rs.take().unwrap_or_default();
        let mut start = note.size;
        while let Some(last) = ranges.pop_if(|last| last.pos.saturating_add(last.size) >= start) {
            start = start.min(last.pos);
        }
        ranges.push(Range { pos: start, size: length - start });
        write_note(&self.meta, &Note { size: length, rs: Some(ranges), ..note })
    }

    /// A written file is completed before its note is saved; one with holes was only being read.
    fn is_whole(&self) -> io::Result<bool> {
        let file = match File::open(&self.data) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        let length = file.metadata()?.len();
        Ok(!rustix::fs::seek(file, rustix::fs::SeekFrom::Hole(0)).is_ok_and(|hole| hole < length))
    }
}

fn length(path: &Path) -> io::Result<i64> {
    i64::try_from(fs::metadata(path)?.len()).map_err(io::Error::other)
}

fn write_note(path: &Path, note: &Note) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    // rclone removes a leftover draft, as a note with no file.
    let draft = path.with_file_name(".forebay-note");
    fs::write(&draft, serde_json::to_vec(note)?)?;
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cache(files: &[(&str, &str, String)]) -> (tempfile::TempDir, Files) {
        let root = tempfile::tempdir().unwrap();
        let cache = Files { data: root.path().join("d"), meta: root.path().join("m") };
        for (name, data, note) in files {
            for (path, content) in [(cache.data.join(name), *data), (cache.meta.join(name), note)] {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, content).unwrap();
            }
        }
        (root, cache)
    }

    fn note(dirty: bool, size: i64, ranges: &[(i64, i64)]) -> String {
        let ranges: Vec<_> = ranges.iter().map(|(p, s)| json!({"Pos": p, "Size": s})).collect();
        json!({"Dirty": dirty, "Size": size, "Rs": ranges, "Fingerprint": "f"}).to_string()
    }

    #[test]
    fn dirty_files_count_even_when_empty() {
        let (_root, cache) = cache(&[
            ("read", "abc", note(false, 3, &[(0, 3)])),
            ("a/b/written", "abc", note(true, 3, &[(0, 3)])),
            ("empty", "", note(true, 0, &[])),
        ]);
        assert_eq!(cache.count_unsent().unwrap(), 2);
    }

    #[test]
    fn what_an_open_file_grew_by_is_marked_present() {
        let (_root, cache) = cache(&[
            ("rewritten", "0123456789", note(true, 0, &[])),
            ("appended", "0123456789", note(true, 6, &[(0, 2), (6, 1)])),
        ]);
        cache.repair().unwrap();
        for (name, ranges) in [("rewritten", &[(0, 10)][..]), ("appended", &[(0, 2), (6, 4)])] {
            let found: Json = serde_json::from_slice(&fs::read(cache.meta.join(name)).unwrap()).unwrap();
            assert_eq!(found, note(true, 10, ranges).parse::<Json>().unwrap());
        }
    }

    #[test]
    fn a_whole_file_with_a_torn_note_counts_and_can_be_requeued() {
        let (_root, cache) = cache(&[("whole", "abc", String::new()), ("holes", "", String::new())]);
        File::create(cache.data.join("holes")).unwrap().set_len(1 << 20).unwrap();
        assert_eq!(cache.count_unsent().unwrap(), 1);
        let [orphan] = &cache.repair().unwrap()[..] else { panic!("not one orphan") };
        orphan.requeue_as("copy".as_ref()).unwrap();
        assert_eq!(fs::read_to_string(cache.data.join("copy")).unwrap(), "abc");
        assert_eq!((cache.count_unsent().unwrap(), cache.repair().unwrap().len()), (1, 0));
    }
}
