//! The built-in profiles, as far as they can be planned.

use std::fmt::Write;

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

fn plan(sandbox: &Sandbox, options: &[&str]) -> Outcome {
    Outcome::of(
        sandbox
            .wheelkiln(&["plan", "--json"])
            .args(options)
            .env_clear()
            .env("PATH", "/absent")
            .env("HOME", sandbox.path("home")),
    )
}

fn actions(plan: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let steps = plan["steps"].as_array().unwrap().iter();
    steps.flat_map(|step| step["actions"].as_array().unwrap().iter().map(move |action| (step, action)))
}

/// What the profile decides: sources, edits, commands, and its own variables.
fn outline(plan: &Value, sandbox: &Sandbox) -> String {
    let (mut text, mut last) = (format!("{}\n", plan["target"]), String::new());
    for (step, action) in actions(plan).filter(|(step, _)| step["step"] != "check") {
        let id = format!("{} {}", step["component"].as_str().unwrap(), step["step"].as_str().unwrap());
        match action["action"].as_str().unwrap() {
            "fetch" => writeln!(text, "{id}: {}", action["source"]).unwrap(),
            "edit" => writeln!(text, "{id}: {}", action["edit"]).unwrap(),
            "run" => writeln!(text, "{id}: {}", action["argv"]).unwrap(),
            _ => {}
        }
        if let Some(env) = action["env"].as_object().filter(|_| step["step"] == "build" && last != id) {
            for (name, variable) in
                env.iter().filter(|(_, variable)| variable["origin"] == "component" || variable["origin"] == "profile")
            {
                writeln!(text, "  {name}={}", variable["value"]).unwrap();
            }
            last = id;
        }
    }
    text.replace(sandbox.path(".wheelkiln/components/").as_str(), "")
}

#[test]
fn the_five_recipes_plan_as_their_snapshots() {
    let sandbox = Sandbox::named("kiln");
    for name in ["pytorch-rocm-gfx803", "rocm38-stack", "paddle-mlperf", "ignite-horovod-apex", "lightning-apex"] {
        let arch: &[&str] = if name.starts_with("ignite") { &["--arch", "8.0"] } else { &[] };
        let outline = outline(&plan(&sandbox, &[&[name], arch].concat()).success().json(), &sandbox);
        insta::assert_snapshot!(name, outline);
    }
}

#[test]
fn each_plans_with_no_programs_needs_no_root_and_stays_in_its_folders() {
    let sandbox = Sandbox::named("kiln");
    for profile in sandbox.run(&["profiles", "--json"]).success().json()["profiles"].as_array().unwrap() {
        let statuses = profile["component_status"].as_object().unwrap();
        assert!(
            !statuses.is_empty() && statuses.values().all(Value::is_string),
            "{profile} does not say what was ever built"
        );
        let plan = plan(&sandbox, &[profile["name"].as_str().unwrap()]).success().json();
        for (_, action) in actions(&plan) {
            let written = ["path", "into", "to", "tree", "cwd", "out"].iter().filter_map(|key| action[key].as_str());
            written.for_each(|path| assert!(path.starts_with(sandbox.root.as_str()), "{action}"));
            let command = action["argv"].to_string();
            assert!(
                !["sudo", "apt", "ldconfig", "/usr/local", "/opt/"].iter().any(|word| command.contains(word)),
                "{action}"
            );
        }
    }
    assert_eq!(sandbox.sh("ls -A"), "gitconfig");
}

#[test]
fn the_version_of_torch_alone_picks_the_rest() {
    let sandbox = Sandbox::named("kiln");
    let cases: [(_, _, &[&str]); 4] = [
        ("pytorch-rocm", "2.2.2", &["v0.17.2", "cmake<4", "numpy<2", "bdist_wheel", "USE_FLASH_ATTENTION=\"OFF\""]),
        ("pytorch-cuda", "2.8.0", &["v0.23.0", "cmake>=3.27", "USE_SYSTEM_NCCL"]),
        ("pytorch-cpu", "2.13.0", &["v0.28.0", "v2.11.1", "torch/venv/bin/python\",\"setup.py"]),
        ("pytorch-cpu", "2.16.0", &["v0.29.2", "v2.11.1", "requirements-build.txt"]),
    ];
    for (profile, version, parts) in cases {
        let outline =
            outline(&plan(&sandbox, &[profile, "--set", &format!("torch={version}")]).success().json(), &sandbox);
        for part in parts {
            assert!(outline.contains(part), "no {part} in\n{outline}");
        }
        assert_eq!(outline.contains("torch/venv/bin/python\",\"setup.py"), version != "2.16.0");
    }
    // The back end is not known until the source is there, so only the script shows its settings.
    let script = sandbox.run(&["plan", "--script", "pytorch-cpu", "--set", "torch=2.16.0"]).success();
    assert!(script.stdout.contains("build-dir=build"), "{}", script.stdout);
}

#[test]
fn versions_that_cannot_go_together_are_refused_with_a_choice_that_works() {
    let sandbox = Sandbox::named("kiln");
    let cases: [(&[&str], _); 5] = [
        (&["pytorch-cpu", "--set", "vision=0.17.2"], "--set vision=0.21.0"),
        (&["pytorch-cpu", "--set", "torch=2.7"], "--set torch=2.7.0"),
        (&["torchaudio", "--set", "torch=2.4.7"], "2.4.1"),
        (&["flash-attention", "--arch", "7.5"], "8.0 and later only"),
        (&["horovod", "--set", "tourch=2.6.0"], "did you mean `torch`"),
    ];
    for (options, choice) in cases {
        sandbox.run(&[&["build"], options].concat()).fails(2, &[choice]);
    }
    assert_eq!(sandbox.sh("ls -A"), "gitconfig");
}

#[test]
fn a_given_torch_picks_the_rest_or_is_refused() {
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", ".");
    sandbox.sh("PACK_VERSION=2.4.1+own python3 pack.py torch");
    let given = "--source=torch=dist/torch-2.4.1+own-py3-none-any.whl";
    plan(&sandbox, &["torchvision", given]).success().says(&["v0.19.1"]);
    plan(&sandbox, &["pytorch-rocm-gfx803", given]).fails(2, &["--set torch=2.4.1"]);
}

#[test]
fn each_passes_the_json_schema_and_a_misspelt_key_does_not() {
    needs!("uv");
    let sandbox = Sandbox::new();
    sandbox.write("schema.json", sandbox.run(&["schema"]).success().stdout);
    sandbox.write(
        "check.py",
        "import json, jsonschema, pathlib, sys, tomli\n\
         schema = jsonschema.Draft202012Validator(json.load(open('schema.json')))\n\
         for path in pathlib.Path(sys.argv[1]).rglob('*.toml'):\n  \
           if path.parent.name != 'data': schema.validate(tomli.loads(path.read_text()))\n\
         assert not schema.is_valid({'component': {'a': {'sorce': {}}}})\n\
         assert not schema.is_valid({'target': {'gpu': 'nvidia'}})",
    );
    sandbox.sh(&format!(
        "uv run -q --no-project --with jsonschema,tomli check.py '{}/profiles'",
        env!("CARGO_MANIFEST_DIR")
    ));
}
