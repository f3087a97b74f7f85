//! Which paths one process works on.

use forebay_fs_api::copy::Options;
use regex::RegexSet;

use super::error::{Error, Result};
use super::file::hash;

/// One of the processes that share a copy.
#[derive(Clone, Copy)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    pub fn new(index: u64, count: u64) -> Result<Self> {
        let shard = (index < count).then_some(Self { index, count });
        shard.ok_or_else(|| Error::invalid(format!("--shard: write a number below {count}")))
    }

    /// What decides a path's shard.
    pub fn key(path: &str) -> u64 {
        hash(&[path]) as u64
    }

    pub fn owns(self, key: u64) -> bool {
        key % self.count == self.index
    }
}

pub struct Selection {
    pub shard: Shard,
    include: RegexSet,
    exclude: RegexSet,
}

impl Selection {
    pub fn new(options: &Options, shard: Shard) -> Result<Self> {
        let compile = |name: &str, globs: &[String]| {
            let invalid = |_| Error::invalid(format!("the option {name} has a glob that is too long or malformed"));
            RegexSet::new(globs.iter().map(|glob| to_regex(glob))).map_err(invalid)
        };
        Ok(Self {
            shard,
            include: compile("include", &options.include)?,
            exclude: compile("exclude", &options.exclude)?,
        })
    }

    pub fn selects(&self, path: &str) -> bool {
        (self.shard.count == 1 || self.shard.owns(Shard::key(path)))
            && (self.include.is_empty() || self.include.is_match(path))
            && (self.exclude.is_empty() || !self.exclude.is_match(path))
    }

    /// Whether all in the directory is excluded.
    pub fn prunes(&self, directory: &str) -> bool {
        self.exclude.is_match(&format!("{directory}/"))
    }
}

/// A glob matches a file or one of its directories, at any depth unless it starts with a slash.
fn to_regex(glob: &str) -> String {
    let (start, glob) = glob.strip_prefix('/').map_or(("(^|/)", glob), |glob| ("^", glob));
    let (end, mut rest) = glob.strip_suffix('/').map_or(("($|/)", glob), |glob| ("/", glob));
    let mut regex = format!("(?s){start}");
    while let Some(first) = rest.chars().next() {
        let wildcards = [("**/", "(.*/)?"), ("**", ".*"), ("*", "[^/]*"), ("?", "[^/]")];
        let class = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|(class, _)| !class.is_empty());
        if let Some((wildcard, meaning)) = wildcards.into_iter().find(|(wildcard, _)| rest.starts_with(wildcard)) {
            regex += meaning;
            rest = &rest[wildcard.len()..];
        } else if let Some((class, after)) = class {
            let (negation, class) = class.strip_prefix(['!', '^']).map_or(("", class), |class| ("^/", class));
            regex += &format!("[{negation}{}]", regex::escape(class).replace("\\-", "-"));
            rest = after;
        } else {
            regex += &regex::escape(&rest[..first.len_utf8()]);
            rest = &rest[first.len_utf8()..];
        }
    }
    regex + end
}

#[cfg(test)]
mod tests {
    use super::*;

    fn including(glob: &str) -> Result<Selection> {
        Selection::new(&Options { include: vec![glob.into()], ..Options::default() }, Shard::new(0, 1)?)
    }

    #[test]
    fn a_glob_matches_a_file_or_one_of_its_directories() {
        for (glob, matched, unmatched) in [
            ("*.jpg", "a/b.jpg", "a/b.jpgx"),
            ("/a", "a/b", "x/a/b"),
            ("tmp/", "x/tmp/y", "x/tmp"),
            ("/a/*.x", "a/b.x", "a/b/c.x"),
            ("/a/**/c", "a/c", "b/a/c"),
            ("part-[0-3]?", "part-2é", "part-4a"),
            ("[!a]", "b", "a"),
            ("a+(b)[", "a+(b)[", "aab"),
        ] {
            let selection = including(glob).unwrap();
            assert!(selection.selects(matched) && !selection.selects(unmatched), "{glob}");
        }
    }

    #[test]
    fn any_glob_is_compiled_or_refused() {
        let alphabet: Vec<char> = "a/*?[]!^-\\é.(".chars().collect();
        for seed in 0..200 {
            let digits = hash(&[&seed.to_string()]).to_le_bytes();
            let glob: String = digits[..7].iter().map(|digit| alphabet[usize::from(*digit) % alphabet.len()]).collect();
            assert!(including(&glob).is_ok() || glob.contains('['), "{glob}");
        }
    }

    #[test]
    fn each_path_belongs_to_one_shard() {
        let shards = [0, 1, 2].map(|index| Selection::new(&Options::default(), Shard::new(index, 3).unwrap()).unwrap());
        let paths: Vec<String> = (0..300).map(|number| format!("a/{number}")).collect();
        assert!(paths.iter().all(|path| shards.iter().filter(|shard| shard.selects(path)).count() == 1));
        assert!(shards.iter().all(|shard| paths.iter().filter(|path| shard.selects(path)).count() > 70));
        assert!(Shard::new(3, 3).is_err());
    }
}
