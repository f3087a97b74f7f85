//! A mock store that outlives its process, as a real one does: each change is in a folder before it is answered.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use forebay_fs::mock::{Contents, MockObject, State};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The bytes of each version and part are in a file, which its seed or tag names.
#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    objects: BTreeMap<String, MockObject>,
    tags: BTreeMap<String, Vec<String>>,
    tokens: BTreeMap<u64, String>,
    numbers: u64,
}

/// Loads what the folder has, and keeps it up to date.
pub fn keep_in(folder: &Path, state: &mut State) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let manifest: Manifest = match fs::read(folder.join("manifest")) {
        Ok(text) => serde_json::from_slice(&text)?,
        Err(_) => Manifest::default(),
    };
    state.contents = Contents { objects: manifest.objects, numbers: manifest.numbers, ..Contents::default() };
    for (seed, token) in manifest.tokens {
        state.contents.written.insert(seed, (token, fs::read(folder.join(seed.to_string()))?.into()));
    }
    for (upload, tags) in manifest.tags {
        let parts = tags.into_iter().map(|tag| Ok((tag.clone(), fs::read(folder.join(tag))?.into())));
        state.contents.uploads.insert(upload, parts.collect::<io::Result<_>>()?);
    }
    let saved = Mutex::new(blobs(&state.contents).into_keys().collect());
    let folder = folder.to_owned();
    state.observer = Some(Box::new(move |contents| {
        if let Err(error) = save(&folder, contents, &mut saved.lock()) {
            eprintln!("cannot save the store: {error}");
            std::process::exit(1);
        }
    }));
    Ok(())
}

fn blobs(contents: &Contents) -> BTreeMap<String, Bytes> {
    let versions = contents.written.iter().map(|(seed, (_, bytes))| (seed.to_string(), bytes.clone()));
    versions.chain(contents.uploads.values().flat_map(BTreeMap::clone)).collect()
}

fn save(folder: &Path, contents: &Contents, saved: &mut HashSet<String>) -> io::Result<()> {
    let blobs = blobs(contents);
    for (name, bytes) in blobs.iter().filter(|(name, _)| !saved.contains(*name)) {
        fs::write(folder.join(name), bytes)?;
    }
    let manifest = Manifest {
        objects: contents.objects.clone(),
        tags: contents.uploads.iter().map(|(id, parts)| (id.clone(), parts.keys().cloned().collect())).collect(),
        tokens: contents.written.iter().map(|(seed, (token, _))| (*seed, token.clone())).collect(),
        numbers: contents.numbers,
    };
    fs::write(folder.join("manifest.new"), serde_json::to_vec(&manifest)?)?;
    fs::rename(folder.join("manifest.new"), folder.join("manifest"))?;
    let old = std::mem::replace(saved, blobs.into_keys().collect());
    old.difference(saved).try_for_each(|name| fs::remove_file(folder.join(name)))
}
