//! Builds layers, with none of the checks that keep honest archivers from bad names.

use std::io::Write;

use tar::{EntryType, Header};

pub(crate) const MTIME: u64 = 1_600_000_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tar(pub(crate) Vec<u8>);

impl Tar {
    /// A layer with one file, named `name`, that holds `text`.
    pub(crate) fn named(text: &str) -> Self {
        Self::default().file("name", text)
    }

    /// A layer that is large enough to travel in many pieces, even when compressed.
    pub(crate) fn large() -> Self {
        let noise = (0u32..8192).map(|n| tekrun_image::Digest::of(&n.to_le_bytes()).to_string());
        Self::named("large").file("noise", &noise.collect::<String>())
    }

    pub(crate) fn file(self, path: &str, text: &str) -> Self {
        self.member(EntryType::Regular, path, 0o644, "", text.as_bytes())
    }

    pub(crate) fn folder(self, path: &str, mode: u32) -> Self {
        self.member(EntryType::Directory, path, mode, "", b"")
    }

    pub(crate) fn symlink(self, path: &str, target: &str) -> Self {
        self.member(EntryType::Symlink, path, 0o777, target, b"")
    }

    pub(crate) fn hard_link(self, path: &str, target: &str) -> Self {
        self.member(EntryType::Link, path, 0o644, target, b"")
    }

    /// Extended headers for the next member.
    pub(crate) fn pax(self, records: &[(&str, &[u8])]) -> Self {
        let mut content = Vec::new();
        for (key, value) in records {
            write!(content, "{:08} {key}=", key.len() + value.len() + 11).unwrap();
            content.extend_from_slice(value);
            content.push(b'\n');
        }
        self.member(EntryType::XHeader, "pax", 0, "", &content)
    }

    pub(crate) fn member(
        mut self,
        kind: EntryType,
        path: &str,
        mode: u32,
        target: &str,
        content: &[u8],
    ) -> Self {
        let mut header = Header::new_gnu();
        for (long, name) in [(EntryType::GNULongName, path), (EntryType::GNULongLink, target)] {
            let fields = header.as_old_mut();
            let field =
                if long.is_gnu_longname() { &mut fields.name } else { &mut fields.linkname };
            match field.get_mut(..name.len()) {
                Some(room) => room.copy_from_slice(name.as_bytes()),
                None => self = self.member(long, "long", 0, "", format!("{name}\0").as_bytes()),
            }
        }
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_mtime(MTIME);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.extend_from_slice(header.as_bytes());
        self.0.extend_from_slice(content);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    /// The archive, with the blocks of zeros that end it.
    pub(crate) fn plain(&self) -> Vec<u8> {
        [&self.0[..], &[0; 1024]].concat()
    }

    pub(crate) fn gzip(&self) -> Vec<u8> {
        gzip(&self.plain())
    }
}

pub(crate) fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}
