//! Reads as much of an ELF file as the kernel does, in either class and byte order.
//!
//! ELF libraries want a whole, sound file. Here the file is read in pieces and is often broken.

use super::StartCause;
use crate::Platform;

const EXECUTABLE: u64 = 2;
const SHARED_OBJECT: u64 = 3;
const SEGMENT_LOAD: u64 = 1;
const SEGMENT_INTERPRETER: u64 = 3;
/// Linux's bounds on the table of segments and on a path.
const MAX_TABLE: u64 = 65536;
const MAX_PATH: u64 = 4096;

/// A field's offset and width.
type Field = (usize, usize);

const FILE_TYPE: Field = (16, 2);
const MACHINE: Field = (18, 2);
const SEGMENT_TYPE: Field = (0, 4);

/// Where the fields are that differ between 32-bit and 64-bit files.
#[derive(PartialEq)]
struct Class {
    header_size: usize,
    table_offset: Field,
    segment_count: Field,
    entry_size: usize,
    segment_offset: Field,
    segment_size: Field,
}

const NARROW: Class = Class {
    header_size: 52,
    table_offset: (28, 4),
    segment_count: (44, 2),
    entry_size: 32,
    segment_offset: (4, 4),
    segment_size: (16, 4),
};

const WIDE: Class = Class {
    header_size: 64,
    table_offset: (32, 8),
    segment_count: (56, 2),
    entry_size: 56,
    segment_offset: (8, 8),
    segment_size: (32, 8),
};

/// An ELF file whose header is whole.
pub(super) struct Elf<'a> {
    header: &'a [u8],
    size: u64,
    class: Class,
    big_endian: bool,
}

impl<'a> Elf<'a> {
    /// Takes the first bytes of a file that has `size` bytes in all.
    pub(super) fn parse(header: &'a [u8], size: u64) -> Result<Self, StartCause> {
        let (class, big_endian) = match header.get(4..6) {
            Some([1, order @ 1..=2]) => (NARROW, *order == 2),
            Some([2, order @ 1..=2]) => (WIDE, *order == 2),
            Some(_) => return Err(StartCause::NotAProgram),
            None => (NARROW, false),
        };
        if header.len() < class.header_size {
            return Err(StartCause::Truncated { size, expected: class.header_size as u64 });
        }
        let elf = Self { header, size, class, big_endian };
        match elf.number(header, FILE_TYPE) {
            EXECUTABLE | SHARED_OBJECT => Ok(elf),
            _ => Err(StartCause::NotAProgram),
        }
    }

    /// What the program is built for, in Go's words.
    pub(super) fn platform(&self) -> Platform {
        let machine = self.number(self.header, MACHINE);
        let architecture = match (machine, self.class == WIDE, self.big_endian) {
            (3, ..) => "386",
            (8, false, false) => "mipsle",
            (8, false, true) => "mips",
            (8, true, false) => "mips64le",
            (8, true, true) => "mips64",
            (20, ..) => "ppc",
            (21, _, false) => "ppc64le",
            (21, _, true) => "ppc64",
            (22, false, _) => "s390",
            (22, true, _) => "s390x",
            (40, _, false) => "arm",
            (40, _, true) => "armbe",
            (43, ..) => "sparc64",
            (62, false, _) => "amd64p32",
            (62, true, _) => "amd64",
            (183, _, false) => "arm64",
            (183, _, true) => "arm64be",
            (243, false, _) => "riscv",
            (243, true, _) => "riscv64",
            (258, ..) => "loong64",
            _ => &format!("elf-machine-{machine}"),
        };
        Platform { os: "linux".into(), architecture: architecture.into(), variant: None }
    }

    /// The path of the program's dynamic loader, once its segments prove to be whole.
    pub(super) fn loader(
        &self,
        read: impl Fn(u64, usize) -> Option<Vec<u8>>,
    ) -> Result<Option<String>, StartCause> {
        let class = &self.class;
        let table_offset = self.number(self.header, class.table_offset);
        let table_size = self.number(self.header, class.segment_count) * class.entry_size as u64;
        if !(1..=MAX_TABLE).contains(&table_size) {
            return Err(StartCause::NotAProgram);
        }
        self.require(table_offset.saturating_add(table_size))?;

        let (mut end, mut loader) = (0, None);
        let table = read(table_offset, table_size as usize).unwrap_or_default();
        for entry in table.chunks_exact(class.entry_size) {
            let kind = self.number(entry, SEGMENT_TYPE);
            let offset = self.number(entry, class.segment_offset);
            let size = self.number(entry, class.segment_size);
            if matches!(kind, SEGMENT_LOAD | SEGMENT_INTERPRETER) && size > 0 {
                end = end.max(offset.saturating_add(size));
            }
            if kind == SEGMENT_INTERPRETER {
                loader.get_or_insert((offset, size.min(MAX_PATH) as usize));
            }
        }
        self.require(end)?;

        Ok(loader.and_then(|(offset, size)| read(offset, size)).map(|bytes| {
            let path = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
            String::from_utf8_lossy(path).into_owned()
        }))
    }

    fn require(&self, expected: u64) -> Result<(), StartCause> {
        if self.size < expected {
            return Err(StartCause::Truncated { size: self.size, expected });
        }
        Ok(())
    }

    fn number(&self, record: &[u8], (offset, width): Field) -> u64 {
        let bytes = record.get(offset..offset + width).unwrap_or_default().iter();
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) }
    }
}
