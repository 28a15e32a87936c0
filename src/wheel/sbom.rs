//! A record as a CycloneDX bill of materials. It has no time or serial number, which would change the wheel's bytes.

use serde_json::{Value, json};

use crate::model::component::normalise;
use crate::model::record::{Built, Record};
use crate::model::source::{Remote, Source};

pub const FILE: &str = "sboms/wheelkiln.cdx.json";

pub fn of(record: &Record, name: &str, version: &str) -> Value {
    let own = &record.component;
    let mut subject = source(own);
    subject["name"] = json!(name);
    subject["version"] = json!(version);
    subject["purl"] = purl(name, version);
    subject["properties"] = json!([{ "name": "wheelkiln:target", "value": record.target.to_string() }]);

    let submodules = own.source.submodules.iter();
    let submodules = submodules.map(|(path, commit)| json!({ "type": "library", "name": path, "version": commit }));
    // "excluded" is the schema's word for what is not needed at run time.
    let packages = own.packages.iter().map(|(name, package)| {
        json!({
            "type": "library", "scope": "excluded", "name": name, "version": package.version,
            "purl": purl(name, &package.version),
            "properties": [{ "name": "wheelkiln:files-sha256", "value": package.sha256 }],
        })
    });
    let tools = own.toolchain.iter();
    let tools = tools.map(|(name, version)| json!({ "type": "application", "name": name, "version": version }));
    let components: Vec<_> = record.needs.iter().map(source).chain(submodules).chain(packages).collect();
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": { "component": subject, "tools": { "components": tools.collect::<Vec<_>>() } },
        "components": components,
    })
}

fn source(built: &Built) -> Value {
    let mut component = json!({ "type": "library", "name": built.recipe.name });
    if !built.source.state.is_empty() {
        component["version"] = json!(built.source.state);
    }
    let reference = match &built.recipe.source {
        Source::Remote(Remote::Git { url, .. }) => Some(("vcs", url)),
        Source::Remote(Remote::File { url, .. }) => Some(("distribution", url)),
        _ => None,
    };
    if let Some((kind, Ok(url))) = reference.map(|(kind, url)| (kind, url::Url::parse(&url.to_string()))) {
        component["externalReferences"] = json!([{ "type": kind, "url": url.as_str(), "comment": built.source.state }]);
    }
    component
}

fn purl(name: &str, version: &str) -> Value {
    json!(format!("pkg:pypi/{}@{}", normalise(name), version.replace('+', "%2B")))
}
