//! `wheelkiln diagnose`

use std::io::{self, BufRead, BufReader, Read};

use camino::Utf8PathBuf;
use clap::Args;

use super::options::Global;
use crate::error::{Error, Result};
use crate::{diagnose, ui};

/// Each cause takes up to eight lines, and a screen has room for 40.
const MOST_SHOWN: usize = 4;
/// How gzip, zstd, xz, zip and UTF-16 files start.
const NOT_PLAIN_TEXT: &[&[u8]] = &[b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"PK\x03\x04", b"\xff\xfe"];

#[derive(Args)]
pub struct Diagnose {
    /// Any tool's log; - is standard input
    log: Utf8PathBuf,
}

impl Diagnose {
    pub fn run(self, global: &Global) -> Result<()> {
        let causes = self.causes().map_err(|error| {
            Error::input(format!("cannot read the log {}", self.log))
                .note(error)
                .help("give a plain text file, or pipe one in, as in `zcat LOG | wheelkiln diagnose -`")
        })?;
        if global.json {
            ui::result_json(&serde_json::json!({ "causes": causes }));
            return Ok(());
        }
        if causes.is_empty() {
            ui::result(
                "no failure was found in this log; one that just ends may have been killed with its machine or job",
            );
        }
        for (index, cause) in causes.iter().take(MOST_SHOWN).enumerate() {
            let label = if index == 0 { "cause" } else { "\nalso" };
            ui::result(format_args!(
                "{label}: {}, at line {}\n{}\n  help: {}",
                cause.kind,
                cause.line_number,
                cause.excerpt(),
                cause.advice
            ));
        }
        Ok(())
    }

    fn causes(&self) -> io::Result<Vec<diagnose::Cause>> {
        let log: Box<dyn Read> =
            if self.log == "-" { Box::new(io::stdin()) } else { Box::new(fs_err::File::open(&self.log)?) };
        let mut log = BufReader::with_capacity(1 << 18, log);
        let start = log.fill_buf()?;
        if NOT_PLAIN_TEXT.iter().any(|magic| start.starts_with(magic)) {
            return Err(io::Error::other("it is compressed, or in UTF-16"));
        }
        Ok(diagnose::read(log)?.causes)
    }
}
