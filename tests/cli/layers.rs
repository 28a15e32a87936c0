//! Holds the source to the layers in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

const LAYERS: [&[&str]; 10] = [
    &["model", "event", "error"],
    &["sys", "index"],
    &["profile", "host", "toolchain", "source", "python", "wheel", "diagnose", "fix"],
    &["workspace", "compile", "site"],
    &["resolve"],
    &["doctor", "plan"],
    &["provision", "run"],
    &["build", "install", "slurm"],
    &["add", "reproduce"],
    &["ui", "cli"],
];
/// The modules in these layers do not import each other.
const INDEPENDENT: [usize; 5] = [2, 3, 6, 7, 8];

/// What each file imports. Files go by their module paths, such as `plan::venv`.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn top(file: &str) -> &str {
    file.split("::").next().unwrap()
}

fn layer(file: &str) -> usize {
    LAYERS.iter().position(|modules| modules.contains(&top(file))).unwrap_or_else(|| panic!("{file} is in no layer"))
}

/// Each file's code, without comments and tests.
fn sources() -> BTreeMap<String, String> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
    let read = |path: std::path::PathBuf| {
        let name = path.to_str()?.strip_prefix(root)?.strip_suffix(".rs")?.trim_end_matches("/mod").replace('/', "::");
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests").next()?.lines().filter(|line| !line.trim().starts_with("//"));
        Some((name, code.collect::<Vec<_>>().join("\n")))
    };
    let all = glob::glob(&format!("{root}**/*.rs")).unwrap().flatten().filter_map(read);
    all.filter(|(name, _)| name != "lib" && name != "main").collect()
}

fn imports(sources: &BTreeMap<String, String>) -> Imports {
    let [group, path] = [r"([\w:]+::)\{([^{}]*)\}", r"\b\w+(::\w+)+"].map(|pattern| Regex::new(pattern).unwrap());
    let of_file = |(file, code): (&String, &String)| {
        // `a::{b, c}` becomes `a::b, a::c`, from the innermost group outwards.
        let mut code = code.clone();
        while let Some(found) = group.captures(&code) {
            let paths: Vec<_> = found[2].split(',').map(|item| format!("{}{}", &found[1], item.trim())).collect();
            code = code.replacen(&found[0], &paths.join(","), 1);
        }
        let target = |path: &str| {
            let mut parts: Vec<_> = file.split("::").collect();
            for part in path.split("::") {
                match part {
                    "crate" => parts.clear(),
                    "super" => _ = parts.pop(),
                    "self" => {}
                    name => parts.push(name),
                }
            }
            (1..=parts.len()).rev().map(|count| parts[..count].join("::")).find(|name| sources.contains_key(name))
        };
        let targets = path.find_iter(&code).filter_map(|path| target(path.as_str())).filter(|other| other != file);
        (file.clone(), targets.collect())
    };
    sources.iter().map(of_file).collect()
}

/// What is left when the files that import nothing, or that nothing imports, are taken away again and again.
fn circles(mut imports: Imports) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|file, others| {
            others.iter().any(|other| before.contains_key(other)) && before.values().any(|others| others.contains(file))
        });
        if imports.len() == before.len() {
            return imports.into_keys().collect();
        }
    }
}

#[test]
fn no_import_goes_against_the_layers() {
    let mut by_module = Imports::new();
    for (file, others) in imports(&sources()) {
        for other in others.iter().filter(|other| top(other) != top(&file)) {
            let (own, theirs) = (layer(&file), layer(other));
            assert!(theirs < own || (theirs == own && !INDEPENDENT.contains(&own)), "{file} imports {other}");
            by_module.entry(top(&file).into()).or_default().insert(top(other).into());
        }
    }
    assert!(by_module["cli"].contains("build"), "no import was read");
    assert_eq!(circles(by_module), [""; 0], "these modules import each other in a circle");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(circles(imports(&sources())), [""; 0]);
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let files = [
        ("a", "mod b; fn f() { b::g() }"),
        ("a::b", "use crate::{d, a::{self as _, c::{X, Y}}};"),
        ("a::c", "fn g() { super::f() }"),
        ("d", "use std::fmt;"),
    ];
    assert_eq!(circles(imports(&files.map(|(name, code)| (name.into(), code.into())).into())), ["a", "a::b", "a::c"]);
}

#[test]
fn printing_spawning_and_files_stay_in_their_places() {
    let with_io: Vec<_> = LAYERS[1..].concat().into_iter().filter(|module| *module != "plan").collect();
    let rules: [(&[&str], &[&str]); 3] = [
        (&["io::stdout", "io::stderr", "println!", "print!"], &["ui", "compile"]),
        (&["process::Command", "duct::", "signal::kill", "signal::{Signal, kill}"], &["sys"]),
        (&["fs_err::", "std::fs::", "Process::new"], &with_io),
    ];
    for (file, code) in sources() {
        for (words, places) in rules {
            let used = words.iter().find(|word| code.contains(**word));
            assert!(used.is_none() || places.contains(&top(&file)), "{file} uses {used:?}");
        }
    }
}
