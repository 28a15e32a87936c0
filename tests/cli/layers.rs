//! Holds the source to the layers in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

const LAYERS: [&[&str]; 6] = [
    &["model", "event", "error"],
    &["sys"],
    &["profile", "host", "source", "python", "governor", "wheel", "diagnose"],
    &["plan"],
    &["doctor", "run", "reproduce", "slurm"],
    &["ui", "cli", "launcher"],
];
const SUBJECTS: usize = 2;

fn layer(module: &str) -> usize {
    LAYERS.iter().position(|modules| modules.contains(&module)).unwrap_or_else(|| panic!("{module} is in no layer"))
}

/// Each file's module, path and code, without comments and tests.
fn sources() -> Vec<(String, String, String)> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
    let read = |path: std::path::PathBuf| {
        let (name, text) = (path.to_str()?.strip_prefix(root)?.to_owned(), std::fs::read_to_string(&path).unwrap());
        let code = text.split("#[cfg(test)]\nmod tests").next()?.lines().filter(|line| !line.trim().starts_with("//"));
        Some((name.split(['/', '.']).next()?.to_owned(), name, code.collect::<Vec<_>>().join("\n")))
    };
    let all = glob::glob(&format!("{root}**/*.rs")).unwrap().flatten().filter_map(read);
    all.filter(|(module, ..)| module != "lib" && module != "main").collect()
}

#[test]
fn no_import_goes_against_the_layers() {
    let (path, known) = (Regex::new(r"crate::(\{[^}]*\}|[a-z_]+)").unwrap(), LAYERS.concat());
    let mut imports: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (module, file, code) in sources() {
        let named = |other: &&&str| {
            path.captures_iter(&code).any(|found| found[1].split(['{', '}', ',', ' ', ':']).any(|word| word == **other))
        };
        for other in known.iter().filter(named).filter(|other| **other != module) {
            let is_allowed =
                layer(other) < layer(&module) || (layer(other) == layer(&module) && layer(other) != SUBJECTS);
            assert!(is_allowed, "{file} imports {other}");
            imports.entry(module.clone()).or_default().insert(other);
        }
    }
    assert!(imports["cli"].contains("run"), "no import was read");
    while let Some(leaf) = imports
        .iter()
        .find(|(_, others)| others.iter().all(|other| !imports.contains_key(*other)))
        .map(|(name, _)| name.clone())
    {
        imports.remove(&leaf);
    }
    assert!(imports.is_empty(), "these import each other in a circle: {imports:?}");
}

#[test]
fn printing_spawning_and_files_stay_in_their_places() {
    let rules: [(&[&str], &[&str]); 3] = [
        (&["io::stdout", "io::stderr", "println!", "print!"], &["ui", "launcher"]),
        (&["process::Command", "duct::", "signal::kill", "signal::{Signal, kill}"], &["sys"]),
        (&["fs_err::", "std::fs::", "Process::new"], &[&["sys"], LAYERS[SUBJECTS], LAYERS[4], LAYERS[5]].concat()),
    ];
    for (module, file, code) in sources() {
        for (words, places) in rules {
            let used = words.iter().find(|word| code.contains(**word));
            assert!(used.is_none() || places.contains(&module.as_str()), "{file} uses {used:?}");
        }
    }
}
