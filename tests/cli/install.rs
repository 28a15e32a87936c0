use crate::support::{Outcome, Sandbox};

/// `demo` is built against the published six, and brings the module of the package `idna`, which requests requires.
fn project() -> Sandbox {
    let sandbox = Sandbox::with_demo(
        "needs = 'six'\nscript = 'python -c \"import six\"; python pack.py demo demo.py idna/__init__.py'\n\
         env.PACK_VERSION = '3.7'\nwheel = { pin = 'six', replaces = 'idna', local-version = 'Own-1' }\n\
         check = { imports = 'demo, idna', commands = ['python -c \"import six\"'] }\n\
         [component.six]\nsource.published = 'six==1.16.0'\n\
         [install]\nrequires = ['requests']\nchecks = ['python -c \"import idna; assert idna.own\"']",
    );
    sandbox.write("source/idna/__init__.py", "own = True\n");
    sandbox
}

fn keeps_what_was_built(sandbox: &Sandbox, search_path: &str) {
    let run = |args: &[&str]| Outcome::of(sandbox.wheelkiln(args).env("PATH", search_path));
    run(&["build"]).success();
    assert_eq!(sandbox.wheels(), ["demo-3.7+own.1-py3-none-any.whl"]);
    sandbox.sh("python3 -m venv venv; venv/bin/pip install -q idna six==1.15.0");
    run(&["install", "--into", "venv"]).success();
    let code =
        "import idna, six, importlib.metadata as m; print(idna.own, six.__version__, bool(m.version(\"requests\")))";
    assert_eq!(sandbox.sh(&format!("venv/bin/pip install -q idna; venv/bin/python -c '{code}'")), "True 1.16.0 True");

    sandbox.write("source/demo.py", "value = 2\n");
    run(&["build"]).success();
    run(&["install", "--into", "venv"]).success();
    assert_eq!(sandbox.sh("venv/bin/python -c 'import demo; print(demo.value)'"), "2");
}

#[test]
fn with_uv_no_published_package_replaces_a_built_one() {
    needs!("uv");
    let sandbox = project();
    keeps_what_was_built(&sandbox, &sandbox.sh("echo $PATH"));
}

#[test]
fn the_environments_own_libraries_serve_a_wheels_program_and_a_later_add() {
    needs!("cc", "uv");
    let sandbox = Sandbox::with_demo(
        "needs = 'lib'\nscript = '''\n\
         echo 'int value(void); int answer(void) { return value(); }' | cc -shared -fPIC -x c - -o libanswer.so -lvalue\n\
         echo 'import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + \"/libanswer.so\")' > demo.py\n\
         echo 'int value(void); int main(void) { return value(); }' | cc -x c - -o answer -lvalue\n\
         python pack.py demo demo.py libanswer.so answer'''\n\
         [component.lib]\nsource.path = 'source'\nscript = '''\nmkdir \"$WHEELKILN_PREFIX/lib\"\n\
         echo 'int value(void) { return 42; }' | cc -shared -fPIC -x c - -Wl,-soname,libvalue.so -o \"$WHEELKILN_PREFIX/lib/libvalue.so\"'''",
    );
    sandbox.build(&[]);
    sandbox.run(&["install", "--into", "venv"]).success();
    sandbox.write(
        "top/setup.py",
        "import demo, setuptools\nsetuptools.setup(name='kilntop', version='1', py_modules=['top'])",
    );
    let child = "chmod +x venv/lib/*/site-packages/answer
        venv/bin/python -c 'import demo, subprocess; print(subprocess.call(demo.__file__.replace(\"demo.py\", \"answer\")))'";
    assert_eq!(sandbox.sh(child), "42");
    sandbox.write("top/top.py", "import demo");
    sandbox.run(&["add", "./top", "--into", "venv"]).success().says(&["kilntop 1"]);
}

#[test]
fn with_pip_no_published_package_replaces_a_built_one() {
    let sandbox = project();
    keeps_what_was_built(&sandbox, sandbox.path_without(&["uv"]).as_str());
}

#[test]
fn refuses_what_it_cannot_install_and_reports_a_failed_check() {
    let sandbox = Sandbox::with_demo("[install]\nchecks = ['echo error: no good; false']");
    let install = |folder| sandbox.run(&["install", "--into", folder]);
    install("venv").fails(2, &["nothing has been published"]);
    sandbox.build(&[]);
    install("source").fails(2, &["no Python environment"]);
    install("venv").fails(1, &["no good", "failed this check"]);
    sandbox.sh("echo >> artifacts/*.whl");
    install("venv").fails(2, &["not the wheel that was built"]);
}

#[test]
fn wheels_that_were_not_built_together_are_refused() {
    let sandbox = Sandbox::with_demo(
        "needs = 'six'\nscript = 'python pack.py demo demo.py'\n\
         [component.six]\nsource.path = 'source'\nscript = 'echo \"${ABI:-}\" > six.py; python pack.py six six.py'",
    );
    sandbox.build(&[]);
    sandbox.build(&["--only", "six", "--env", "ABI=1"]);
    sandbox
        .run(&["install", "--into", "venv"])
        .fails(2, &["demo has not been built", "what it was built against has changed"]);
    sandbox.write("other.toml", "component.six.source.published = 'six'");
    sandbox.build(&["other.toml"]);
    sandbox.run(&["install", "--into", "venv"]).fails(2, &["another profile's has replaced it"]);
}

#[test]
fn a_python_that_the_host_lacks_is_asked_of_uv() {
    let sandbox = Sandbox::with_demo("");
    let real = sandbox
        .sh("python3 -c 'import os, sys; print(os.path.realpath(sys.executable), *sys.version_info[:2], sep=\"\\n\")'");
    let [python, major, minor] = real.lines().collect::<Vec<_>>()[..] else { panic!("{real}") };
    let version = format!("{major}.{minor}");
    // The real one would download from GitHub. Its arguments are: python install --install-dir DIR VERSION.
    let script = format!(
        "[ \"$2 $5\" = 'install {version}' ] || {{ echo No download found >&2; exit 2; }}\n\
         /bin/mkdir -p \"$4/cpython-$5.0-linux/bin\"; /bin/ln -s '{python}' \"$4/cpython-$5.0-linux/bin/python3\""
    );
    sandbox.write_program("bin/uv", &script);
    let run = |command, version| {
        Outcome::of(
            sandbox
                .wheelkiln(&[command, "--python", version])
                .env("PATH", sandbox.path("bin"))
                .env("PYENV_ROOT", "/absent"),
        )
    };
    for _nothing_was_downloaded in 0..2 {
        run("doctor", &version).fails(3, &["will ask uv"]);
    }
    run("fetch", &version).says(&["uv is asked"]);
    run("doctor", &version).success().says(&[&format!("with Python {version}")]);
    run("fetch", "3.99").fails(3, &["No download found", "micromamba create"]);
}
