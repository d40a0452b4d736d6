//! How a program is linked.

use anyhow::Result;
use object::Endianness;
use object::elf::{ET_DYN, FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    /// It needs a dynamic loader, which the image of a step may lack.
    Dynamic,
    /// It needs no loader, and its code is always at the same address.
    Static,
    /// It needs no loader, and the kernel places its code at random.
    StaticPie,
}

impl Linkage {
    /// Reads the headers of a 64-bit ELF program.
    pub(crate) fn of(program: &[u8]) -> Result<Self> {
        let header = FileHeader64::<Endianness>::parse(program)?;
        let endian = header.endian()?;
        let segments = header.program_headers(endian, program)?;
        Ok(if segments.iter().any(|segment| segment.p_type(endian) == PT_INTERP) {
            Self::Dynamic
        } else if header.e_type(endian) == ET_DYN {
            Self::StaticPie
        } else {
            Self::Static
        })
    }
}

#[cfg(test)]
mod tests {
    use object::elf::{ET_EXEC, PT_LOAD};

    use super::*;

    /// The headers of a big-endian program with one segment.
    fn program(file_type: u16, segment_type: u32) -> Vec<u8> {
        let mut bytes = vec![0; 64 + 56];
        bytes[..7].copy_from_slice(b"\x7fELF\x02\x02\x01");
        bytes[16..18].copy_from_slice(&file_type.to_be_bytes());
        bytes[32..40].copy_from_slice(&64_u64.to_be_bytes());
        bytes[54..58].copy_from_slice(&[0, 56, 0, 1]);
        bytes[64..68].copy_from_slice(&segment_type.to_be_bytes());
        bytes
    }

    #[test]
    fn only_a_relocatable_program_with_no_loader_is_a_static_pie() {
        assert_eq!(Linkage::of(&program(ET_DYN, PT_LOAD)).unwrap(), Linkage::StaticPie);
        assert_eq!(Linkage::of(&program(ET_EXEC, PT_LOAD)).unwrap(), Linkage::Static);
        assert_eq!(Linkage::of(&program(ET_DYN, PT_INTERP)).unwrap(), Linkage::Dynamic);
    }
}
