//! Tells the user where to get a package whose sdist lacks a file.

use crate::error::{Error, Stage};
use crate::model::shell;
use crate::profile::Package;

/// Returns any other error as it is.
pub fn advise(error: Error, package: &Package) -> Error {
    let Some(((Stage::Build, symptoms), sdist)) =
        error.symptoms.as_ref().zip(package.facts.as_ref().and_then(|facts| facts.sdist.as_ref()))
    else {
        return error;
    };
    let Some(symptom) = symptoms.first() else { return error };
    let file = symptom.subject.as_deref().unwrap_or("a file").escape_debug();
    let command = match &sdist.repository {
        Some(repository) => format!("`wheelkiln add {}`", shell::quote(format!("git+{repository}"))),
        None => "`wheelkiln add git+URL` (its metadata names no repository)".to_owned(),
    };
    let advice = format!("build it from git with {command}; @TAG after the URL chooses the release {}", sdist.version);
    let is_header = symptom.kind == "system-library-missing" && symptom.line.contains("fatal error");
    match symptom.kind {
        "file-missing" | "submodule" => {
            let help = format!("its sdist is incomplete, and lacks {file}: {advice}");
            error.help(help)
        }
        _ if is_header && symptom.provider.is_none() => {
            let help = format!(
                "if {file} is the project's own, its sdist is incomplete: {advice}. \
                 Otherwise install the library that has it, or put its folder on CPATH"
            );
            error.help(help)
        }
        _ => error,
    }
}
