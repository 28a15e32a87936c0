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
