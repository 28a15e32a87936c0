//! The manual, and what is generated from the code.

use crate::support::Sandbox;

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let found = ["*.md", "docs/**/*.md"]
        .map(|pattern| glob::glob(&format!("{}/{pattern}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    found.into_iter().flatten().flatten().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(mark))
}

/// A page's `bash` blocks run in order in one folder. Its `sh` blocks need a long build or a cluster.
#[test]
fn the_short_commands_work() {
    needs!("c++", "cmake", "ninja", "hipcc", "lmod", "uv");
    for (path, text) in pages() {
        let code: String = blocks(&text, "bash\n").collect();
        let program = std::path::Path::new(env!("CARGO_BIN_EXE_wheelkiln")).parent().unwrap().display();
        let module =
            r#"module() { code=$(LMOD_IGNORE_CACHE=1 "$(realpath "$(command -v lmod)")" bash "$@"); eval "$code"; }"#;
        let said = Sandbox::named("kiln").sh(&format!("PATH='{program}':$PATH\n{module}\n{code}\necho done"));
        assert!(said.ends_with("done"), "{}", path.display());
    }
}

#[test]
fn the_long_commands_have_real_options() {
    let sandbox = Sandbox::new();
    for (path, text) in pages() {
        for line in blocks(&text, "sh\n")
            .flat_map(str::lines)
            .filter_map(|line| line.trim_start_matches("exec ").strip_prefix("wheelkiln "))
        {
            let words: Vec<_> =
                line.split(" -- ").next().unwrap().split(" #").next().unwrap().split_whitespace().collect();
            let help = sandbox.run(&[words[0], "--help"]).success().stdout;
            let option_lines = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
            let known: Vec<_> = option_lines.flat_map(|line| line.split([',', ' ']).take(3)).collect();
            for option in words.iter().filter(|word| word.starts_with('-')) {
                assert!(known.contains(option), "{option} in {}", path.display());
            }
        }
    }
}

#[test]
fn links_lead_somewhere() {
    for (path, text) in pages() {
        let links =
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"));
        for link in links {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let headings =
                fs_err::read_to_string(target).unwrap().to_lowercase().replace(['`', ','], "").replace(' ', "-");
            assert!(heading.is_empty() || headings.contains(&format!("#-{heading}\n")), "{link} in {}", path.display());
        }
    }
}

#[test]
fn every_command_has_an_example_a_section_and_completions() {
    needs!("zsh", "fish", "man");
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        sandbox.write(shell, sandbox.run(&["completions", shell]).success().stdout);
        sandbox.sh(&format!("{shell} -n ./{shell}"));
    }
    assert!(
        sandbox
            .sh("fish --no-config -c 'source ./fish; complete -C \"wheelkiln build --loc\"'")
            .starts_with("--locked")
    );
    sandbox.write("page.1", sandbox.run(&["man"]).success().stdout);
    let (page, help) = (sandbox.sh("MANWIDTH=200 man -l page.1"), sandbox.run(&["--help"]).success().stdout);
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    for command in
        listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).filter(|name| !["", "help"].contains(name))
    {
        let short = sandbox.run(&[command, "-h"]).success();
        short.says(&["Example: "]);
        assert!(short.stdout.lines().count() <= 32, "`{command} -h` does not fit on a screen");
        assert!(page.contains(&format!("WHEELKILN {}", command.to_uppercase())), "{command}");
    }
}
