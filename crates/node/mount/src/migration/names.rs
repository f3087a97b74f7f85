//! The key that rclone would have given a cached file, and the name of a copy that must not replace that.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forebay_fs_api::source::Backend;

/// rclone puts it before a character that would otherwise be read as an escape.
const QUOTE: char = '‛';
/// It leaves room for the suffix in a file name's 255 bytes.
const LONGEST_STEM: usize = 220;

/// The names on disk already have the escapes that all stores share, so this adds only those of one store.
pub fn key(path: &Path, store: Backend) -> String {
    path.iter().map(|name| escape(name.as_bytes(), store)).collect::<Vec<_>>().join("/")
}

fn escape(name: &[u8], store: Backend) -> String {
    let mut escaped = String::new();
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match escapes(store).find(|(plain, symbol)| [*plain, *symbol].contains(&character)) {
                Some((plain, symbol)) if character == plain => escaped.push(symbol),
                Some((_, symbol)) => escaped.extend([QUOTE, symbol]),
                None => escaped.push(character),
            }
        }
        escaped.extend(chunk.invalid().iter().map(|byte| format!("{QUOTE}{byte:02X}")));
    }
    // For Azure, rclone escapes a last period instead of the names `.` and `..`.
    match escaped.as_str() {
        _ if store != Backend::Azure => escaped,
        "．" | "‛．" => escaped,
        "．．" => ".．".into(),
        "‛．‛．" => "．‛．".into(),
        name => match (name.strip_suffix('.'), name.strip_suffix('．')) {
            (Some(stem), _) => format!("{stem}．"),
            (_, Some(stem)) => format!("{stem}‛．"),
            _ => escaped,
        },
    }
}

/// Each character that a store's keys may not hold, with the one that stands for it.
fn escapes(store: Backend) -> impl Iterator<Item = (char, char)> {
    let all = ('\u{1}'..='\u{1f}').zip('␁'..).chain([('\u{7f}', '␡'), ('\\', '＼')]);
    all.filter(move |(plain, _)| store == Backend::Azure || store == Backend::Gcs && matches!(plain, '\r' | '\n'))
}

/// `time` is in seconds since 1970.
pub fn recovered(key: &str, time: i64) -> String {
    let name = key.rfind('/').map_or(0, |slash| slash + 1);
    format!("{}.forebay-recovered-{time}", &key[..key.floor_char_boundary(name + LONGEST_STEM)])
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::*;

    #[test]
    fn each_store_gets_its_own_escapes() {
        let path = [b"a\xff\n\t\\".as_slice(), "␊‛‛／./．．".as_bytes()].concat();
        let of = |store| key(Path::new(OsStr::from_bytes(&path)), store);
        assert_eq!(of(Backend::S3), "a‛FF\n\t\\␊‛‛／./．．");
        assert_eq!(of(Backend::Gcs), "a‛FF␊\t\\‛␊‛‛／./．．");
        assert_eq!(of(Backend::Azure), "a‛FF␊␉＼‛␊‛‛／．/.．");
    }

    #[test]
    fn a_recovered_name_fits_a_file_name() {
        assert_eq!(recovered("a/b.txt", 7), "a/b.txt.forebay-recovered-7");
        assert!(recovered(&format!("a/x{}", "é".repeat(127)), 1_800_000_000).len() <= "a/".len() + 255);
    }
}
