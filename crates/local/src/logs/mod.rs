//! A container's output, on its way to a file and to the reporter.

mod mask;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

pub(crate) use self::mask::Mask;
use crate::home::make_private;
use crate::{Error, LogSource, Reporter};

/// A pipe's capacity, so that one read empties it.
const CHUNK: usize = 64 << 10;

/// Copies `output` to its end, with Secrets masked. This blocks.
///
/// It reads on after a failed write, since a container whose output is not read would stall.
pub(crate) fn record(
    mut output: impl Read,
    path: &Path,
    mask: &Mask,
    source: &LogSource,
    reporter: &dyn Reporter,
) -> Result<(), Error> {
    let folder = path.parent().map_or(Ok(()), make_private);
    let mut file = folder.and_then(|()| File::create(path).map_err(Error::at(path)));
    // For `Store::is_recording`. Where files cannot be locked, the log is still worth having.
    let _ = file.as_ref().map(File::lock);
    let mut emit = |bytes: &[u8]| {
        if let Ok(Err(error)) = file.as_mut().map(|file| file.write_all(bytes)) {
            file = Err(Error::at(path)(error));
        }
        reporter.output(source, bytes);
    };
    let (mut stream, mut buffer) = (mask.stream(), vec![0; CHUNK]);
    let outcome = loop {
        match output.read(&mut buffer) {
            Ok(0) => break Ok(()),
            Ok(length) => emit(stream.push(&buffer[..length])),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => break Err(Error::at(path)(error)),
        }
    };
    emit(stream.finish());
    reporter.output_ended(source);
    file.map(drop).and(outcome)
}
