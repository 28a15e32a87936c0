//! The closest profile for a wheel that wheelkiln did not build.

use crate::model::arch::{Arch, Gpu};
use crate::model::hints::Hints;
use crate::model::packages::KNOWN;

/// Switches that `[target]` sets.
const INJECTED: [&str; 2] = ["USE_CUDA", "USE_ROCM"];

pub fn profile(hints: &Hints) -> String {
    let known = KNOWN.package.get(&hints.project).and_then(|package| package.init.as_ref());
    let gpu = hints.arch.first().map_or(Gpu::None, Arch::gpu);
    let release = format!("{}=={}", hints.project, hints.version);

    let mut lines =
        vec!["# Read from a wheel with no record. UNKNOWN marks what it does not tell.\nschema = 1".to_owned()];
    lines.push(format!("description = {}", text(&format!("Like {release}"))));
    if let Some(known) = known {
        let name = if gpu == Gpu::None { "cpu" } else { gpu.name() };
        lines.push(format!("extends = {}", text(&known.profile.replace("{gpu}", name))));
        lines.push("\n[vars]".into());
        lines.extend(known.variable.iter().map(|variable| format!("{variable} = {}", text(&hints.version))));
        lines.extend(known.against.iter().map(|name| match hints.pins.get(name) {
            Some(version) => format!("{name} = {}", text(version)),
            None => format!("# UNKNOWN: the version of {name} that it was built against. Set `{name}` here."),
        }));
    }
    lines.extend(target(hints, gpu));

    let component = known.map_or_else(|| text(&hints.project), |known| known.component.clone());
    lines.push(format!("\n[component.{component}]"));
    lines.push(match (known, &hints.commit) {
        (Some(_), Some(commit)) => format!("source.ref = {}", text(commit)),
        (Some(_), None) => "# UNKNOWN: the commit. The release of that version stands for it.".into(),
        (None, commit) => format!(
            "# UNKNOWN: the repository{}. The sdist stands for it, if there is one.\nsource = {{ sdist = {} }}",
            commit.as_ref().map_or(" and the commit".into(), |commit| format!(" of the commit {commit}")),
            text(&release)
        ),
    });
    lines.push(format!("\n[component.{component}.env]"));
    let switches = hints.switches.iter().filter(|(name, _)| !INJECTED.contains(&name.as_str()));
    lines.extend(switches.map(|(name, value)| format!("{name} = {}", text(value))));
    lines.push(
        "# UNKNOWN: other switches, the compiler, and the versions of the build's packages and libraries.".into(),
    );
    lines.extend(
        known.iter().flat_map(|known| &known.others).map(|other| format!("\n[component.{other}]\nwhen = false")),
    );
    lines.join("\n") + "\n"
}

fn target(hints: &Hints, gpu: Gpu) -> Vec<String> {
    let mut lines = vec![format!("\n[target]\ngpu = {}", text(gpu.name()))];
    if gpu != Gpu::None {
        let arch: Vec<_> = hints.arch.iter().map(|arch| text(&arch.for_torch())).collect();
        lines.push(format!("arch = [{}]", arch.join(", ")));
        lines.push(match &hints.toolkit {
            Some(version) if gpu == Gpu::Cuda => {
                format!("toolkit = {}  # CUDA {version}", text(&format!("/usr/local/cuda-{version}")))
            }
            Some(version) => format!("# It was built with HIP {version}. UNKNOWN: ROCm's patch level."),
            None => "# UNKNOWN: the toolkit's version.".into(),
        });
    }
    lines
        .push(hints.python.as_ref().map_or("# UNKNOWN: Python.".into(), |python| format!("python = {}", text(python))));
    lines
}

/// Quotes text from a wheel as a TOML string that cannot be read as a template.
fn text(value: &str) -> String {
    toml::Value::from(value.replace(['{', '}'], "")).to_string()
}
