//! Tests of the parsed compiler command, and of the rewrites that work on it.

use std::os::unix::ffi::OsStringExt;

use proptest::prelude::*;

use super::*;
use crate::compile::{rewrite, runpath};

fn words(line: &str) -> Vec<OsString> {
    shlex::split(line).unwrap().into_iter().map(OsString::from).collect()
}

fn rewritten(line: &str, role: Role, change: impl Fn(&mut CompilerCommand)) -> Vec<OsString> {
    let mut command = CompilerCommand::parse(&words(line), role, Path::new("/w/a/build"));
    change(&mut command);
    command.words()
}

#[test]
fn work_is_told_from_probes() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.cpp", "a.o", "b c.o", "a.h", "conftest.c"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    std::fs::write(folder.path().join("list"), "a.o 'b c.o'").unwrap();
    let cases = [
        ("-include a.h -c a.cpp -o a.o", Some((Work::Compile, Language::Host, 1))),
        ("-c -x hip a.cpp", Some((Work::Compile, Language::Hip, 1))),
        ("-M a.cpp -o a.d -c", Some((Work::Scan, Language::Host, 1))),
        ("-shared @list -lm -o a.so", Some((Work::Link, Language::Host, 2))),
        ("--version", None),
        ("-E a.cpp", None),
        ("-x c -c /dev/null", None),
        ("-c conftest.c", None),
        ("a.cpp -o CMakeFiles/CMakeScratch/try/a.out", None),
    ];
    for (line, expected) in cases {
        let command = CompilerCommand::parse(&words(line), Role::Compiler, folder.path());
        let found = (!command.is_probe()).then_some((command.work, command.language, command.inputs.len()));
        assert_eq!(found, expected, "{line}");
    }
}

#[test]
fn every_spelling_of_threads_goes_and_nothing_else() {
    let left = |line, role| rewritten(line, role, rewrite::use_one_thread);
    assert_eq!(left("--threads 4 -c -t8 --threads=0 -t 2 -time a.csv", Role::Nvcc), ["-c", "-time", "a.csv"]);
    assert_eq!(left("-parallel-jobs=4 --offload-jobs=2 -t 2", Role::Compiler), ["-t", "2"]);
}

#[test]
fn paths_in_the_work_folder_become_relative_but_for_the_names_of_rules() {
    let line = "-I/w/a/src -isystem /w/b/include -I/usr/include -DHERE=/w/a -Xcompiler -I/w/a/build -Xassembler -I/w/a \
                -MT /w/a/build/x.o -o /w/a/build/x.o -c /w/a/src/x.cpp";
    let expected = "-I../src -isystem ../../b/include -I/usr/include -DHERE=/w/a -Xcompiler -I. -Xassembler -I.. \
                    -MT /w/a/build/x.o -o /w/a/build/x.o -c ../src/x.cpp";
    let shorten = |command: &mut _| rewrite::use_relative_paths(command, Path::new("/w"));
    assert_eq!(rewritten(line, Role::Compiler, shorten), words(expected));
}

#[test]
fn a_runpath_is_padded_to_one_length_however_it_is_spelt() {
    let padding = |line: &str| {
        let line = format!("-shared {line}");
        rewritten(&line, Role::Compiler, runpath::pad).split_off(words(&line).len())
    };
    let usual = padding("-Wl,-rpath,/opt/a");
    assert_eq!(usual.len(), 1);
    for line in ["-Wl,-R/opt/a", "-Xlinker -rpath -Xlinker /opt/a", "-rpath /opt/a", "-Xcompiler -Wl,-rpath=/opt/a"] {
        assert_eq!(padding(line), usual, "{line}");
    }
    assert_eq!(padding("-Wl,-rpath,/opt/abc")[0].len() + 2, usual[0].len());
}

#[test]
fn the_commands_of_real_builds_are_understood() {
    #[derive(serde::Deserialize)]
    struct Real {
        from: String,
        role: Role,
        folder: String,
        line: String,
        work: Work,
        language: String,
        inputs: usize,
        output: String,
    }
    let mut file: std::collections::HashMap<String, Vec<Real>> =
        toml::from_str(include_str!("../fixtures/commands.toml")).unwrap();
    let all = file.remove("command").unwrap();
    assert!(all.len() >= 8);
    for real in all {
        let root = tempfile::tempdir().unwrap();
        let (cwd, words) =
            (root.path().join(&real.folder), words(&real.line.replace("{root}", root.path().to_str().unwrap())));
        // Every word that could name a file does, so only the table of options tells inputs from options' values.
        let could_be_file =
            |word: &&OsString| !word.as_bytes().starts_with(b"-") && Path::new(word).extension().is_some();
        for path in words.iter().filter(could_be_file).map(|word| cwd.join(word)).filter(|path| path.starts_with(&root))
        {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let command = CompilerCommand::parse(&words, real.role, &cwd);
        assert_eq!(command.words(), words, "{}", real.from);
        let output = command.output.as_ref().unwrap().file_name().unwrap().to_str().unwrap();
        assert_eq!(
            (command.is_probe(), command.work, format!("{:?}", command.language), command.inputs.len(), output),
            (false, real.work, real.language, real.inputs, &*real.output),
            "{}",
            real.from
        );
    }
}

/// Options from the table, alone or with a value, and any other bytes.
fn any_word() -> impl Strategy<Value = OsString> {
    let spellings: Vec<_> = options::COMMON.iter().chain(options::NVCC).flat_map(|row| row.2).copied().collect();
    prop_oneof![
        (prop::sample::select(spellings), "(=?[0-9a/]{1,3})?")
            .prop_map(|(option, value)| format!("{option}{value}").into()),
        "[0-9a.-]{0,3}".prop_map(OsString::from),
        prop::collection::vec(any::<u8>(), 0..6).prop_map(OsString::from_vec),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn parsing_and_printing_changes_nothing(words in prop::collection::vec(any_word(), 0..24), is_nvcc: bool) {
        let role = if is_nvcc { Role::Nvcc } else { Role::Compiler };
        prop_assert_eq!(CompilerCommand::parse(&words, role, Path::new("/nonexistent")).words(), words);
    }
}
