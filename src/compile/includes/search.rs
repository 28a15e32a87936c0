//! Finds every file that one of a compile's `#include` lines could find today.
//!
//! No compiler says which `#include` found a file. Therefore every ending of a file's folder counts as a subfolder that
//! was searched, and every file's name as one that was looked for there. That finds too much, which can only cost a compile.

use std::collections::BTreeMap;
use std::sync::Arc;

use camino::{Utf8Component, Utf8Path};
use rustc_hash::{FxHashMap, FxHashSet};

/// The names that a compile may have looked for.
#[derive(Default)]
pub struct Candidates<'a> {
    file_names: FxHashSet<&'a str>,
    subfolders: Subfolders<'a>,
}

/// Relative paths of folders, as a tree of their components.
#[derive(Default)]
struct Subfolders<'a>(FxHashMap<&'a str, Self>);

impl<'a> Subfolders<'a> {
    fn add(&mut self, parts: impl Iterator<Item = &'a str>) {
        parts.fold(self, |folders, part| folders.0.entry(part).or_default());
    }
}

/// The names in each folder that was searched, whether or not it exists, by the path that led to it.
pub type Listings = BTreeMap<String, Arc<[String]>>;

impl<'a> Candidates<'a> {
    /// Adds the files that were read in one folder.
    pub fn add_read(&mut self, folder: &'a Utf8Path, names: &'a [String]) {
        self.file_names.extend(names.iter().map(String::as_str));
        let plain = folder.components().rev().take_while(|part| matches!(part, Utf8Component::Normal(_)));
        let reversed: Vec<_> = plain.map(|part| part.as_str()).collect();
        for length in 1..=reversed.len() {
            self.subfolders.add(reversed[..length].iter().rev().copied());
        }
    }

    /// Adds a name as it stands in an `#include`.
    pub fn add_name(&mut self, name: &'a Utf8Path) {
        self.file_names.extend(name.file_name());
        self.subfolders.add(name.parent().into_iter().flatten().filter(|part| *part != "."));
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.file_names.contains(name)
    }

    /// Lists each folder once, which is far cheaper than asking for each name in each folder.
    pub fn search<'f>(
        &self,
        folders: impl Iterator<Item = &'f String>,
        mut list: impl FnMut(&str) -> Arc<[String]>,
    ) -> Listings {
        let mut listings = Listings::new();
        let mut pending: Vec<_> = folders.map(|folder| (folder.clone(), &self.subfolders)).collect();
        while let Some((folder, subfolders)) = pending.pop() {
            let names = listings.entry(folder.clone()).or_insert_with(|| list(&folder));
            for name in names.iter().map(String::as_str).chain([".."]) {
                if let Some(inner) = subfolders.0.get(name) {
                    pending.push((Utf8Path::new(&folder).join(name).into(), inner));
                }
            }
        }
        listings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ending_of_a_folder_is_searched_below_each_start() {
        let (mut wanted, names) = (Candidates::default(), ["v.h".to_owned()]);
        wanted.add_read("/opt/lib/detail".into(), &names);
        wanted.add_name("../up/w.h".into());
        let list = |folder: &str| -> Arc<[String]> {
            let names = match folder {
                "first" => "detail lib other",
                "first/lib" => "detail",
                "first/.." => "up",
                _ => "",
            };
            names.split_whitespace().map(str::to_owned).collect()
        };
        let searched: Vec<_> = wanted.search(["first".to_owned()].iter(), list).into_keys().collect();
        assert_eq!(searched, ["first", "first/..", "first/../up", "first/detail", "first/lib", "first/lib/detail"]);
        assert!(wanted.has_file("v.h") && wanted.has_file("w.h") && !wanted.has_file("detail"));
    }
}
