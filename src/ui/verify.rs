//! Shows what `verify` found in a wheel.

use camino::Utf8Path;
use serde_json::{Value, json};

use super::output::{result, result_json};
use crate::model::arch::Arch;
use crate::model::text::printable;
use crate::wheel::coverage::{Coverage, is_vendored};
use crate::wheel::file_name;
use crate::wheel::inspect::Contents;
use crate::wheel::library::Counts;
use crate::wheel::portability::Portability;

const MOST_SHOWN: usize = 20;

pub struct Report<'a> {
    pub wheel: &'a Utf8Path,
    pub contents: Contents,
    pub coverage: Coverage,
    pub portability: Portability,
    pub missing: Vec<&'a Arch>,
}

pub fn print(Report { wheel, contents, portability, .. }: &Report) {
    result(wheel);
    let with_code =
        contents.libraries.iter().filter(|(_, library)| !library.machine_code.is_empty() || !library.ptx.is_empty());
    let mut has_code = !contents.kpacks.is_empty();
    for (path, library) in with_code {
        has_code = true;
        let origin =
            if is_vendored(file_name(wheel), path) { " (another project's, so it does not count)" } else { "" };
        result(format_args!("  {}{origin}", printable(path)));
        print_counts("machine code", &library.machine_code);
        print_counts("PTX", &library.ptx);
    }
    print_list("GPU code in", &contents.kpacks);
    if !has_code {
        result("  no GPU code");
    }
    if let Some(glibc) = &portability.glibc {
        let libstdcxx = portability.libstdcxx.as_ref().map(|version| format!(", and libstdc++ with GLIBCXX_{version}"));
        result(format_args!("  needs glibc {glibc} or later{}", libstdcxx.unwrap_or_default()));
    }
    print_list("warning:", &portability.warnings);
    print_list("fault:", &contents.faults);
    if contents.faults.is_empty() {
        result("  every file is as RECORD says");
    }
}

fn print_counts(what: &str, counts: &Counts) {
    if !counts.is_empty() {
        let counts: Vec<_> = counts.iter().map(|(target, count)| format!("{target} ({count})")).collect();
        result(format_args!("    {what}: {}", counts.join(", ")));
    }
}

fn print_list(label: &str, lines: &[String]) {
    for line in lines.iter().take(MOST_SHOWN) {
        result(format_args!("  {label} {}", printable(line)));
    }
    if lines.len() > MOST_SHOWN {
        result(format_args!("  and {} more, which --json lists", lines.len() - MOST_SHOWN));
    }
}

pub fn print_json(reports: &[Report]) {
    let wheels = reports.iter().map(|Report { wheel, contents, coverage, portability, missing }| {
        let libraries = contents.libraries.iter().map(|(path, library)| {
            let mut fields = json!(library);
            fields["path"] = json!(path);
            fields["vendored"] = json!(is_vendored(file_name(wheel), path));
            fields
        });
        json!({
            "path": wheel,
            "ok": contents.faults.is_empty() && missing.is_empty(),
            "machine_code": coverage.machine_code,
            "ptx": coverage.ptx,
            "missing": missing,
            "tags": contents.tags,
            "glibc": portability.glibc,
            "libstdcxx": portability.libstdcxx,
            "needs": portability.needs,
            "libraries": libraries.collect::<Vec<Value>>(),
            "warnings": portability.warnings,
            "faults": contents.faults,
        })
    });
    result_json(&json!({ "wheels": wheels.collect::<Vec<_>>() }));
}
