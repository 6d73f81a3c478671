use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;

use crate::Error;
#[cfg(target_os = "linux")]
use crate::mapped::MappedFile;
use crate::positioned::At;

/// A named place to write: a regular file, which threads write at once, or a stream.
pub struct Sink {
    name: String,
    target: Target,
}

enum Target {
    Positioned(File),
    #[cfg(target_os = "linux")]
    Mapped(MappedFile),
    Stream(Mutex<Box<dyn Write + Send>>),
}

impl Sink {
    /// A regular file, open for reading and writing. It ends up holding the output alone.
    pub fn positioned(name: impl Into<String>, file: File) -> Self {
        #[cfg(target_os = "linux")]
        if MappedFile::suits(&file) {
            return Self { name: name.into(), target: Target::Mapped(MappedFile::new(file)) };
        }
        Self { name: name.into(), target: Target::Positioned(file) }
    }

    /// A stream, which is given each byte once, in order.
    pub fn stream(name: impl Into<String>, writer: impl Write + Send + 'static) -> Self {
        Self { name: name.into(), target: Target::Stream(Mutex::new(Box::new(writer))) }
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.target, Target::Stream(_))
    }

    /// Writes `parts` end to end from `offset`. A stream must already have got that far.
    pub(crate) fn write_at(&self, offset: u64, parts: &[&[u8]]) -> Result<(), Error> {
        let write_to = |writer: &mut dyn Write| parts.iter().try_for_each(|p| writer.write_all(p));
        self.named(match &self.target {
            Target::Positioned(file) => write_to(&mut At { file, offset }),
            #[cfg(target_os = "linux")]
            Target::Mapped(mapped) => mapped.write_at(offset, parts),
            Target::Stream(stream) => write_to(&mut *stream.lock().unwrap()),
        })
    }

    /// Ends the output at `size` bytes.
    pub(crate) fn finish(&self, size: u64) -> Result<(), Error> {
        self.named(match &self.target {
            Target::Positioned(file) => file.set_len(size),
            #[cfg(target_os = "linux")]
            Target::Mapped(mapped) => mapped.file.set_len(size),
            Target::Stream(stream) => stream.lock().unwrap().flush(),
        })
    }

    fn named(&self, result: io::Result<()>) -> Result<(), Error> {
        result.map_err(|cause| Error::Write { name: self.name.clone(), cause })
    }
}
