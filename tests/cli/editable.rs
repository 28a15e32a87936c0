//! `add -e`

use crate::add::{MODULE, environment, run, with_index};
use crate::support::Sandbox;

/// Returns the count of compiles, the count of steps that ran, and the module's answer.
fn add(sandbox: &Sandbox, more: &[&str]) -> (usize, usize, String) {
    let added = run(sandbox, &[&["add", "-e", "../source", "--json", "--no-compiler-cache"], more].concat()).success();
    let compiles = added.events("compiled").iter().filter(|job| job["work"] == "compile").count();
    let answer = sandbox.sh("first/bin/python -I -c 'import kilnext; print(kilnext.answer)'");
    (compiles, added.events("step-started").len(), answer)
}

#[test]
fn an_edit_compiles_what_it_touches_and_one_that_fails_leaves_the_package_working() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    sandbox.write("source/own.h", "#define MORE 1\n");
    sandbox
        .write("source/module.cpp", format!("#include \"own.h\"\n{}", MODULE.replace("answer()", "answer() + MORE")));
    assert_eq!(add(&sandbox, &[]), (4, 4, "43".into()));
    assert!(sandbox.sh("uv pip list -q -p first --editable").contains(sandbox.path("source").as_str()));
    assert_eq!(add(&sandbox, &[]), (0, 2, "43".into()));

    // setuptools alone would not notice a header.
    sandbox.write("source/own.h", "#define MORE 2\n");
    assert_eq!(add(&sandbox, &[]), (1, 2, "44".into()));
    sandbox.write("source/own.h", "#error broken\n");
    run(&sandbox, &["add", "-e", "../source", "--no-compiler-cache"]).fails(1, &["broken"]);
    sandbox.write("source/own.h", "int nowhere();\n#define MORE nowhere()\n");
    run(&sandbox, &["add", "-e", "../source", "--no-compiler-cache"]).fails(1, &["undefined symbol"]);
    assert_eq!(sandbox.sh("first/bin/python -I -c 'import kilnext; print(kilnext.answer)'"), "44");
    sandbox.write("source/own.h", "#define MORE 3\n");
    assert_eq!(add(&sandbox, &[]), (1, 2, "45".into()));
    assert_eq!(add(&sandbox, &["--env=CXXFLAGS=-O1"]).0, 4);

    sandbox.sh("uv pip uninstall -q -p first kilnext");
    assert_eq!(add(&sandbox, &["--env=CXXFLAGS=-O1"]).2, "45");
    run(&sandbox, &["clean", "--all"]).success();
    assert_eq!(sandbox.sh("first/bin/python -I -c 'import kilnext; print(kilnext.answer)'; ls -A here"), "45");
}

#[test]
fn a_record_does_not_name_an_editable_package_that_the_build_has_not_used() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    add(&sandbox, &[]);
    sandbox.write("other/setup.py", "from setuptools import setup\nsetup(name='other', version='1', py_modules=[])\n");
    run(&sandbox, &["add", "../other"]).success();
    let record = sandbox.sh("cat first/lib/*/site-packages/other-1.dist-info/*.json");
    assert!(record.contains("\"recipe\"") && !record.contains("kilnext"), "{record}");
}

/// Nearly every extension of torch has such a class.
#[test]
fn a_projects_own_build_ext_keeps_its_objects() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    let own = "from setuptools.command.build_ext import build_ext\nclass Own(build_ext): pass\n\
               setup(cmdclass={'build_ext': Own}, ";
    sandbox.write("source/setup.py", sandbox.read("source/setup.py").replace("setup(", own));
    assert_eq!(add(&sandbox, &[]).0, 4);
    sandbox.write("source/module.cpp", MODULE.replace("answer()", "answer() + 1"));
    assert_eq!(add(&sandbox, &[]), (1, 2, "43".into()));
}

#[test]
fn another_torch_outdates_the_objects_that_make_would_keep() {
    needs!("uv", "c++", "make");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    sandbox.sh("mv source/module.cpp source/module.cc");
    let flags = "-std=c++17 -fPIC -I%s -I%s' % (headers, __import__('sysconfig').get_path('include'))";
    let make = format!("os.system('make module.o CXXFLAGS=\"%s\"' % ('{flags}))\nextension = ");
    let setup = sandbox.read("source/setup.py").replace("extension = ", &make);
    sandbox.write("source/setup.py", setup.replace("sources, ", "sources, extra_objects=['module.o'], "));
    assert_eq!(add(&sandbox, &[]).2, "42");
    sandbox.sh("python3 -m zipfile -e dist/torch-*.whl .; sed -i s/42/50/ torch/include/torch/extension.h
        PACK_VERSION=2.6.0+new python3 pack.py torch torch/*.py torch/include/torch/*.h torch/include/c10/*/*.h
        uv pip install -q -p first dist/torch-*new*.whl");
    assert_eq!(add(&sandbox, &[]).2, "50");
}

#[test]
fn a_secret_among_the_options_is_in_no_stored_command_or_option() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    add(&sandbox, &["--env=CXXFLAGS=-DAPI_TOKEN=very-private"]);
    let found = sandbox.sh("grep -rhoE --include='*.json' 'DAPI_TOKEN=[a-z*-]+' . | sort | uniq -c");
    assert!(found.contains("=****") && !found.contains("private"), "{found}");
}

#[test]
fn the_commands_and_the_debug_information_name_the_users_own_paths() {
    needs!("uv", "c++", "readelf");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    sandbox.sh("sed -i 's/extra_compile_args=\\[/extra_link_args=[\"-s\"], &\"-g0\", /' source/setup.py");
    let folders = || sandbox.sh("readelf --debug-dump=info source/kilnext*.so | grep DW_AT_comp_dir || true");
    add(&sandbox, &[]);
    assert_eq!(folders(), "");
    add(&sandbox, &["--debug"]);
    assert!(folders().contains(sandbox.path("source").as_str()));

    sandbox.sh("rm source/3.cpp");
    add(&sandbox, &["--debug"]);
    let entries: Vec<serde_json::Value> = serde_json::from_str(&sandbox.read("source/compile_commands.json")).unwrap();
    let files: Vec<_> = entries.iter().map(|entry| entry["file"].as_str().unwrap()).collect();
    assert_eq!(files, ["1", "2", "module"].map(|name| sandbox.path(&format!("source/{name}.cpp"))));
    let words: Vec<_> = entries[2]["arguments"].as_array().unwrap().iter().filter_map(|word| word.as_str()).collect();
    assert!(words.contains(&"-std=c++17") && !words[0].starts_with(sandbox.root.as_str()), "{words:?}");
    assert!(words.iter().any(|word| word.starts_with(&format!("-I{}/first/lib", sandbox.root))), "{words:?}");
    let mut again = sandbox.command(words[0]);
    assert!(again.args(&words[1..]).current_dir(entries[2]["directory"].as_str().unwrap()).status().unwrap().success());
}

#[test]
fn a_cmake_project_is_built_in_place() {
    needs!("uv", "c++", "cmake");
    let sandbox = with_index("cuda = None");
    sandbox.sh("uv venv -q first; rm source/*");
    sandbox.write(
        "source/pyproject.toml",
        "build-system = { requires = ['scikit-build-core'], build-backend = 'scikit_build_core.build' }\n\
         project = { name = 'kilnext', version = '1' }",
    );
    sandbox.write(
        "source/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(x CXX)\nfind_package(Python COMPONENTS Interpreter Development.Module)\n\
         python_add_library(kilnext MODULE module.cpp WITH_SOABI)\ninstall(TARGETS kilnext DESTINATION .)",
    );
    for answer in ["1", "2"] {
        sandbox.write("source/module.cpp", MODULE.split_once('\n').unwrap().1.replace("torch_answer()", answer));
        let (compiles, _, found) = add(&sandbox, &[]);
        assert_eq!((compiles, found.as_str()), (1, answer));
    }
}

#[test]
fn only_a_python_projects_folder_is_taken() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    run(&sandbox, &["add", "-e", "../dist/kilnext-1.0.tar.gz"]).fails(2, &["-e takes a folder"]);
    run(&sandbox, &["add", "-e", "."]).fails(2, &["cannot be installed in place"]);
    run(&sandbox, &["add", "../source", "--debug"]).fails(2, &["--editable"]);
}

#[test]
fn meson_keeps_the_builds_settings_when_an_import_builds_again() {
    needs!("uv", "c++", "ninja", "readelf");
    let sandbox = with_index("cuda = None");
    sandbox.sh("uv venv -q first; rm source/*");
    sandbox.write(
        "source/pyproject.toml",
        "build-system = { requires = ['meson-python'], build-backend = 'mesonpy' }\nproject = { name = 'kilnext', version = '1' }",
    );
    let extension =
        "import('python').find_installation(pure: false).extension_module('kilnext', 'module.cpp', install: true)";
    sandbox.write("source/meson.build", format!("project('kilnext', 'cpp')\n{extension}"));
    let edit = |answer| {
        sandbox.write("source/module.cpp", MODULE.split_once('\n').unwrap().1.replace("torch_answer()", answer));
    };
    edit("1");
    assert_eq!(add(&sandbox, &["--debug"]).2, "1");
    edit("2");
    let said = sandbox.sh("first/bin/python -I -c 'import kilnext; print(kilnext.answer, kilnext.__file__)'");
    assert!(sandbox.sh(&format!("readelf -S {}", said.strip_prefix("2 ").unwrap())).contains(".debug_info"));
}
