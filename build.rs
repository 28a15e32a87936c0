//! Builds the library that is preloaded into builds, and tells cargo of the files that `include_dir!` embeds.

#![expect(clippy::disallowed_methods, reason = "cargo speaks to a build script through variables")]

const LIBRARY_SOURCE: &str = "src/run/accesses.c";

fn main() {
    println!("cargo::rerun-if-changed=profiles");
    println!("cargo::rerun-if-changed={LIBRARY_SOURCE}");

    let mut build = cc::Build::new();
    build.file(LIBRARY_SOURCE).opt_level(2).debug(false).extra_warnings(false);
    build.flags(["-fno-stack-protector", "-U_FORTIFY_SOURCE"]);
    let library = format!("{}/accesses.so", std::env::var("OUT_DIR").expect("cargo sets it"));
    // Linked against nothing, it names no version of glibc, and so loads into programs that bring their own.
    let mut link = build.get_compiler().to_command();
    link.args(["-shared", "-nostdlib", "-o", &library]).args(build.compile_intermediates());
    assert!(link.status().is_ok_and(|status| status.success()), "cannot link {library}");
}
