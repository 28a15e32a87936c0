//! What one ELF file holds and needs.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, elf};
use serde::Serialize;

use super::section::{Code, Section, malformed};
use super::{bundle, fatbin};

/// Real libraries have a few dozen of each.
const MOST_NAMES: usize = 4096;

/// The count of compiled files, by target.
pub type Counts = BTreeMap<String, u64>;

#[derive(Debug, Default, Serialize)]
pub struct Library {
    pub machine_code: Counts,
    pub ptx: Counts,
    /// Whether the library's GPU code is in separate `.kpack` files.
    pub split: bool,
    /// The size of its GPU sections.
    #[serde(skip)]
    pub gpu_bytes: u64,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub runpath: Vec<String>,
    /// The symbol versions that it needs, such as `GLIBC_2.28`.
    #[serde(skip)]
    pub versions: Vec<String>,
}

#[derive(Default)]
struct GpuSections {
    hip: Option<(u64, u64)>,
    cuda: Option<(u64, u64)>,
}

/// Whether this is an ELF program that starts without the dynamic loader, and so takes no preloaded library.
pub fn is_static_program(path: &camino::Utf8Path) -> bool {
    let Ok(data) = &std::fs::File::open(path).map(ReadCache::new) else { return false };
    let Ok(header) = elf::FileHeader64::<Endianness>::parse(data) else { return false };
    let endian = header.endian().unwrap_or_default();
    header
        .program_headers(endian, data)
        .is_ok_and(|all| all.iter().all(|segment| segment.p_type(endian) != elf::PT_INTERP))
}

impl Library {
    /// Fills itself in from a 64-bit ELF file. After an error it holds what came before the damage.
    pub fn read<R: Read + Seek>(&mut self, mut file: R) -> io::Result<()> {
        let sections = self.read_headers(&ReadCache::new(&mut file)).map_err(|error| malformed(&error.to_string()))?;
        self.gpu_bytes =
            sections.hip.into_iter().chain(sections.cuda).fold(0, |sum, (_, length)| sum.saturating_add(length));
        let mut count = |code: Code| {
            let counts = if code.is_machine_code { &mut self.machine_code } else { &mut self.ptx };
            if counts.len() < MOST_NAMES {
                *counts.entry(code.target).or_default() += 1;
            }
        };
        if let Some((start, length)) = sections.hip {
            bundle::read(Section { file: &mut file, start, length }, &mut count)?;
        }
        if let Some((start, length)) = sections.cuda {
            fatbin::read(Section { file: &mut file, start, length }, &mut count)?;
        }
        Ok(())
    }

    /// The libraries that a file needs. The loader reports a damaged file, so none is reported here.
    pub fn needed_by(file: impl Read + Seek) -> Vec<String> {
        let mut library = Self::default();
        let _ = library.read_headers(&ReadCache::new(file));
        library.needed
    }

    fn read_headers<R: Read + Seek>(&mut self, data: &ReadCache<R>) -> object::Result<GpuSections> {
        let header = elf::FileHeader64::<Endianness>::parse(data)?;
        let endian = header.endian()?;
        let table = header.sections(endian, data)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(char::is_control, "?");

        let dynamic = table.dynamic_table(endian, data)?;
        for entry in dynamic.iter().take(MOST_NAMES) {
            match entry.tag {
                elf::DT_NEEDED => self.needed.push(text(dynamic.string(entry)?)),
                elf::DT_SONAME => self.soname = Some(text(dynamic.string(entry)?)),
                elf::DT_RUNPATH | elf::DT_RPATH => {
                    self.runpath.extend(text(dynamic.string(entry)?).split(':').take(64).map(str::to_owned));
                }
                _ => {}
            }
        }
        if let Some((mut needs, link)) = table.gnu_verneed(endian, data)? {
            let strings = table.strings(endian, data, link)?;
            while let Some((_, mut versions)) = needs.next()? {
                while let Some(version) = versions.next()?.filter(|_| self.versions.len() < MOST_NAMES) {
                    self.versions.push(text(version.name(endian, strings)?));
                }
            }
        }

        let mut found = GpuSections::default();
        for section in table.iter() {
            match table.section_name(endian, section)? {
                b".hip_fatbin" => found.hip = section.file_range(endian),
                b".nv_fatbin" => found.cuda = section.file_range(endian),
                b".rocm_kpack_ref" => self.split = true,
                _ => {}
            }
        }
        Ok(found)
    }
}
