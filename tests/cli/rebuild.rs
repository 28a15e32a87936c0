//! Packages that go on working: from a requirements file, in a uv project, and after an upgrade.

use crate::add::{command, environment, run, with_index};
use crate::support::{Outcome, Sandbox};

/// The extension has one file. `newer` holds a torch 2.7.0, whose answer is 43.
fn sandbox() -> Sandbox {
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    sandbox.sh("rm source/[123].cpp; tar czf dist/kilnext-1.0.tar.gz --transform s/source/kilnext-1.0/ source
        mkdir newer; cd newer; cp -r ../first/lib/*/site-packages/torch .; sed -i s/2.6.0/2.7.0/ torch/version.py; sed -i s/42/43/ torch/include/torch/*.h
        PACK_VERSION=2.7.0+own python3 ../pack.py torch torch/*.py torch/include/torch/*.h torch/include/c10/*/*.h");
    sandbox
}

const ANSWER: &str = "python -c 'import kilnext; print(kilnext.answer)'";

#[test]
fn a_requirements_file_is_sorted_and_its_build_follows_an_upgrade() {
    needs!("uv", "c++");
    let sandbox = sandbox();
    sandbox.write("pins.txt", "kilndep==1\n");
    sandbox.write(
        "environment.yml",
        "dependencies:\n  - python\n  - pip:\n    - -c pins.txt\n    - torch==1.13\n    - kilndep\n    - kilnext<2\n    - ${EXTENSION}\n",
    );
    let add = || Outcome::of(command(&sandbox, &["add", "-r", "../environment.yml"]).env("EXTENSION", "kilnext"));
    add().success().says(&["`torch==1.13` is not met", "+ kilndep==1", "kilnext 1.0+torch2.6.0.cpu"]);
    add().success().says(&["met already: kilndep, kilnext<2"]);
    run(&sandbox, &["rebuild"]).success().says(&["still fits"]);

    sandbox.sh("uv pip install -q -p first newer/dist/*.whl");
    let listed = run(&sandbox, &["rebuild", "--dry-run", "--json"]).success().json();
    assert_eq!(listed["packages"][0]["name"], "kilnext");
    assert_eq!(sandbox.sh(&format!("first/bin/{ANSWER}")), "42");
    run(&sandbox, &["rebuild"]).success().says(&["built against torch 2.6.0+own"]);
    assert_eq!(sandbox.sh(&format!("first/bin/{ANSWER}")), "43");
}

#[test]
fn a_uv_project_keeps_its_build_and_takes_it_to_the_next_torch() {
    needs!("uv", "c++");
    let sandbox = sandbox();
    let project = "[project]\nname = 'paper'\nversion = '1'\ndependencies = ['torch==2.6.0+own']\n\
        [tool.uv]\nfind-links = ['../dist']\n";
    sandbox.write("here/pyproject.toml", project);
    sandbox.sh("cp newer/dist/* dist; cd here; uv sync -q");
    let kiln = |args: &[&str]| Outcome::of(command(&sandbox, args).env_remove("VIRTUAL_ENV")).success();
    let answer = || sandbox.sh(&format!("cd here; uv sync -q --locked; .venv/bin/{ANSWER}"));

    kiln(&["add", "kilnext", "--no-save"]).says(&["`uv sync` removes"]);
    assert_eq!(sandbox.read("here/pyproject.toml"), project);
    kiln(&["add", "kilnext"]).says(&["wheels/kilnext-1.0+torch2.6.0.cpu", "pyproject.toml, uv.lock"]);
    assert_eq!(answer(), "42");

    sandbox.sh("cd here; uv add -q --frozen torch==2.7.0+own");
    kiln(&["rebuild"]);
    assert_eq!(answer(), "43");
    assert_eq!(sandbox.sh("ls here/wheels | wc -l"), "1");
}

#[test]
fn a_lock_is_limited_to_the_wheels_python_unless_the_project_has_its_own_limits() {
    needs!("uv", "c++");
    let sandbox = sandbox();
    let project = "[project]\nname = 'paper'\nversion = '1'\nrequires-python = '>=3.8'\n\
        dependencies = ['torch==2.6.0+own', \"kilndep==1; python_version < '3.9'\", \"kilndep==2; python_version >= '3.9'\"]\n\
        [tool.uv]\nfind-links = ['../dist']\n";
    let add_to = |project: &str| {
        sandbox.write("here/pyproject.toml", project);
        sandbox.sh("cd here; rm -f uv.lock; uv sync -q -p ../first/bin/python");
        Outcome::of(command(&sandbox, &["add", "kilnext"]).env_remove("VIRTUAL_ENV"))
    };
    add_to(project).success().says(&["now limits the lock"]);
    sandbox.sh(&format!("cd here; uv sync -q --locked; .venv/bin/{ANSWER}"));

    let own = "environments = [\"python_version == '3.8' or python_version >= '3.9'\"]\n";
    add_to(&[project, own].concat());
    assert!(sandbox.read("here/pyproject.toml").contains(own));
}
