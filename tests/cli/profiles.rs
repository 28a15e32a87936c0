use crate::support::Sandbox;

const DEMO: &str = "[component.demo]\nsource = { path = '.' }\nscript = 'true'\n";

#[test]
fn a_mistake_is_shown_at_its_line_with_a_fix() {
    let sandbox = Sandbox::new();
    let cases: &[(&str, &[&str])] = &[
        ("requries = []", &["wheelkiln.toml:4:1", "unknown key `requries`", "did you mean `requires`?"]),
        ("build = 'cmkae'", &["wheelkiln.toml:4:9", "did you mean `cmake`?"]),
        ("needs = ['dmeo']", &["wheelkiln.toml:4:9", "did you mean `demo`?"]),
        ("needs = ['b']\n[component.b]\nsource.path = '.'\nneeds = 'demo'", &["circle: demo -> b -> demo"]),
        ("env.A = '{{ torhc }}'\n[vars]\ntorch = '1'", &["wheelkiln.toml:4:9", "did you mean `torch`?"]),
        ("env.A = '{{ 1 +'", &["wheelkiln.toml:4:9", "cannot fill in"]),
        ("env.'A B' = '1'", &["cannot name an environment variable"]),
        ("env = 'A'", &["expected a table"]),
        ("[vars]\na = '{{ b }}'\nb = '{{ a }}'", &["wheelkiln.toml:5:5", "in a circle"]),
        ("[target]\narch = ['gfx8o3']", &["wheelkiln.toml:5:8", "`gfx8o3` is not a GPU target"]),
        ("[target]\ngpu = 'rocm'\narch = '8.0'", &["sm_80 is a target for CUDA"]),
        ("hipify = ", &["wheelkiln.toml:4:10", "not TOML"]),
        ("patches = ['absent.patch']", &["wheelkiln.toml:4:12", "cannot read the patch"]),
        ("edits = [{ file = '../x', find = 'a', replace = '' }]", &["outside the source"]),
        ("[component.'../up']\nsource.path = '.'", &["cannot name a component"]),
        ("[component.b]\nscript = 'true'", &["`b` has no source"]),
        ("[component.b]\nsource.url = 'file:///a.tar'", &["needs a checksum"]),
        ("[component.b]\nsource = { path = '.', git = 'x' }", &["exactly one kind"]),
        ("[component.b]\nsource.path = 'absent'", &["the source of b is not at"]),
    ];
    for (mistake, parts) in cases {
        sandbox.write("wheelkiln.toml", format!("{DEMO}{mistake}\n"));
        sandbox.run(&["build"]).fails(2, parts);
    }
    for (top, part) in [
        ("schema = 2", "newer wheelkiln"),
        ("extends = 'wheelkiln.toml'", "in a circle"),
        ("extends = 'helo'", "`hello`?"),
    ] {
        sandbox.write("wheelkiln.toml", format!("{top}\n{DEMO}"));
        sandbox.run(&["build"]).fails(2, &["wheelkiln.toml:1:", part]);
    }
    assert!(!sandbox.path(".wheelkiln").exists());
}

#[test]
fn wrong_options_name_the_cause_and_the_fix() {
    let sandbox = Sandbox::new();
    sandbox.write("full/mine.txt", "");
    let cases: &[(&[&str], i32, &str)] = &[
        (&["pytorch-rcom"], 2, "did you mean `pytorch-rocm`?"),
        (&["./absent.toml"], 2, "no file or folder at ./absent.toml"),
        (&["--set", "greting=x"], 2, "did you mean `greeting`?"),
        (&["--only", "helo"], 2, "did you mean `hello`?"),
        (&["--source", "hello=absent"], 2, "no file or folder at absent"),
        (&["--arch", "vega"], 2, "not a GPU target"),
        (&["--arch", "gfx900,sm_80"], 2, "one kind of GPU"),
        (&["--arch", " , "], 2, "names no target"),
        (&["--jobs", "0"], 2, "above zero"),
        (&["--memory", "lots"], 2, "such as 16G"),
        (&["--work", "full"], 2, "did not make"),
        (&["--out", "full/mine.txt"], 2, "is a file"),
        (&["pytorch-rocm", "--arch", "gfx803"], 2, "folder with spaces"),
        (&["--python", "3.99"], 3, "Python 3.99 was not found"),
        (&["--python", "/absent/python"], 3, "is not a Python 3"),
        (&["--arch", "gfx900", "--toolkit", "full"], 3, "there is no ROCm at"),
        (&["--env", "CXX=absent++"], 3, "that compiler was not found"),
    ];
    for (options, status, part) in cases {
        sandbox.run(&[&["build"], *options].concat()).fails(*status, &[part]);
    }
}

#[test]
fn extends_merges_tables_and_keeps_each_files_own_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("base/source/setup.py", "");
    sandbox.write(
        "base/base.toml",
        "[vars]\nname = 'base'\nlong = '{{ name }}-long'\n[env]\nA = '{{ long }}'\nB = 'base'\n\
         [component.demo]\nsource = { path = 'source' }\nenv = { C = 'base', D = 'base' }",
    );
    sandbox.write(
        "wheelkiln.toml",
        "extends = 'base/base.toml'\n[vars]\nname = 'child'\n[component.demo.env]\nD = 'child'",
    );
    let plan = sandbox.run(&["plan", "--json"]).success();
    assert_eq!(["A", "B", "C", "D"].map(|name| plan.planned(name).unwrap()), ["child-long", "base", "base", "child"]);
    plan.says(&[sandbox.path("base/source").as_str()]);
    assert_eq!(sandbox.run(&["plan", "--json", "--set", "name=set"]).planned("A").unwrap(), "set-long");
}

#[test]
fn a_profile_plans_the_same_however_it_was_typed_and_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("source/setup.py", "");
    let plan = |bytes: &[u8]| {
        sandbox.write("wheelkiln.toml", bytes);
        sandbox.run(&["plan", "--json"]).success().stdout
    };
    let clean = "[target]\ngpu = 'cuda'\narch = ['8.0', '8.6']\n[env]\nA = '3.10'\nB = 'true'\n[component.a]\nsource.path = 'source'\nrequires = ['six']\n";
    let typed = "[target]\ngpu = 'CUDA'\narch = 'SM_86; 8.0'\n[env]\nA = 3.10\nB = true\n[component.a]\nsource.path = 'source'\nrequires = 'six'\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let expected = plan(clean.as_bytes());
    assert_eq!(plan(typed.as_bytes()), expected);
    assert_eq!(plan(windows.as_bytes()), expected);
    assert_eq!(plan(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), expected);
}
