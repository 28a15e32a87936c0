//! Changes a wheel's version and requirements.

use std::collections::BTreeMap;

use crate::model::against::TORCH;
use crate::model::requirement::package_of;

/// `METADATA` with this version, with each of `pins` required at exactly its own, and with `requires` added.
pub fn rewrite(text: &str, version: &str, pins: &BTreeMap<String, String>, requires: &[String]) -> String {
    let mut lines = text.split_inclusive('\n').peekable();
    let mut headers = String::new();
    while let Some(line) = lines.next_if(|line| !line.trim_end_matches(['\r', '\n']).is_empty()) {
        match line.split_once(':') {
            Some(("Version", _)) => headers.extend(["Version: ", version, "\n"]),
            Some(("Requires-Dist", requirement))
                if package_of(requirement).is_some_and(|name| pins.contains_key(&name)) => {}
            _ => headers.extend([line, if line.ends_with('\n') { "" } else { "\n" }]),
        }
    }
    for (name, version) in pins {
        // `torch==2.6.0` would also take `2.6.0+cpu`, which is another build with another ABI.
        let operator = if name == TORCH && !version.contains('+') { "===" } else { "==" };
        headers.extend(["Requires-Dist: ", name, operator, version, "\n"]);
    }
    headers.extend(requires.iter().flat_map(|name| ["Requires-Dist: ", name, "\n"]));
    headers.extend(lines);
    headers
}

pub fn with_local(version: &str, local: &str) -> String {
    format!("{}+{local}", version.split('+').next().unwrap_or(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_the_headers_and_not_the_description() {
        let text = "Name: a\nVersion: 1\nRequires-Dist: Torch (>=2.1+cu118,)\nRequires-Dist: torchx\n\nVersion: 1\n";
        let pins = BTreeMap::from([("torch".into(), "2.6.0+cpu".into())]);
        let expected = "Name: a\nVersion: 1+x\nRequires-Dist: torchx\nRequires-Dist: torch==2.6.0+cpu\n\nVersion: 1\n";
        assert_eq!(rewrite(text, "1+x", &pins, &[]), expected);
        let plain = BTreeMap::from([("torch".into(), "2.6.0".into())]);
        assert!(rewrite(text, "1", &plain, &["six".into()]).contains("torch===2.6.0\nRequires-Dist: six\n\n"));
    }
}
