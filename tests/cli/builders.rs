use crate::support::{Outcome, Sandbox};

#[test]
fn setup_py_builds_a_folder_with_no_profile_and_sees_a_changed_header() {
    needs!("cc");
    let sandbox = Sandbox::new();
    sandbox.fixture("extension", "my project");
    assert_eq!(sandbox.build(&["my project"]).compiled(), [("answer.c".into(), false)]);
    assert_eq!(sandbox.python("import answer; print(answer.value)"), "42");
    assert!(sandbox.read("artifacts/logs/my-project/check.log").contains("import answer"));
    assert_eq!(sandbox.sh("ls -A 'my project'"), "answer.c\nanswer.h\nsetup.py");

    sandbox.write("my project/answer.h", "#define ANSWER 43\n");
    assert_eq!(sandbox.build(&["my project"]).reason("build"), "the source changed");
    assert_eq!(sandbox.python("import answer; print(answer.value)"), "43");
}

#[test]
fn a_deleted_module_leaves_the_wheel() {
    let sandbox = Sandbox::new();
    sandbox.write("p/setup.py", "from setuptools import setup\nsetup(name='p', version='1', packages=['p'])");
    sandbox.write("p/p/__init__.py", "");
    sandbox.write("p/p/old.py", "");
    sandbox.build(&["p"]);
    sandbox.sh("rm p/p/old.py");
    sandbox.build(&["p"]);
    assert_eq!(sandbox.python("import os; print(os.listdir('site/p'))"), "['__init__.py']");
}

#[test]
fn pep517_gets_its_declared_and_its_late_requirements_and_its_settings() {
    let sandbox = Sandbox::new();
    sandbox.fixture("pack", "source/backend");
    sandbox.write(
        "source/pyproject.toml",
        "[build-system]\nrequires = ['packaging']\nbuild-backend = 'pack'\nbackend-path = ['backend']",
    );
    sandbox.write("wheelkiln.toml", "[component.hooked]\nsource = { path = 'source' }\nargs = ['a=1', 'b=2', 'b=3']");
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("hooked.py"), "facts = ({'a': '1', 'b': ['2', '3']}, 'packaging', 'six')");
}

#[test]
fn cmake_installs_into_a_prefix_that_later_components_see() {
    needs!("cc", "cmake", "ninja");
    let sandbox = Sandbox::new();
    sandbox.write("lib/value.c", "int value(void) { return VALUE; }\n");
    sandbox.write("lib/value.h", "int value(void);\n");
    sandbox.write(
        "lib/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(value C)\nadd_library(value SHARED value.c)\n\
         add_compile_definitions(VALUE=${VALUE})\ninstall(TARGETS value)\ninstall(FILES value.h TYPE INCLUDE)",
    );
    sandbox.fixture("pack", "user");
    sandbox.write(
        "user/main.c",
        "#include <stdio.h>\n#include <value.h>\nint main(void) { printf(\"value = %d\", value()); }\n",
    );
    sandbox.write(
        "wheelkiln.toml",
        "[vars]\nvalue = 3\n[component.user]\nsource = { path = 'user' }\nneeds = ['lib']\ncheck.imports = ['demo']\n\
         script = 'cc main.c -lvalue -o main; ./main > demo.py; python pack.py demo demo.py'\n\
         [component.lib]\nsource = { path = 'lib' }\nargs = ['-DVALUE={{ value }}']",
    );
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 3");
    sandbox.build(&["--set", "value=4"]).says(&["the component lib changed"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 4");
}

#[test]
fn a_component_builds_against_the_wheels_that_it_needs() {
    let sandbox = Sandbox::with_demo(
        "script = 'python pack.py demo demo.py'\n[component.top]\nsource = { path = 'source' }\nneeds = ['demo', 'files']\ncheck.imports = ['top', 'demo']\n\
         script = '''rm demo.py; python -c 'import demo; print(\"value =\", demo.value + 1)' > top.py; python pack.py top top.py'''\n\
         [component.files]\nsource = { path = 'source' }\nscript = 'cp demo.py \"$WHEELKILN_PREFIX\"'\n\
         [component.after]\nsource = { path = 'source' }\nneeds = ['files']\nscript = 'cp \"${CMAKE_PREFIX_PATH%%:*}\"/demo.py \"$WHEELKILN_PREFIX\"'",
    );
    sandbox.build(&["--only", "demo"]);
    assert_eq!(sandbox.wheels(), ["demo-1.0-py3-none-any.whl"]);
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("top.py"), "value = 2");
    sandbox.write("source/demo.py", "value = 10\n");
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("top.py"), "value = 11");
}

#[test]
fn pip_takes_a_required_package_from_the_component_that_builds_it() {
    let sandbox = Sandbox::with_demo(
        "script = 'python pack.py demo demo.py'\n[component.top]\nsource.path = 'source'\nneeds = 'demo'\nrequires = 'demo'\n\
         script = 'mv demo.py top.py; python -c \"import demo\"; python pack.py top top.py'",
    );
    let path = sandbox.path_without(&["uv"]);
    Outcome::of(sandbox.wheelkiln(&["build"]).env("PATH", path).env("PIP_NO_INDEX", "1")).success();
    assert_eq!(sandbox.wheels().len(), 2);
}

#[test]
fn a_bare_host_gets_pip_and_its_own_cmake_and_ninja() {
    needs!("c++");
    let sandbox = Sandbox::new();
    let path = sandbox.path_without(&["uv", "cmake", "ninja", "ccache"]);
    let outcome = Outcome::of(sandbox.wheelkiln(&["build"]).env("PATH", path)).success();
    outcome.says(&["ccache was not found"]);
    let log = sandbox.read("artifacts/logs/hello/environment.log");
    assert!(log.contains("-m pip install") && log.contains("cmake ninja"), "{log}");
    assert_eq!(sandbox.python("import hello_kiln; print(hello_kiln.square([2]))"), "[4.0]");
}

#[test]
fn uv_follows_the_sites_pip_settings() {
    needs!("uv");
    let sandbox = Sandbox::with_demo(
        "requires = ['-r more.txt']\nscript = 'python -c \"import private\"; python pack.py demo demo.py'",
    );
    sandbox.write("source/more.txt", "private\n");
    sandbox.sh("cd source; touch private.py; python3 pack.py private private.py; rm private.py; mv dist ../links");
    sandbox.write("pip.conf", "[global]\nno-index = true\nindex-url = unused\n");
    let links = crate::support::http::serve(sandbox.path("links"), 0);
    sandbox.write("links/index.html", "<a href=\"private-1.0-py3-none-any.whl\">it</a>");
    let mut build = sandbox.wheelkiln(&["build"]);
    Outcome::of(build.env("PIP_CONFIG_FILE", sandbox.path("pip.conf")).env("PIP_FIND_LINKS", &links)).success();
    let log = sandbox.read("artifacts/logs/demo/environment.log");
    assert!(log.contains("uv pip install") && log.contains("--no-index") && !log.contains(&links), "{log}");
}

#[test]
fn a_source_with_nothing_to_build_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("notes/README", "");
    sandbox.run(&["build", "notes"]).fails(2, &["nothing to build", "pyproject.toml"]);
}

#[test]
fn cmake_installs_nothing_outside_the_work_folder() {
    needs!("cmake", "ninja");
    let sandbox = Sandbox::new();
    let installs =
        format!("install(FILES a DESTINATION share)\ninstall(FILES a DESTINATION \"{}\")", sandbox.path("host"));
    sandbox.write("p/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\n{installs}\n"));
    sandbox.write("p/a", "");
    sandbox.build(&["p"]).says(&["installs 1 files outside its prefix"]);
    assert!(sandbox.path(".wheelkiln/components/p/prefix/share/a").exists() && !sandbox.path("host").exists());
}
