//! `wheelkiln verify`

use camino::{Utf8Path, Utf8PathBuf};
use clap::Args;

use super::options::Global;
use crate::error::{Error, Result};
use crate::model::arch::Arch;
use crate::sys::env;
use crate::ui;
use crate::ui::verify::Report;
use crate::wheel::coverage::Coverage;
use crate::wheel::portability::Portability;
use crate::wheel::{self, inspect};

#[derive(Args)]
pub struct Verify {
    /// Any wheels, whoever built them
    #[arg(required = true, value_name = "WHEEL")]
    wheels: Vec<Utf8PathBuf>,
    /// Fail unless each wheel has machine code for each of these targets
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
}

impl Verify {
    pub fn run(self, global: &Global) -> Result<()> {
        let wanted = if self.arch.is_empty() { Vec::new() } else { Arch::parse_some(&self.arch.join(","))? };
        let scratch = env::temporary_folder()?;
        let (mut reports, mut errors) = (Vec::new(), Vec::new());
        for wheel in &self.wheels {
            match examine(wheel, &wanted, &scratch) {
                Ok(report) => {
                    errors.extend(judge(&report, &wanted).err());
                    if !global.json {
                        ui::verify::print(&report);
                    }
                    reports.push(report);
                }
                Err(error) => errors.push(error),
            }
        }
        if global.json {
            ui::verify::print_json(&reports);
        }
        // The error that is returned sets the exit status, so the gravest goes last.
        errors.sort_by_key(|error| error.kind.exit_status());
        let last = errors.pop();
        errors.iter().for_each(ui::print_error);
        last.map_or(Ok(()), Err)
    }
}

fn examine<'a>(wheel: &'a Utf8Path, wanted: &'a [Arch], scratch: &Utf8Path) -> Result<Report<'a>> {
    let (name, mut contents) = (wheel::file_name(wheel), inspect::inspect(wheel, scratch)?);
    contents.faults.append(&mut contents.record_warnings);
    let (coverage, mut portability) = (Coverage::of(name, &contents), Portability::of(name, &contents));
    portability.warnings.extend(Coverage::gaps(name, &contents, wanted));
    Ok(Report { wheel, missing: coverage.missing(wanted), portability, coverage, contents })
}

fn judge(report: &Report, wanted: &[Arch]) -> Result<()> {
    if let Some(first) = report.contents.faults.first() {
        return Err(Error::failed(format!("{} is damaged", report.wheel))
            .note(first.escape_debug())
            .help("copy, download or build it again"));
    }
    report.coverage.require(wheel::file_name(report.wheel), wanted)
}
