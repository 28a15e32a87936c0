//! The profile that a wheel's own record amounts to.

use camino::Utf8PathBuf;
use serde_json::{Value, json};

use crate::model::component::{GpuCode, Imports};
use crate::model::record::{self, Built, Record};
use crate::model::source::{Builder, Edit, Remote, Source};

/// The profile's text, and the patches and sources that must be beside it.
pub fn profile(record: &Record) -> (String, Vec<(Utf8PathBuf, String)>) {
    let mut files = Vec::new();
    let components: serde_json::Map<_, _> =
        record.all().map(|built| (built.recipe.name.clone(), component(record, built, &mut files))).collect();
    let tools = record.provisioned.iter().flat_map(|pins| {
        pins.usage.tools.iter().filter_map(|tool| Some((tool.to_string(), json!(pins.version(*tool)?.to_string()))))
    });
    let profile = json!({
        "schema": 1,
        "target": { "gpu": record.target.gpu, "arch": record.target.arch, "python": record.wanted_python(), "modules": record.modules },
        "toolchain": tools.collect::<serde_json::Map<_, _>>(),
        "env": record.env,
        "component": components,
    });
    let text = toml::to_string(&tidy(profile)).expect("tables of text always serialise");
    (
        format!(
            "# Read from a wheel's record. `wheelkiln reproduce WHEEL` gives the same bytes; this is for editing.\n{text}"
        ),
        files,
    )
}

fn component(record: &Record, built: &Built, files: &mut Vec<(Utf8PathBuf, String)>) -> Value {
    let (recipe, folder) = (&built.recipe.with_fixes_applied(), Utf8PathBuf::from(&built.recipe.name));
    let source = match &recipe.source {
        Source::Remote(Remote::Git { url, reference }) => {
            json!({ "git": url, "ref": reference.as_ref().filter(|_| built.source.is_tag).unwrap_or(&built.source.state) })
        }
        Source::Remote(Remote::File { url, .. }) => json!({ "url": url, "sha256": built.source.state }),
        Source::Remote(sdist) => json!({ "sdist": sdist.to_string() }),
        Source::Published(requirement) => json!({ "published": requirement }),
        Source::Path(path) => json!({ "path": if recipe.source.is_wheel() { path.as_str() } else { "UNKNOWN" } }),
        Source::Embedded(embedded) => {
            files.extend(embedded.iter().map(|(path, text)| (folder.join(path), text.clone())));
            json!({ "path": folder })
        }
    };
    let patches: Vec<_> = (1..)
        .zip(&recipe.patches)
        .map(|(number, patch)| (format!("{folder}-{number}.patch").into(), patch.text.clone()))
        .collect();
    files.extend(patches.clone());
    let edit = |Edit { file, find, is_pattern, replace, .. }: &Edit| json!({ "file": file, (if *is_pattern { "pattern" } else { "find" }): find, "replace": replace });
    let precompile = recipe
        .precompile
        .iter()
        .map(|group| json!({ "files": group.files, "include": group.include, "ignores": group.ignores }));
    let (check, wheel) = (&recipe.check, &recipe.wheel);
    let imports = if let Imports::Named(names) = &check.imports { json!(names) } else { json!(true) };
    json!({
        "source": source,
        "subfolder": recipe.subfolder,
        "needs": recipe.needs,
        "requires": recipe.requires.iter().cloned().chain(record::requirements(&built.packages)).chain(built.against.iter().filter(|(name, _)| !built.packages.contains_key(*name)).map(|(name, version)| format!("{name}=={version}"))).collect::<Vec<_>>(),
        "downloads": recipe.downloads,
        "network": recipe.network,
        "patches": patches.iter().map(|(path, _)| path).collect::<Vec<_>>(),
        "edits": recipe.edits.iter().map(edit).collect::<Vec<_>>(),
        "prepare": recipe.prepare,
        "hipify": recipe.hipify.then_some(true),
        "build": Builder::NAMES.iter().find(|(_, builder)| Some(*builder) == recipe.builder).map(|(name, _)| name),
        "args": recipe.args,
        "script": recipe.script,
        "env": recipe.env.iter().chain(&record.overrides).collect::<std::collections::BTreeMap<_, _>>(),
        // With this table, the clang in `CXX` gets its flags again.
        "compiler": (!recipe.flags.is_empty()).then(|| json!({ "openmp": !recipe.flags.link.is_empty() })),
        "enforce": {
            "targets": recipe.enforced.targets.then_some(true),
            "allow-missing-kernels": recipe.enforced.allows_missing_kernels.then_some(true),
            "cxx-standard": recipe.enforced.cxx_standard,
            "slim-headers": recipe.enforced.slims_headers.then_some(true),
        },
        "precompile": precompile.collect::<Vec<_>>(),
        "wheel": { "folder": wheel.folder, "pack": wheel.pack, "local-version": wheel.local_version, "pin": wheel.pin, "requires": wheel.requires, "replaces": wheel.replaces },
        "host": { "libraries": recipe.host.libraries, "python": recipe.host.python },
        "check": { "imports": imports, "gpu-code": (check.gpu_code == GpuCode::Required).then_some(true), "commands": check.commands },
    })
}

/// Drops empty lists and tables, and keeps each text from being read as a template.
fn tidy(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) if ["{{", "{%", "{##"].iter().any(|mark| text.contains(mark)) => {
            Some(format!("{{% raw %}}{text}{{% endraw %}}").into())
        }
        Value::Array(items) => Some(items.into_iter().filter_map(tidy).collect::<Vec<_>>())
            .filter(|items| !items.is_empty())
            .map(Value::Array),
        Value::Object(fields) => {
            let kept: serde_json::Map<_, _> =
                fields.into_iter().filter_map(|(key, value)| Some((key, tidy(value)?))).collect();
            (!kept.is_empty()).then_some(kept.into())
        }
        other => Some(other),
    }
}
