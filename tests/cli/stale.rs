//! Changes that upstream's own build would miss.

use crate::support::Sandbox;

#[test]
fn an_edit_to_a_cmake_default_takes_effect() {
    needs!("cmake", "ninja", "c++");
    let sandbox = Sandbox::new();
    sandbox.write("p/CMakeLists.txt", "project(p NONE)\noption(FLASH x ON)\nfile(WRITE ${CMAKE_BINARY_DIR}/flash ${FLASH})\ninstall(FILES ${CMAKE_BINARY_DIR}/flash TYPE DATA)");
    for value in ["ON", "OFF"] {
        sandbox.write("wheelkiln.toml", format!("[component.p]\nsource.path = 'p'\nedits = [{{ file = 'CMakeLists.txt', find = 'x ON', replace = 'x {value}' }}]"));
        sandbox.build(&[]).says(&["makes no wheel"]);
        assert_eq!(sandbox.read(".wheelkiln/components/p/prefix/share/flash"), value);
    }
}

#[test]
fn a_source_file_that_the_build_changed_is_restored() {
    let sandbox = Sandbox::with_demo("script = 'cat more >> demo.py; sh build/lib/helper'");
    sandbox.write("source/build/lib/helper", "python pack.py demo demo.py");
    for more in ["a = 1", "a = 2"] {
        sandbox.write("source/more", more);
        sandbox.build(&[]);
        assert_eq!(sandbox.packed_text("demo.py"), format!("value = 1\n{more}"));
    }
}

#[test]
fn a_link_out_of_the_folder_counts_as_what_it_leads_to() {
    let sandbox = Sandbox::with_demo("");
    sandbox.sh("ln -sf ../shared.py source/demo.py; ln -s .. source/up");
    for text in ["value = 5", "value = 6"] {
        sandbox.write("shared.py", text);
        sandbox.build(&[]);
        assert_eq!(sandbox.packed_text("demo.py"), text);
    }
}

#[test]
fn a_requirement_in_a_local_file_is_installed_again_when_it_changes() {
    let sandbox = Sandbox::with_demo(
        "requires = ['./vendor/tool-1.0-py3-none-any.whl']\nscript = 'python -m tool > seen; python pack.py demo seen'",
    );
    for number in ["1", "2"] {
        sandbox.sh(&format!("cd source; echo 'print({number})' > tool.py; python3 pack.py tool tool.py; rm -rf tool.py vendor; mv dist vendor"));
        sandbox.build(&[]);
        assert_eq!(sandbox.packed_text("seen"), number);
    }
}

#[test]
fn git_works_in_the_build_after_the_cache_has_moved_and_an_update_has_failed() {
    needs!("git");
    let sandbox = Sandbox::with_demo("");
    let commit = sandbox.commit("source");
    sandbox.demo_profile("{ git = 'source' }", "script = 'git log --format=%H > seen; python pack.py demo seen'");
    sandbox.build(&[]);
    sandbox.sh("mv cache moved; rm -rf source");
    sandbox.run(&["build", "--cache", "moved", "--update"]).fails(2, &["cannot read the git repository"]);
    assert!(sandbox.build(&["--cache", "moved"]).ran().contains(&"build".to_owned()));
    assert_eq!(sandbox.packed_text("seen"), commit);
}

/// A profile that compiles `main.c` with `options`, and packs what the program prints as `seen`.
fn with_program(options: &str, more: &str) -> Sandbox {
    let script = format!("cc {options} -c main.c; cc main.o $LIBS -o main; ./main > seen; python pack.py demo seen");
    let sandbox = Sandbox::with_demo(&format!("script = '{script}'\n{more}"));
    sandbox.write("source/main.c", "#include <stdio.h>\n#include <v.h>\nint main(void) { printf(\"%d\", V); }\n");
    sandbox
}

fn seen(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.build(args);
    sandbox.packed_text("seen")
}

#[test]
fn a_header_that_shadows_another_is_compiled_whichever_cache_has_the_object() {
    needs!("cc", "ccache");
    let sandbox = with_program("-MD -Ifirst -Isecond", "");
    sandbox.write("source/second/v.h", "#define V 1\n");
    assert_eq!(seen(&sandbox, &[]), "1");
    sandbox.write(
        "source/first/v.h",
        "#define HAS(name) __has_include(name)\n#if 0 || \\\n HAS(<w.h>)\n#define V 3\n#else\n#define V 2\n#endif\n",
    );
    assert_eq!(seen(&sandbox, &["--work", "new"]), "2");
    assert_eq!(seen(&sandbox, &[]), "2");
    sandbox.write("source/second/w.h", "");
    assert_eq!(seen(&sandbox, &[]), "3");
}

#[test]
fn a_file_that_the_compiler_does_not_list_is_an_input_too() {
    needs!("gcc");
    let once = "echo '#pragma once\n#undef V\n#define V 1' | tee i/v.h > j/v.h; touch -r i/v.h j/v.h";
    let link =
        "echo '#include <p.h>\n#include <q.h>' > i/v.h; echo '#pragma once\n#define V 1' > i/p.h; ln -s p.h i/q.h";
    let built =
        "echo '#define HAS(x) __has_include(<x.h>)\n#if HAS(new)\n#define V 2\n#else\n#define V 1\n#endif' > i/v.h";
    let passed_on = "echo '#define HAS(x) __has_include(x)\n#define NAME(x) <x.h>' > i/has.h
        echo '#include <has.h>\n#if HAS(NAME(new))\n#define V 2\n#else\n#define V 1\n#endif' > i/v.h";
    let assembler = "echo '#!/bin/sh\nfor last; do :; done; sed -i s/777/1/ \"$last\"; exec /usr/bin/as \"$@\"' > i/as; chmod +x i/as";
    let cases = [
        ("-Ii -include j/v.h -include i/v.h", once, "sed -i s/1/2/ i/v.h"),
        ("-Ii", link, "rm i/q.h; echo '#undef V\n#define V 2' > i/q.h"),
        ("-Ii", built, "touch i/new.h"),
        ("-Ii", passed_on, "touch i/new.h"),
        ("-Ii -Wp,@j/list", "touch i/v.h; echo -DV=1 > j/list", "echo -DV=2 > j/list"),
        ("-Ii/z -Ij/z", "echo '#include <../w.h>' > j/z/v.h; echo '#define V 1' > j/w.h", "echo '#define V 2' > i/w.h"),
        ("-Bi/ -Ij -DV=777", &format!("touch j/v.h; {assembler}"), "sed -i s,/1/,/2/, i/as"),
    ];
    for (options, set_up, change) in cases {
        let sandbox = with_program(options, "");
        sandbox.sh(&format!("cd source; mkdir -p i/z j/z; touch i/z/keep; {set_up}"));
        assert_eq!(seen(&sandbox, &[]), "1", "{options}");
        sandbox.sh(&format!("cd source; {change}"));
        assert_eq!(seen(&sandbox, &[]), "2", "{options}");
    }
}

#[test]
fn a_precompiled_header_follows_its_files_with_a_bare_dependency_option() {
    needs!("c++", "ccache");
    let script = "script = 'c++ -I. -MD -c a.cpp -o a.o; c++ a.o -o a; ./a > seen; python pack.py demo seen'";
    let sandbox = Sandbox::with_demo(&format!("{script}\nprecompile = [{{ files = '*.cpp', include = 'v.h' }}]"));
    sandbox.write("source/a.cpp", "#include <cstdio>\nint main() { std::printf(\"%d\", V); }\n");
    for value in ["1", "2"] {
        sandbox.write("source/v.h", format!("#define V {value}\n"));
        assert_eq!(seen(&sandbox, &["--work", value]), value);
    }
}

#[test]
fn a_header_or_library_outside_the_source_is_an_input() {
    needs!("cc", "ar");
    let sandbox = with_program("", "");
    let library = |value: u8| {
        sandbox.sh(&format!(
            "cd site; echo 'int f(void) {{ return {value}; }}' > f.c; cc -c f.c; ar rcs libf.a f.o; rm f.?"
        ));
    };
    let folder = sandbox.path("site");
    let args = ["--env", &format!("CPATH={folder}"), "--env", &format!("LIBRARY_PATH={folder}"), "--env", "LIBS=-lf"];
    sandbox.write("site/v.h", "int f(void);\n#define V f()\n");
    library(1);
    assert_eq!(seen(&sandbox, &args), "1");
    assert!(sandbox.build(&args).ran().is_empty());
    library(2);
    assert!(sandbox.build(&args).reason("build").contains("libf.a changed"));
    sandbox.write("site/v.h", "int f(void);\n#define V f() + 10\n");
    assert_eq!(seen(&sandbox, &args), "12");
}

#[test]
fn an_edit_compiles_only_what_depends_on_it_though_make_knows_of_no_header() {
    needs!("cc", "make");
    let sandbox = Sandbox::with_demo("script = 'make a.o b.o; python pack.py demo a.o b.o'");
    sandbox.write("source/a.c", "#include \"v.h\"\nint a = V;\n");
    sandbox.write("source/b.c", "int b = 1;\n");
    sandbox.write("source/v.h", "#define V 1\n");
    sandbox.build(&["--no-compiler-cache"]);
    sandbox.write("source/v.h", "#define V 2\n");
    assert_eq!(sandbox.build(&["--no-compiler-cache"]).compiled(), [("a.c".into(), false)]);
}

#[test]
fn an_archive_keeps_the_order_of_its_times_and_an_edit_is_newest() {
    needs!("make");
    let sandbox = Sandbox::with_demo("");
    sandbox.write("source/Makefile", "seen: z.in\n\tcp z.in seen\n");
    sandbox.sh(
        "cd source; echo old > z.in; echo shipped > seen; touch -d 2020-01-01 z.in; cd ..; tar czf p.tar.gz source",
    );
    for (edits, expected) in [("", "shipped"), ("{ file = 'z.in', find = 'old', replace = 'new' }", "new")] {
        let more = format!("script = 'make; python pack.py demo seen'\nedits = [{edits}]");
        sandbox.demo_profile("{ path = 'p.tar.gz' }", &more);
        assert_eq!(seen(&sandbox, &[]), expected);
    }
}

#[test]
fn a_setting_counts_whatever_its_name() {
    let sandbox =
        Sandbox::with_demo("script = 'echo $MAX_TOKEN_LEN $API_KEY | cksum > seen; python pack.py demo seen'");
    let sums = [
        ["MAX_TOKEN_LEN=1", "API_KEY=made-up-1"],
        ["MAX_TOKEN_LEN=2", "API_KEY=made-up-1"],
        ["MAX_TOKEN_LEN=2", "API_KEY=made-up-2"],
    ]
    .map(|[length, key]| seen(&sandbox, &["--env", length, "--env", key]));
    assert!(sums[0] != sums[1] && sums[1] != sums[2], "{sums:?}");
}

#[test]
fn a_wheel_of_an_earlier_version_is_not_collected_again() {
    let sandbox = Sandbox::with_demo(
        "script = 'PACK_VERSION=$(cat VERSION) python pack.py demo demo.py; mkdir -p out; mv dist/* out'\nwheel.folder = 'out'",
    );
    for version in ["2", "1"] {
        sandbox.write("source/VERSION", version);
        sandbox.build(&[]);
        assert_eq!(sandbox.wheels(), [format!("demo-{version}-py3-none-any.whl")]);
    }
}

#[test]
fn a_wheel_that_was_built_against_an_older_one_is_withdrawn() {
    let sandbox = Sandbox::with_demo(
        "script = 'python pack.py demo demo.py'\n[component.user]\nsource.path = 'other'\nneeds = 'demo'\nscript = 'touch user.py; python pack.py user user.py'",
    );
    sandbox.fixture("pack", "other");
    sandbox.build(&[]);
    sandbox.write("source/demo.py", "value = 2\n");
    sandbox.build(&["--only", "demo"]).says(&["user-1.0-py3-none-any.whl is out of date"]);
    assert_eq!(sandbox.wheels(), ["demo-1.0-py3-none-any.whl"]);
    assert!(!sandbox.read("artifacts/SHA256SUMS").contains("user"));
}

#[test]
fn install_and_status_say_when_a_wheel_is_out_of_date() {
    let sandbox = Sandbox::with_demo("");
    sandbox.build(&[]);
    assert!(!sandbox.run(&["install", "--into", "venv"]).success().stderr.contains("out of date"));
    sandbox.write("source/demo.py", "value = 2\n");
    sandbox.run(&["install", "--into", "venv"]).success().says(&["demo has changed since it was built"]);
    sandbox.write("source/pack.py", "raise SystemExit(1)\n");
    sandbox.run(&["build"]).fails(1, &["is from an earlier build"]);
    sandbox.run(&["status"]).success().says(&["(out of date)"]);
}

#[test]
fn what_a_script_reads_outside_the_source_is_an_input_however_it_gets_there() {
    needs!("cc", "cmake");
    let scripts = [
        "cp $SITE/v.h seen",
        "cp linked/v.h seen",
        r##"echo "#include <v.h>" > a.c; cc -E -dD -I$SITE a.c | grep "define V " > seen"##,
        r##"echo ".incbin \"$SITE/v.h\"" > a.s; cc -c a.s; grep -ao "#define V ." a.o > seen"##,
        "cmake -DP_DIR=$SITE -P find.cmake",
    ];
    for script in scripts {
        let sandbox = Sandbox::named("kiln-");
        sandbox.fixture("pack", "source");
        sandbox.demo_profile(
            "{ path = 'source' }",
            &format!("script = '{script}; python pack.py demo seen'\ncheck.imports = false"),
        );
        sandbox.write("source/find.cmake", "find_package(P CONFIG)");
        sandbox.sh(&format!(
            "mkdir site; ! grep -q linked wheelkiln.toml || ln -s {} source/linked",
            sandbox.path("site")
        ));
        for value in 1..=2 {
            let (name, text) = if script.contains("cmake") {
                ("PConfig.cmake", "file(WRITE seen \"#define V 0\")")
            } else {
                ("v.h", "#define V 0\n")
            };
            sandbox.write(&format!("site/{name}"), text.replace('0', &value.to_string()));
            assert_eq!(
                seen(&sandbox, &["--env", &format!("SITE={}", sandbox.path("site"))]),
                format!("#define V {value}"),
                "{script}"
            );
        }
    }
}

#[test]
fn a_file_that_the_build_writes_is_not_its_input() {
    let sandbox =
        Sandbox::with_demo(r#"script = 'cp "$FILE" seen; echo more | tee -a "$FILE"; python pack.py demo seen'"#);
    sandbox.write("file", "");
    let builds = [0; 2].map(|_| sandbox.build(&["--env", &format!("FILE={}", sandbox.path("file"))]).ran().is_empty());
    assert_eq!(builds, [false, true]);
}

#[test]
fn a_local_wheel_in_a_requirements_file_counts_in_any_spelling() {
    for line in ["PATH  # ours", "PATH; python_version > '3'", "tool @ PATH"] {
        let sandbox = Sandbox::named("kiln-");
        sandbox.fixture("pack", "source");
        sandbox.demo_profile(
            "{ path = 'source' }",
            "requires = '-r r.txt'\nscript = 'python -m tool > seen; python pack.py demo seen'",
        );
        sandbox.write("source/r.txt", line.replace("PATH", sandbox.path("dist/tool-1.0-py3-none-any.whl").as_str()));
        for number in ["1", "2"] {
            sandbox.sh(&format!("echo 'print({number})' > tool.py; python3 source/pack.py tool tool.py"));
            assert_eq!(seen(&sandbox, &[]), number, "{line}");
        }
    }
}

#[test]
fn what_a_build_only_looked_for_is_an_input() {
    needs!("cc", "cmake", "make");
    let scripts = [
        "ls SITE > /dev/null; test -e SITE/lib/libv.so && echo yes > seen",
        "env -i sh -c \"test -d SITE/lib\" && echo yes > seen",
        "ls SITE | grep -q lib && echo yes > seen",
        "python -c \"import glob; assert glob.glob(\\\"SITE/*/libv*\\\")\" && echo yes > seen",
        "make -f probe.mk P=SITE",
        "cmake -DP=SITE -P probe.cmake",
        "cc -shared -LSITE/lib -lv -o out.so -x c /dev/null && echo yes > seen",
        "PATH=SITE/lib:$PATH env tool && echo yes > seen",
    ];
    for script in scripts {
        let sandbox = Sandbox::named("kiln-");
        sandbox.fixture("pack", "source");
        let script = script.replace("SITE", sandbox.path("site").as_str());
        let table =
            format!("script = 'echo no > seen; {script} || true; python pack.py demo seen'\ncheck.imports = false");
        sandbox.demo_profile("{ path = 'source' }", &table);
        sandbox.write("source/probe.mk", "all:\n\t$(if $(wildcard $(P)/lib/*.so),echo yes > seen)\n");
        sandbox.write("source/probe.cmake", "find_file(V libv.so ${P}/lib)\nif(V)\nfile(WRITE seen yes)\nendif()\n");
        sandbox.sh("mkdir site");
        assert_eq!(seen(&sandbox, &[]), "no", "{script}");
        assert_eq!(sandbox.build(&[]).ran(), [""; 0], "{script}");
        sandbox.sh("mkdir site/lib; cc -shared -o site/lib/libv.so -x c /dev/null; cp /bin/true site/lib/tool");
        assert_eq!(seen(&sandbox, &[]), "yes", "{script}");
    }
}

#[test]
fn a_build_whose_inputs_cannot_be_seen_runs_again() {
    needs!("cc");
    let sandbox = Sandbox::with_demo("script = '\"$TOOL\"; python pack.py demo demo.py'");
    sandbox.sh("echo 'int main(void) { return 0; }' > a.c; cc -static a.c -o static; cc a.c -o dynamic");
    let twice = |tool: &str| [0; 2].map(|_| sandbox.build(&["--env", &format!("TOOL={}", sandbox.path(tool))]));
    assert_eq!(twice("dynamic")[1].ran(), [""; 0]);
    assert_eq!(twice("static")[1].reason("build"), "last time it ran static, whose inputs cannot be seen");
}

#[test]
fn a_file_that_is_edited_after_the_build_has_read_it_is_built_again() {
    let script =
        r#"script = 'cp "$FILE" seen; touch copied; until [ -e go ]; do sleep 0.02; done; python pack.py demo seen'"#;
    let sandbox = Sandbox::with_demo(script);
    let (setting, tree) = (format!("FILE={}", sandbox.path("file")), ".wheelkiln/components/demo/tree");
    sandbox.write("file", "old");
    let mut first = sandbox.wheelkiln(&["build", "-q", "--env", &setting]).spawn().unwrap();
    sandbox.sh(&format!("until [ -e {tree}/copied ]; do sleep 0.01; done; echo new > file; touch {tree}/go"));
    assert!(first.wait().unwrap().success());
    let plan = sandbox.run(&["plan", "--env", &setting]).success().stdout;
    assert!(plan.contains(&format!("demo build: will run, as {} changed", sandbox.path("file"))), "{plan}");
}

#[test]
fn ldd_in_a_build_lists_only_what_the_program_needs() {
    let sandbox = Sandbox::with_demo("script = 'ldd /bin/sh | cut -d\\  -f1 > seen; python pack.py demo seen'");
    assert_eq!(seen(&sandbox, &[]).trim(), sandbox.sh("ldd /bin/sh | cut -d' ' -f1"));
}
