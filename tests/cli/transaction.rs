//! What `add` does to an environment: all or nothing, under a lock, and only what was checked.

use std::process::Stdio;
use std::time::Duration;

use crate::add::{environment, run, with_index};
use crate::faults::with_mounts;
use crate::support::{Outcome, Sandbox, wait_until};

const PATIENCE: Duration = Duration::from_mins(2);
/// True only in the last check, which runs in the user's own environment.
const IS_INSTALLED: &str = "'/components/' not in __import__('sys').prefix";

/// A project in the folder `name`, whose package holds `code`. `setup` runs first in its `setup.py`, and may add to `more`.
fn project(sandbox: &Sandbox, name: &str, version: u32, code: &str, setup: &str) {
    sandbox.write(&format!("{name}/{name}/__init__.py"), format!("def main(): print({version})\n{code}\n"));
    let call = format!("setup(name='{name}', version='{version}', packages=['{name}'], entry_points=scripts, **more)");
    let start = format!("more, scripts = {{}}, {{'console_scripts': ['{name}={name}:main']}}");
    sandbox.write(&format!("{name}/setup.py"), format!("{start}\n{setup}\nfrom setuptools import setup\n{call}\n"));
}

fn publish(sandbox: &Sandbox, name: &str) {
    sandbox.write(&format!("{name}/PKG-INFO"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"));
    sandbox.sh(&format!("tar czf dist/{name}-1.tar.gz --transform s/^{name}/{name}-1/ {name}"));
}

/// Shell code that lists every file and folder of the environment `first`, and what the files hold.
const STATE: &str =
    "find first -name __pycache__ -prune -o -type f ! -name .lock -exec cksum {} + -o -type d -print | sort";

fn with_environment() -> Sandbox {
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    sandbox
}

fn add_with_path(sandbox: &Sandbox, spec: &str, search_path: &str) -> Outcome {
    let mut command = sandbox.wheelkiln(&["add", spec, "--into=first"]);
    Outcome::of(command.env("PIP_FIND_LINKS", sandbox.path("dist")).env("PATH", search_path))
}

fn is_all_or_nothing(sandbox: &Sandbox, search_path: &str, uninstall: &str) {
    let empty = sandbox.sh(STATE);
    project(sandbox, "own", 1, "", "");
    add_with_path(sandbox, "./own", search_path).success();
    let before = sandbox.sh(STATE);

    // kern has no wheel, and tells which torch it was built against.
    project(
        sandbox,
        "kern",
        1,
        "",
        "import torch.version as v\nopen('kern/built.py', 'w').write('print(%r)' % v.__version__)",
    );
    publish(sandbox, "kern");
    let needs = "more['install_requires'] = ['kilndep', 'kern']";
    project(sandbox, "own", 2, &format!("assert not {IS_INSTALLED}, 'broken here'"), needs);
    add_with_path(sandbox, "./own", search_path).fails(1, &["broken here", "are as they were"]);
    assert_eq!(sandbox.sh(STATE), before);

    project(sandbox, "own", 2, "", needs);
    add_with_path(sandbox, "./own", search_path).success().says(&["kern 1", "kilndep 2", "replaced own 1 with 2"]);
    assert_eq!(
        sandbox.sh("first/bin/own; first/bin/python -I -m kern.built; uv pip check -q -p first"),
        "2\n2.6.0+own"
    );
    sandbox.sh(&format!("{uninstall} own kern kilndep"));
    assert_eq!(sandbox.sh(STATE), empty);
}

#[test]
fn with_uv_a_package_and_its_dependencies_are_installed_whole_or_not_at_all() {
    needs!("uv");
    let sandbox = with_environment();
    is_all_or_nothing(&sandbox, &sandbox.sh("echo $PATH"), "uv pip uninstall -q -p first");
}

#[test]
fn with_pip_a_package_and_its_dependencies_are_installed_whole_or_not_at_all() {
    needs!("uv");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "pip setuptools wheel");
    is_all_or_nothing(&sandbox, sandbox.path_without(&["uv"]).as_str(), "first/bin/pip uninstall -qy");
}

#[test]
fn a_dependency_is_built_here_though_uv_has_built_it_before_or_a_url_names_it() {
    needs!("uv");
    let sandbox = with_environment();
    let tell = "import importlib.util as u\nmore['description'] = 'sees %s' % bool(u.find_spec('torch'))";
    for name in ["kern", "near"] {
        project(&sandbox, name, 1, "", tell);
    }
    publish(&sandbox, "kern");
    sandbox.sh("uv venv -q other; uv pip install -q -p other -f dist kern==1 ./near; rm -r near/build near/*.egg-info");
    project(
        &sandbox,
        "own",
        1,
        "",
        &format!("more['install_requires'] = ['kern==1', 'near @ {}']", sandbox.url("near")),
    );
    run(&sandbox, &["add", "../own"]).success();
    let summaries = "uv pip check -q -p first; grep -h ^Summary first/lib/*/site-packages/{kern,near}-*/METADATA";
    assert_eq!(sandbox.sh(summaries), "Summary: sees True\nSummary: sees True");
}

#[test]
fn uv_waits_for_an_install_and_the_next_run_completes_a_killed_one() {
    needs!("uv");
    let conda = "mkdir -p first/{bin,conda-meta}; python3 -c \"import os, shutil, sys\n\
        shutil.copy(os.path.realpath(sys.executable), 'first/bin/python'); own = os.path.dirname(os.__file__)\n\
        new = 'first/lib/' + os.path.basename(own); os.makedirs(new + '/site-packages')\n\
        os.symlink(sys.base_prefix + '/include', 'first/include')\n\
        [os.symlink(f'{own}/{name}', f'{new}/{name}') for name in os.listdir(own) if name != 'site-packages']\"";
    for make in ["uv venv -q first", conda] {
        let sandbox = with_index("cuda = None");
        sandbox.sh(make);
        let wait =
            format!("import os, time\nif {IS_INSTALLED}: open('{}', 'w'); time.sleep(600)", sandbox.path("waits"));
        project(&sandbox, "own", 1, &wait, "");
        let mut add = sandbox
            .wheelkiln(&["add", "./own", "--into=first"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("the last check runs", PATIENCE, || sandbox.path("waits").exists());
        let uv =
            sandbox.sh("UV_LOCK_TIMEOUT=1 uv pip install -v -p first/bin/python dist/kilndep-1-*.whl 2>&1 || true");
        add.kill().and_then(|()| add.wait()).unwrap();
        assert!(uv.contains("Waiting to acquire"), "{uv}");

        project(&sandbox, "own", 2, "", "");
        run(&sandbox, &["add", "../own"]).success().says(&["that was stopped", "replaced own 1 with 2"]);
        assert_eq!(sandbox.sh("find first -name '.wheelkiln*'; first/bin/own"), "2");
    }
}

#[test]
fn a_full_disk_changes_nothing_and_a_containers_image_can_be_changed() {
    needs!("uv", "unshare");
    let sandbox = with_environment();
    project(&sandbox, "own", 1, "", "");
    sandbox.sh("touch own/own/old.py");
    run(&sandbox, &["add", "../own"]).success();
    sandbox.sh("rm own/own/old.py");
    project(&sandbox, "own", 2, &"#".repeat(3_000_000), "");
    let code = format!(
        "mv first image; mkdir first small; mount -t tmpfs -o size=2m none small; mkdir small/{{up,work}}
        mount -t overlay -o lowerdir=image,upperdir=small/up,workdir=small/work,userxattr none first
        {STATE} > before; \"$0\" add ./own --into first || echo \"status $?\"; {STATE} | diff before -
        mount -o remount,size=20m small; \"$0\" add ./own --into first
        uv pip check -p first; first/bin/own; cd first/lib/*/site-packages; echo own*; find own -name '*.py'"
    );
    let outcome = with_mounts(&sandbox, &code).success();
    outcome.says(&["status 3", "free some space on the disk of"]);
    assert!(outcome.stdout.ends_with("2\nown own-2.dist-info\nown/__init__.py\n"), "{outcome:?}");
}

#[test]
fn a_build_cannot_change_the_environment() {
    needs!("uv", "unshare");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "pip dist/kilndep-1-*.whl");
    let before = sandbox.sh(STATE);
    let pip = sandbox.path("first/bin/pip");
    let harm = format!(
        "import os, subprocess, sys, kilndep\n\
         for pip in 'pip', '{pip}': subprocess.call([pip, 'uninstall', '-y', 'kilndep', 'torch'])\n\
         subprocess.call([sys.executable, '-c', 'open(%r, \"a\").write(\"x\")' % kilndep.__file__])"
    );
    project(&sandbox, "own", 1, "", &format!("{harm}\nsubprocess.call(['rm', kilndep.__file__]); sys.exit('tried')"));
    run(&sandbox, &["add", "../own"]).fails(1, &[]);
    assert_eq!(sandbox.sh(STATE), before);

    // This process may make no namespace, as on many clusters.
    project(&sandbox, "own", 1, "", &format!("{harm}\nsys.exit('tried')"));
    let code = "for kind in user mnt; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done; exec \"$0\" add ./own --into first";
    let mut unshare = sandbox.command("unshare");
    Outcome::of(unshare.args(["--map-root-user", "bash", "-ec", code, env!("CARGO_BIN_EXE_wheelkiln")])).fails(1, &[]);
    sandbox.sh("grep -x tried cache/add-v1/own-*/out/logs/own/build.log");
    assert_eq!(sandbox.sh(STATE), before);
}

#[test]
fn what_a_build_wrote_down_leads_into_each_environment_and_not_into_its_work_folder() {
    needs!("uv");
    let sandbox = with_environment();
    let note = |path| format!("import os, torch\nopen('own/place.py', 'w').write('print(open(%r).name)' % {path})");
    project(&sandbox, "own", 1, "from . import place", &note("torch.__file__"));
    publish(&sandbox, "own");
    environment(&sandbox, "second", "");
    for name in ["first", "second"] {
        let added = run(&sandbox, &["add", "own==1", &format!("--into=../{name}")]).success();
        assert_eq!(added.stderr.contains("was built before"), name == "second");
        let place = sandbox.sh(&format!("{name}/bin/python -I -c 'import own'"));
        assert!(place.starts_with(sandbox.path(&format!("{name}/lib")).as_str()), "{place}");
    }
    assert_eq!(sandbox.sh("find cache/add-v1 -name '*.whl' -type f"), "");

    project(&sandbox, "own", 2, "from . import place", &note("os.path.abspath('setup.py')"));
    run(&sandbox, &["add", "../own"]).fails(1, &["setup.py", "are as they were"]);
}

#[test]
fn the_check_does_not_see_the_old_copy_and_finds_another_packages_library() {
    needs!("uv", "cc");
    let sandbox = with_environment();
    sandbox.sh("mkdir base; echo 'int answer(void) { return 42; }' | cc -shared -fPIC -x c - -o base/libbase.so
        touch base/__init__.py own_kernels.py; python3 pack.py base base/*; python3 pack.py own own_kernels.py
        uv pip install -q -p first dist/base-* dist/own-*");
    project(&sandbox, "own", 2, "import own_kernels", "");
    run(&sandbox, &["add", "../own"]).fails(1, &["own check failed", "own_kernels"]);

    let library = "import base, setuptools\nmore['ext_modules'] = [setuptools.Extension('own.fast', ['fast.c'], \
                   libraries=['base'], library_dirs=base.__path__, runtime_library_dirs=base.__path__)]";
    project(
        &sandbox,
        "own",
        2,
        "import ctypes, glob; print(ctypes.CDLL(glob.glob(__path__[0] + '/*.so')[0]).ask())",
        library,
    );
    sandbox.write("own/fast.c", "int answer(void); int ask(void) { return answer(); }");
    run(&sandbox, &["add", "../own"]).success();
    assert_eq!(sandbox.sh("rm -r cache; first/bin/python -I -c 'import own'"), "42");
}

#[test]
fn a_package_runs_with_the_headers_that_it_was_compiled_against() {
    needs!("uv", "cc");
    let sandbox = with_environment();
    sandbox.sh("touch base.h; for v in 1 2 3; do PACK_VERSION=$v python3 pack.py kilnbase base.h; done");
    let more = "import setuptools\nmore.update(install_requires=['kilnbase'], ext_modules=[setuptools.Extension('own.x', ['x.c'])])";
    project(&sandbox, "own", 1, "", more);
    sandbox.write("own/x.c", "");
    sandbox.write("own/pyproject.toml", "[build-system]\nrequires = ['setuptools', 'kilnbase==2']");
    run(&sandbox, &["add", "../own"]).success().says(&["kilnbase 2"]);
    sandbox.sh("uv pip install -q -p first dist/kilnbase-1-*");
    run(&sandbox, &["add", "../own"]).fails(1, &["compiled against kilnbase 2, and the environment has 1"]);
}

#[test]
fn torchaudio_gets_the_release_that_goes_with_torch() {
    needs!("uv");
    let sandbox = with_environment();
    sandbox.sh(
        "touch torchaudio.py; for v in 2.6.0 2.9.0; do PACK_VERSION=$v python3 pack.py torchaudio torchaudio.py; done",
    );
    project(&sandbox, "own", 1, "", "more['install_requires'] = ['torchaudio']");
    let mut add = sandbox.wheelkiln(&["add", "./own", "--into=first"]);
    sandbox.sh("python3 -m pip download -q -d dist setuptools wheel");
    Outcome::of(add.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", sandbox.path("dist")))
        .success()
        .says(&["torchaudio 2.6.0"]);
}
