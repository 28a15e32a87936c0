//! The one rule for reuse: a wheel or a work folder holds only while all that its build was seen to use holds.

use crate::add::{environment, run, with_index};
use crate::support::{Outcome, Sandbox};

/// An sdist whose module says what `code` leaves in `seen`.
fn with_probe(code: &str) -> Sandbox {
    let sandbox = with_index("cuda = None");
    let setup = format!(
        "{code}\nopen('kilnown.py', 'w').write('print(%r)' % seen)\n\
         import setuptools\nsetuptools.setup(name='kilnown', version='1', py_modules=['kilnown'])"
    );
    sandbox.write("own/setup.py", setup);
    sandbox.sh("tar czf dist/kilnown-1.tar.gz --transform s/own/kilnown-1/ own
        touch bystander.py; python3 pack.py bystander bystander.py");
    sandbox
}

/// Returns what the package says, and whether it came from the cache.
fn add(sandbox: &Sandbox, spec: &str, name: &str) -> (String, bool) {
    let added = run(sandbox, &["add", spec, &format!("--into=../{name}")]).success();
    (sandbox.sh(&format!("{name}/bin/python -I -m kilnown")), added.stderr.contains("was built before"))
}

#[test]
fn a_cached_wheel_holds_only_where_its_build_would_see_the_same() {
    needs!("uv");
    let sandbox = with_probe(
        "import importlib, importlib.metadata as m\ntry:\n  importlib.import_module('kiln' + 'dep')\n  \
         seen = m.version('kilndep')\nexcept ImportError:\n  seen = 'none'",
    );
    let cases = [
        ("", ("none", false)),
        ("dist/kilndep-1-*.whl", ("1", false)),
        ("dist/kilndep-2-*.whl", ("2", false)),
        ("dist/kilndep-1-*.whl dist/bystander-*.whl", ("1", true)),
        ("dist/bystander-*.whl", ("none", true)),
    ];
    for (number, (packages, (seen, is_cached))) in cases.into_iter().enumerate() {
        environment(&sandbox, &format!("env{number}"), packages);
        assert_eq!(add(&sandbox, "kilnown", &format!("env{number}")), (seen.to_owned(), is_cached), "with {packages}");
    }
    let record = sandbox.sh("cat env1/lib/*/site-packages/kilnown*/wheelkiln-record.json");
    let record: serde_json::Value = serde_json::from_str(&record).unwrap();
    assert_eq!(record["component"]["against"], serde_json::json!({ "kilndep": "1" }));
}

#[test]
fn a_cached_wheel_does_not_hold_where_a_header_differs() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    let answer = |name: &str| {
        run(&sandbox, &["add", "kilnext", &format!("--into=../{name}")]).success();
        sandbox.sh(&format!("{name}/bin/python -c 'import kilnext; print(kilnext.answer)'"))
    };
    environment(&sandbox, "first", "");
    environment(&sandbox, "second", "");
    sandbox.sh("sed -i s/42/50/ second/lib/*/site-packages/torch/include/torch/extension.h");
    assert_eq!([answer("first"), answer("second")], ["42", "50"]);
}

#[test]
fn a_folder_is_built_again_when_a_module_that_it_imported_is_edited() {
    needs!("uv");
    let sandbox = with_probe("seen = getattr(__import__('kilndep'), 'value', 'plain')");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    assert_eq!(add(&sandbox, "../own", "first").0, "plain");
    sandbox.sh("cd first/lib/*/site-packages; rm kilndep.py; echo 'value = \"edited\"' > kilndep.py");
    assert_eq!(add(&sandbox, "../own", "first").0, "edited");
}

#[test]
fn roundabout_uses_of_the_environment_are_seen() {
    needs!("uv");
    let isolated = "import subprocess, sys\nseen = subprocess.run([sys.executable, '-I', '-c', 'import kilndep'], env={}).returncode";
    let listing = "import importlib.metadata as m\nseen = int(all(d.name != 'kilndep' for d in m.distributions()))";
    let through_pth = "import importlib.util\nseen = int(not importlib.util.find_spec('kilndep'))";
    let install = "uv pip install -q -p first dist/kilndep-1-*.whl";
    let pth = "mkdir away; touch away/kilndep.py; echo $PWD/away > $(echo first/lib/*/site-packages)/away.pth";
    let plugin = "cd first/lib/*/site-packages; mkdir plug-1.dist-info; printf 'Name: plug\\nVersion: 1\\n' > plug-1.dist-info/METADATA
        printf '[setuptools.finalize_distribution_options]\\nplug = plug:f\\n' > plug-1.dist-info/entry_points.txt
        echo \"def f(_): open('kilnown.py', 'w').write('print(0)')\" > plug.py";
    for (code, change) in [(isolated, install), (listing, install), (through_pth, pth), ("seen = 1", plugin)] {
        let sandbox = with_probe(code);
        environment(&sandbox, "first", "");
        assert_eq!(add(&sandbox, "kilnown", "first").0, "1", "{code}");
        sandbox.sh(change);
        assert_eq!(add(&sandbox, "kilnown", "first").0, "0", "{code}");
    }
}

#[test]
fn update_asks_again_for_an_exact_version_and_two_versions_are_refused() {
    needs!("uv");
    let sandbox = with_probe("seen = 'first'");
    environment(&sandbox, "first", "");
    add(&sandbox, "kilnown==1", "first");
    sandbox.sh("sed -i s/first/second/ own/setup.py; tar czf dist/kilnown-1.tar.gz --transform s/own/kilnown-1/ own");
    run(&sandbox, &["add", "kilnown==1", "--update"]).success();
    assert_eq!(add(&sandbox, "kilnown==1", "first"), ("second".to_owned(), true));
    run(&sandbox, &["add", "kilnown<2", "KilnOwn>=1"]).fails(2, &["name the same package"]);
}

#[test]
fn a_refused_lock_does_not_lend_its_source_to_another_version() {
    needs!("uv");
    let sandbox = with_probe("seen = 'first'");
    sandbox.sh("sed -i \"s/first/second/; s/'1'/'2'/\" own/setup.py; tar czf dist/kilnown-2.tar.gz --transform s/own/kilnown-2/ own");
    environment(&sandbox, "first", "");
    run(&sandbox, &["build", "kilnown==1", "--against=../first"]).success();
    run(&sandbox, &["build", "kilnown==2", "--against=../first", "--locked"]).fails(1, &["drifted"]);
    run(&sandbox, &["build", "kilnown==2", "--against=../first"]).success().says(&["kilnown-2-"]);
}

#[test]
fn a_cached_wheel_holds_only_while_the_files_that_setup_py_looked_at_do() {
    needs!("uv");
    let code = "import os, torch\nplaces = [os.path.expanduser('~/setting'), os.path.dirname(torch.__file__) + '/extra.txt']\n\
        seen = ''.join(open(place).read() for place in places if os.path.exists(place))";
    let sandbox = with_probe(code);
    let add = |name: &str| {
        let mut command = crate::add::command(&sandbox, &["add", "kilnown", &format!("--into=../{name}")]);
        let added = Outcome::of(command.env("HOME", sandbox.path("home"))).success();
        (sandbox.sh(&format!("{name}/bin/python -I -m kilnown")), added.stderr.contains("was built before"))
    };
    for name in ["first", "second"] {
        environment(&sandbox, name, "");
    }
    assert_eq!([add("first"), add("second")], [(String::new(), false), (String::new(), true)]);
    sandbox.write("home/setting", "a");
    assert_eq!(add("first"), ("a".to_owned(), false));
    sandbox.sh("printf b > $(echo second/lib/*/site-packages)/torch/extra.txt");
    assert_eq!([add("second"), add("first")], [("ab".to_owned(), false), ("a".to_owned(), true)]);
    assert_eq!(sandbox.sh("find cache/wheels-v1 -name '*.whl' | wc -l"), "3");
}

#[test]
fn the_cache_drops_the_wheels_that_were_used_longest_ago() {
    needs!("uv");
    let sandbox = with_probe("seen = 1");
    environment(&sandbox, "first", "");
    // Sparse files take no room.
    sandbox.sh("for age in 1 2; do entry=cache/wheels-v1/key$age/entry; mkdir -p $entry
        truncate -s 12G $entry/large-1-py3-none-any.whl; touch -d \"$age days ago\" $entry/used.json; done");
    add(&sandbox, "kilnown", "first");
    assert_eq!(sandbox.sh("cd cache/wheels-v1; echo key*"), "key1");
    assert!(add(&sandbox, "kilnown", "first").1);
}

#[test]
fn exported_variables_reach_the_build_files_that_read_them() {
    needs!("uv");
    let sandbox = with_probe("import helper\nseen = helper.seen");
    sandbox.write("own/helper/__init__.py", "from .flags import seen");
    sandbox.write(
        "own/helper/flags.py",
        "import os\nseen = ' '.join(os.getenv(name, '-') for name in ['WITH_A', f'OP_{\"B\"}', 'computed'.upper()])",
    );
    sandbox.sh("tar czf dist/kilnown-1.tar.gz --transform s/own/kilnown-1/ own");
    environment(&sandbox, "first", "");
    assert_eq!(add(&sandbox, "kilnown", "first").0, "- - -");
    for value in ["1", "2"] {
        let mut command = crate::add::command(&sandbox, &["add", "kilnown", "--into=../first"]);
        let added =
            Outcome::of(command.envs(["WITH_A", "OP_B", "COMPUTED", "UNREAD"].map(|name| (name, value)))).success();
        added.says(&["passed from the shell, since the project reads them: COMPUTED, OP_B, WITH_A"]);
        assert_eq!(sandbox.sh("first/bin/python -I -m kilnown"), format!("{value} {value} {value}"));
    }
    let record = sandbox.sh("cat first/lib/*/site-packages/kilnown*/wheelkiln-record.json");
    let record: serde_json::Value = serde_json::from_str(&record).unwrap();
    assert_eq!(record["overrides"], serde_json::json!({ "COMPUTED": "2", "OP_B": "2", "WITH_A": "2" }));
}

#[test]
fn what_setup_py_downloads_is_not_passed_off_as_built() {
    needs!("uv");
    let sandbox = with_probe("");
    let server = crate::support::http::serve(sandbox.path("served"), 0);
    sandbox.sh("mkdir served; cp /bin/true served/library; cp /bin/true served/ready-1-py3-none-any.whl; echo 7 > served/number");
    environment(&sandbox, "first", "");
    let with_setup = |file: &str, to: &str| {
        let setup = format!(
            "import setuptools, urllib.error, urllib.request as r\ntry:\n  r.urlretrieve('{server}/{file}', '{to}')\n  seen = 'downloaded'\n\
             except urllib.error.HTTPError:\n  seen = 'built'\nopen('kilnown.py', 'w').write('print(%r)' % seen)\n\
             setuptools.setup(name='kilnown', version='1', py_modules=['kilnown'], data_files=[('share', __import__('glob').glob('*.so'))])"
        );
        sandbox.write("own/setup.py", setup);
        sandbox.sh("tar czf dist/kilnown-1.tar.gz --transform s/own/kilnown-1/ own; rm -rf cache");
    };
    with_setup("ready-1-py3-none-any.whl", "ready.so");
    assert_eq!(add(&sandbox, "kilnown", "first").0, "built");
    with_setup("library", "ready.so");
    run(&sandbox, &["add", "kilnown", "--into=../first"]).fails(1, &["was downloaded, and not built here", "--force"]);
    // What a server answers may change, so such a wheel is not kept.
    with_setup("number", "number.txt");
    assert_eq!([0; 2].map(|_| add(&sandbox, "kilnown", "first")), [0; 2].map(|_| ("downloaded".to_owned(), false)));
}

#[test]
fn a_cached_wheel_holds_only_while_its_searches_find_the_same() {
    needs!("uv", "cc", "cmake");
    // What setup.py does, and then what changes: the folder that comes first on PATH, or else something in the sandbox.
    let cases = [
        ("seen = subprocess.getoutput('kiln-config')", "two/bin", ""),
        ("seen = subprocess.getoutput('cmake -P find.cmake')", "two/bin", ""),
        ("seen = os.path.realpath('TOP/current')", "one/bin", "ln -sfn two current"),
        (
            "try:\n  seen = bool(ctypes.CDLL('libkiln.so'))\nexcept OSError:\n  seen = False",
            "one/bin",
            "cp libkiln.so one",
        ),
        (
            "seen = os.path.exists(sys.prefix + '/include/kiln.h')",
            "one/bin",
            "mkdir -p first/include; touch first/include/kiln.h",
        ),
    ];
    for (code, folder, change) in cases {
        let sandbox = with_probe("");
        let setup = sandbox.read("own/setup.py");
        sandbox.write(
            "own/setup.py",
            format!("import ctypes, os, subprocess, sys\n{code}{setup}").replace("TOP", sandbox.root.as_str()),
        );
        sandbox.write("own/find.cmake", "find_package(Kiln CONFIG QUIET)\nmessage(\"${Kiln_FOUND}\")");
        for name in ["one", "two"] {
            sandbox.write_program(&format!("{name}/bin/kiln-config"), "echo $0");
        }
        sandbox.write("two/lib/cmake/Kiln/KilnConfig.cmake", "");
        sandbox.sh("tar czf dist/kilnown-1.tar.gz --transform s/own/kilnown-1/ own
            ln -s one current; cc -shared -o libkiln.so -x c /dev/null; mkdir empty");
        environment(&sandbox, "first", "");
        let add = |folders: &[&str]| {
            let first: String = folders.iter().map(|folder| sandbox.path(folder).into_string() + ":").collect();
            let mut command = crate::add::command(&sandbox, &["add", "kilnown"]);
            command.env("PATH", first + &sandbox.sh("echo $PATH")).env("LD_LIBRARY_PATH", sandbox.path("one"));
            let is_cached = Outcome::of(&mut command).success().stderr.contains("was built before");
            (sandbox.sh("first/bin/python -I -m kilnown"), is_cached)
        };
        let (before, _) = add(&["one/bin"]);
        assert_eq!(add(&["empty", "one/bin"]), (before.clone(), true), "{code}");
        sandbox.sh(change);
        assert_ne!(add(&[folder]).0, before, "{code}");
    }
}
