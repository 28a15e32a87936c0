use crate::support::Sandbox;

const PAGE: &str = "artifacts/reports/timeline.html";

#[test]
fn shows_steps_files_and_hits_and_names_stay_text() {
    needs!("gcc", "ccache");
    let sandbox = Sandbox::with_demo("script = 'gcc -c ./*.c -o a.o; python pack.py demo a.o'");
    sandbox.write("source/<img src=x onerror='alert(1)'>&.c", "int a;\n");
    sandbox.run(&["build"]).success().says(&["0 of them from the cache: 0%", PAGE]);
    let page = sandbox.read(PAGE);
    for part in
        ["demo: built in", "demo environment: ", "Slowest files", "Largest files", "&lt;img src=x", "&gt;&amp;.c"]
    {
        assert!(page.contains(part), "no `{part}` in {page}");
    }
    assert!(["<img", "<script", "href", "url("].iter().all(|part| !page.contains(part)));

    sandbox.build(&[]);
    assert_eq!(sandbox.read(PAGE), page, "a build with nothing to do replaced the page");
    sandbox.build(&["--work", "other"]);
    assert!(sandbox.read(PAGE).contains("1 of them from the cache: 100%"));
    assert_eq!(sandbox.read("artifacts/reports/timeline.previous.html"), page);
}

#[test]
fn a_failed_build_has_one_too() {
    let sandbox = Sandbox::with_demo("script = 'exit 7'");
    sandbox.run(&["build"]).fails(1, &[]);
    assert!(sandbox.read(PAGE).contains("demo build failed: bash ended with status 7"));
}
