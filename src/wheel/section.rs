//! A stretch of a library, read in small pieces: a GPU section can be larger than the memory allowed.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

pub struct Section<'a, R> {
    pub file: &'a mut R,
    pub start: u64,
    pub length: u64,
}

/// One piece of GPU code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub target: String,
    /// PTX, which the driver compiles when it is loaded, is not.
    pub is_machine_code: bool,
}

pub fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

impl<R: Read + Seek> Section<'_, R> {
    /// Reads from `offset` to the section's end.
    pub fn from(&mut self, offset: u64) -> io::Result<io::Take<&mut R>> {
        let left =
            self.length.checked_sub(offset).ok_or_else(|| malformed("an entry reaches past the section's end"))?;
        self.file.seek(SeekFrom::Start(self.start.saturating_add(offset)))?;
        Ok(self.file.take(left))
    }

    /// The first offset from `offset` on that is not padding.
    pub fn skip_zeros(&mut self, mut offset: u64) -> io::Result<Option<u64>> {
        let mut rest = BufReader::with_capacity(4096, self.from(offset)?);
        loop {
            let block = rest.fill_buf()?;
            match block.iter().position(|byte| *byte != 0) {
                Some(index) => return Ok(Some(offset + index as u64)),
                None if block.is_empty() => return Ok(None),
                None => {
                    let length = block.len();
                    offset += length as u64;
                    rest.consume(length);
                }
            }
        }
    }
}

/// The next `N` bytes, as a little-endian number.
pub fn number<const N: usize>(from: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes[..N])?;
    Ok(u64::from_le_bytes(bytes))
}

pub fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}
