//! What a published wheel is made of.

use crate::support::{Outcome, Sandbox};

#[test]
fn pip_and_uv_install_it_and_its_sbom_passes_the_public_schema() {
    needs!("uv", "git");
    let sandbox = Sandbox::with_demo("");
    sandbox.commit("source");
    let script = "requires = ['six']\nwheel.local-version = 'x'\n\
                  script = 'mkdir -p demo-1.0.data/scripts; echo true > demo-1.0.data/scripts/tool; python pack.py demo demo.py demo-1.0.data/scripts/tool'";
    sandbox.demo_profile(&format!("{{ git = '{}' }}", sandbox.url("source")), script);
    sandbox.build(&[]);
    sandbox.run(&["verify", &sandbox.wheel()]).success();
    sandbox.sh("python3 -m venv pip; pip/bin/pip install -q artifacts/*.whl; uv venv -q uv; uv pip install -q -p uv/bin/python artifacts/*.whl");
    assert_eq!(
        sandbox.sh("for v in pip uv; do ls $v/bin/tool; $v/bin/python -c 'import demo'; done"),
        "pip/bin/tool\nuv/bin/tool"
    );

    let sbom = sandbox.packed_text("demo-1.0+x.dist-info/sboms/wheelkiln.cdx.json");
    assert!(sbom.contains("pkg:pypi/six@"));
    sandbox.write("sbom.json", sbom);
    sandbox.write(
        "check.py",
        "from cyclonedx.schema import SchemaVersion\nfrom cyclonedx.validation.json import JsonStrictValidator\n\
         fault = JsonStrictValidator(SchemaVersion.V1_5).validate_str(open('sbom.json').read())\nassert fault is None, fault",
    );
    sandbox.sh("uv run -q --no-project --with 'cyclonedx-python-lib[json-validation]' check.py");
}

#[test]
fn the_order_times_and_modes_of_upstreams_archive_do_not_count() {
    let sandbox = Sandbox::with_demo(
        "script = '''touch b.py; python pack.py demo demo.py b.py; python -m zipfile -e dist/*.whl files; cd files\n\
         umask $(cat ../../mask); chmod =rw *.py; touch *.py; python -m zipfile -c ../dist/*.whl $(ls $(cat ../../order))'''",
    );
    let build = |work: &str, mask, order| {
        sandbox.sh(&format!("mkdir -p {work}/components/demo; echo '{{\"format\":1}}' > {work}/wheelkiln-work.json"));
        sandbox.write(&format!("{work}/components/demo/mask"), mask);
        sandbox.write(&format!("{work}/components/demo/order"), order);
        sandbox.build(&["--work", work]).events("wheel")[0]["sha256"].clone()
    };
    assert_eq!(build("one", "022", "-1"), build("two", "077", "-r"));
    sandbox.sh("! cmp one/components/demo/built/*.whl two/components/demo/built/*.whl");
}

#[test]
fn no_secret_user_or_home_reaches_a_wheel_a_lock_or_a_log() {
    needs!("cc");
    let sandbox = Sandbox::with_demo("");
    sandbox.write("source/a.c", "#include <own.h>\nint a(void) { return own(); }\n");
    sandbox.write("home/include/own.h", "static int own(void) { return 1; }\n");
    sandbox.sh("tar -czf source.tar.gz source");
    let url = crate::support::http::serve(sandbox.root.clone(), 0).replace("//", "//ann:url-password@");
    let source = format!(
        "{{ url = '{url}/source.tar.gz?token=in-the-query', sha256 = '{}' }}",
        sandbox.sh("sha256sum source.tar.gz | cut -c-64")
    );
    sandbox.demo_profile(&source, "script = 'env; cc -g -shared -fPIC -I\"$HEADERS\" \"-Wl,-rpath,$HEADERS\" a.c -o a.so; python pack.py demo a.so'");
    let headers = format!("HEADERS={}", sandbox.path("home/include"));
    let mut build = sandbox.wheelkiln(&[
        "build",
        "-v",
        "--env",
        "API_TOKEN=env-secret-1",
        "--env",
        "DATA=/scratch/ann-lee/x",
        "--env",
        &headers,
    ]);
    let outcome = Outcome::of(
        build
            .env("HOME", sandbox.path("home"))
            .env("USER", "ann-lee")
            .env("PYENV_ROOT", sandbox.sh("echo ${PYENV_ROOT:-}")),
    )
    .success();

    sandbox.sh("python3 -m zipfile -e artifacts/*.whl files");
    let holders = |text: &str, places| sandbox.sh(&format!("grep -rlF '{text}' {places} || true"));
    for secret in ["url-password", "in-the-query", "env-secret-1"] {
        assert_eq!(holders(secret, "files artifacts"), "", "{secret}");
        assert!(!outcome.stderr.contains(secret), "{secret} in {}", outcome.stderr);
    }
    for local in ["ann-lee", sandbox.root.as_str()] {
        assert_eq!(holders(local, "files artifacts/wheelkiln.lock"), "", "{local}");
    }
}

#[test]
fn a_repaired_wheel_brings_its_library_imports_and_is_reproduced() {
    needs!("cc", "uv");
    let sandbox = Sandbox::with_demo(
        "needs = 'extra'\nscript = '''mkdir demo; cc -shared -fPIC own.c -lextra -lcudart -o demo/own.so; cp demo.py demo/__init__.py'''\n\
         wheel.pack = { name = 'demo', version = 1.0, files = 'demo' }\n\
         [component.extra]\nsource.path = 'source'\nscript = '''lib=$WHEELKILN_PREFIX/lib; mkdir \"$lib\"\n\
         for name in extra cudart; do cc -shared -fPIC -DNAME=$name extra.c -Wl,-soname,lib$name.so -o \"$lib/lib$name.so\"; done'''",
    );
    sandbox.write("source/extra.c", "int NAME(void) { return 21; }\n");
    sandbox.write("source/own.c", "int extra(void), cudart(void);\nint own(void) { return extra() + cudart(); }\n");
    sandbox.write(
        "source/demo.py",
        "import ctypes, os\nvalue = ctypes.CDLL(os.path.dirname(__file__) + '/own.so').own()\n",
    );
    sandbox.build(&["--repair"]);
    assert!(sandbox.wheel().contains("manylinux"));
    sandbox.sh("python3 -m zipfile -e artifacts/*.whl site; mkdir runtime; cp .wheelkiln/components/extra/prefix/lib/libcudart.so runtime");
    assert!(sandbox.sh("ls site/demo.libs").starts_with("libextra-") && sandbox.sh("ls site/demo.libs | wc -l") == "1");
    sandbox.sh("rm -r .wheelkiln");
    assert_eq!(sandbox.sh("LD_LIBRARY_PATH=runtime PYTHONPATH=site python3 -c 'import demo; print(demo.value)'"), "42");
    sandbox
        .run(&["reproduce", &sandbox.wheel(), "--yes", "--source", "demo=source", "--source", "extra=source"])
        .success();
}
