//! A configured tree is kept after an edit, and the rerun still gives what a clean build would.

use crate::support::{Outcome, Sandbox};

/// A CMake project that installs the program `p`. Each configure run adds a line to the file `configured`.
fn project(more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    // The pause stands for a code generator, and keeps the compiles clear of the end of configuring.
    let lists = format!(
        "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nfile(APPEND \"{}\" \"once\\n\")\n\
         add_custom_target(pause COMMAND sleep 0.5)\n\
         add_executable(p main.c value.c)\nadd_dependencies(p pause)\ninstall(TARGETS p)\n{more}",
        sandbox.path("configured")
    );
    sandbox.write("p/CMakeLists.txt", lists);
    sandbox.write("p/main.c", "#include <stdio.h>\nextern int value;\nint main(void) { printf(\"%d\", value); }\n");
    sandbox.write("p/value.c", "int value = 1;\n");
    sandbox.write("wheelkiln.toml", "[component.p]\nsource.path = 'p'");
    sandbox.build(&[]);
    sandbox
}

fn edit(sandbox: &Sandbox, value: &str) -> Outcome {
    sandbox.write("p/value.c", format!("int value = {value};\n"));
    let build = sandbox.build(&[]);
    assert_eq!(sandbox.sh(".wheelkiln/components/p/prefix/bin/p"), value);
    build
}

fn configure_runs(sandbox: &Sandbox) -> usize {
    sandbox.read("configured").lines().count()
}

fn installed(sandbox: &Sandbox, name: &str) -> String {
    sandbox.read(&format!(".wheelkiln/components/p/prefix/share/{name}"))
}

#[test]
fn edits_compile_one_file_and_do_not_configure() {
    needs!("cc", "cmake", "ninja");
    let sandbox = project("");
    for value in ["2", "3"] {
        assert_eq!(edit(&sandbox, value).compiled(), [("value.c".into(), false)]);
    }
    assert_eq!(configure_runs(&sandbox), 1);
}

#[test]
fn a_new_file_or_one_that_configuring_read_gets_a_new_tree() {
    needs!("cc", "cmake", "ninja");
    let sandbox = project(
        "file(READ value.c text)\nfile(WRITE ${CMAKE_BINARY_DIR}/copy \"${text}\")\ninstall(FILES ${CMAKE_BINARY_DIR}/copy TYPE DATA)",
    );
    edit(&sandbox, "2");
    assert_eq!((installed(&sandbox, "copy").as_str(), configure_runs(&sandbox)), ("int value = 2;\n", 2));
    sandbox.write("p/notes.txt", "");
    sandbox.build(&[]);
    assert_eq!(configure_runs(&sandbox), 3);
}

#[test]
fn a_size_that_was_taken_without_opening_the_file_is_taken_again() {
    needs!("cc", "cmake", "ninja");
    for measure in [
        "file(SIZE ${CMAKE_SOURCE_DIR}/value.c size)",
        "execute_process(COMMAND stat --printf=%s ${CMAKE_SOURCE_DIR}/value.c OUTPUT_VARIABLE size)",
    ] {
        let sandbox = project(&format!(
            "{measure}\nfile(WRITE ${{CMAKE_BINARY_DIR}}/size ${{size}})\ninstall(FILES ${{CMAKE_BINARY_DIR}}/size TYPE DATA)"
        ));
        edit(&sandbox, "1000");
        assert_eq!(installed(&sandbox, "size"), "18", "{measure}");
    }
}

#[test]
fn a_tree_in_which_somebody_has_worked_is_not_kept() {
    needs!("cc", "cmake", "ninja");
    let sandbox =
        project("file(WRITE ${CMAKE_BINARY_DIR}/data/one 1)\ninstall(DIRECTORY ${CMAKE_BINARY_DIR}/data TYPE DATA)");
    sandbox.sh("echo 2 > .wheelkiln/components/p/build/data/two");
    edit(&sandbox, "2");
    assert_eq!(
        (sandbox.sh("ls .wheelkiln/components/p/prefix/share/data").as_str(), configure_runs(&sandbox)),
        ("one", 2)
    );
}

#[test]
fn what_follows_from_an_edit_is_made_again_though_cmake_does_not_know_it() {
    needs!("cc", "cmake", "ninja");
    let sandbox = project(
        "add_custom_command(OUTPUT printed COMMAND ./p > printed)\n\
         add_custom_command(OUTPUT copy COMMAND cp ${CMAKE_SOURCE_DIR}/value.c copy)\n\
         add_custom_target(late ALL DEPENDS printed copy)\nadd_dependencies(late p)\n\
         install(FILES ${CMAKE_BINARY_DIR}/printed ${CMAKE_BINARY_DIR}/copy TYPE DATA)",
    );
    edit(&sandbox, "2");
    assert_eq!([installed(&sandbox, "printed"), installed(&sandbox, "copy")], ["2", "int value = 2;\n"]);
    assert_eq!(configure_runs(&sandbox), 1);
}

#[test]
fn a_build_that_cannot_run_twice_is_done_again_in_a_new_tree_and_never_kept_again() {
    needs!("cc", "cmake", "ninja");
    for command in ["echo line >> list", "mkdir once COMMAND echo line > list"] {
        let sandbox = project(&format!(
            "add_custom_target(early COMMAND {command})\nadd_dependencies(pause early)\n\
             install(FILES ${{CMAKE_BINARY_DIR}}/list TYPE DATA)"
        ));
        edit(&sandbox, "2").says(&["built again in a new tree"]);
        assert_eq!(installed(&sandbox, "list"), "line\n");
        assert!(!edit(&sandbox, "3").stdout.contains("built again"));
        assert_eq!((installed(&sandbox, "list").as_str(), configure_runs(&sandbox)), ("line\n", 3));
    }
}

#[test]
fn a_file_that_was_begun_before_the_edited_one_was_read_keeps_its_first_part() {
    needs!("cc", "cmake", "ninja");
    let sandbox = project(
        "add_custom_command(OUTPUT begun COMMAND echo first >> list COMMAND touch begun)\n\
         add_custom_target(early DEPENDS begun)\nadd_dependencies(pause early)\n\
         add_custom_command(TARGET p POST_BUILD COMMAND echo second >> list)\n\
         install(FILES ${CMAKE_BINARY_DIR}/list TYPE DATA)",
    );
    edit(&sandbox, "2");
    assert_eq!(installed(&sandbox, "list"), "first\nsecond\n");
}

#[test]
fn a_file_that_only_the_old_source_had_removed_is_there_again() {
    needs!("cc", "cmake", "ninja");
    for remove in ["rm data/one", "mv data/one data/other"] {
        let sandbox = project(&format!(
            "file(WRITE ${{CMAKE_BINARY_DIR}}/data/one 1)\ninstall(DIRECTORY ${{CMAKE_BINARY_DIR}}/data TYPE DATA)\n\
             add_custom_command(TARGET p POST_BUILD COMMAND sh -c \"./p | grep -q 2 || {remove}\" VERBATIM)"
        ));
        edit(&sandbox, "2");
        assert_eq!(sandbox.sh("ls .wheelkiln/components/p/prefix/share/data"), "one", "{remove}");
    }
}

#[test]
fn a_generators_undeclared_header_that_the_rollback_removed_gets_a_new_tree() {
    needs!("cc", "cmake", "ninja");
    let sandbox = project(
        "file(WRITE ${CMAKE_BINARY_DIR}/more.c \"#include \\\"made.h\\\"\")\n\
         add_custom_command(OUTPUT stamp COMMAND touch stamp COMMAND sleep 0.5 \
             COMMAND cp ${CMAKE_SOURCE_DIR}/value.c made.h)\n\
         add_custom_target(made DEPENDS stamp)\nadd_dependencies(pause made)\n\
         add_library(more OBJECT ${CMAKE_BINARY_DIR}/more.c)\nadd_dependencies(more made)",
    );
    edit(&sandbox, "2").says(&["built again in a new tree"]);
}

#[test]
fn a_compile_error_is_reported_once_and_a_changed_outside_file_is_not_missed() {
    needs!("cc", "cmake", "ninja");
    let sandbox = project("");
    sandbox.write("p/value.c", "#error not yet\n");
    let failed = sandbox.run(&["build", "--json"]);
    assert_eq!((failed.status, failed.compiled().len(), configure_runs(&sandbox)), (Some(1), 1, 1));

    sandbox.write("site/extra.h", "#define EXTRA 0\n");
    let main = format!("#include \"{}\"\n{}", sandbox.path("site/extra.h"), sandbox.read("p/main.c"));
    sandbox.write("p/main.c", main.replace("value)", "value + EXTRA)"));
    edit(&sandbox, "2");
    sandbox.write("site/extra.h", "#define EXTRA 10\n");
    sandbox.write("p/value.c", "int value = 3;\n");
    sandbox.build(&[]);
    assert_eq!(sandbox.sh(".wheelkiln/components/p/prefix/bin/p"), "13");
}

/// The project as a script would build it, which packs `files` as they were when it began, and the program.
fn with_script(files: &str, configure: &str) -> Sandbox {
    let sandbox = project("file(WRITE ${CMAKE_SOURCE_DIR}/generated.txt 1)");
    sandbox.fixture("pack", "p");
    sandbox.write("p/notes.txt", "first");
    let script = format!("files=$(echo {files}); {configure}; ninja -Cb; python pack.py demo b/p $files");
    sandbox.write(
        "wheelkiln.toml",
        format!("[component.p]\nsource.path = 'p'\nscript = '{script}'\ncheck.imports = false"),
    );
    sandbox.build(&[]);
    sandbox
}

#[test]
fn a_script_that_configures_once_keeps_its_tree_and_packs_an_edited_file() {
    needs!("cc", "cmake", "ninja");
    let sandbox = with_script("notes.txt", "if test -e b; then mkdir __pycache__; else cmake -GNinja -Bb; fi");
    sandbox.sh("echo 'int value = 2;' > p/value.c; echo second > p/notes.txt");
    assert!(!sandbox.build(&[]).stdout.contains("built again"));
    assert!(sandbox.read("artifacts/logs/p/build.log").contains("keeping the configured tree"));
    assert_eq!(sandbox.packed_text("notes.txt"), "second");
}

#[test]
fn a_script_that_packs_what_its_first_run_left_gets_a_new_tree() {
    needs!("cc", "cmake", "ninja");
    let sandbox = with_script("*.txt", "test -e b || cmake -GNinja -Bb");
    sandbox.write("p/value.c", "int value = 2;\n");
    sandbox.build(&[]).says(&["built again in a new tree", "generated.txt"]);
    assert!(!sandbox.sh("python3 -m zipfile -l artifacts/*.whl").contains("generated.txt"));
}

#[test]
fn the_header_lists_of_find_hip_do_not_make_a_kept_tree_configure_again() {
    needs!("cc", "cmake", "ninja");
    let sandbox = project(
        "set(list ${CMAKE_BINARY_DIR}/a.hip.o.depend)\nfile(WRITE ${list} \"\")\ninclude(${list})\n\
         add_custom_command(TARGET p POST_BUILD COMMAND cp -n ${list} ${list}.new COMMAND rm ${list} COMMAND mv ${list}.new ${list})",
    );
    for value in ["2", "3"] {
        edit(&sandbox, value);
    }
    assert_eq!(configure_runs(&sandbox), 1);
}
