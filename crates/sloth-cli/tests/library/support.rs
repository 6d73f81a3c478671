use std::fs::File;
use std::io::{Cursor, Read, Seek, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use sloth_cli::format::Parameters;
use sloth_cli::{EncodeError, Scheme, Sink, Source, Writer};
use sloth_cpu::Backend;

pub(crate) const PIECE: usize = 4096;
pub(crate) const MIB: usize = 1 << 20;
pub(crate) const PARAMETERS: Parameters =
    Parameters { layers: 1, base_iv: [9; 32], first_index: 3 };

pub(crate) fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

pub(crate) fn source(bytes: &[u8], as_stream: bool) -> Source {
    if as_stream {
        return Source::stream("stream", Cursor::new(bytes.to_vec()));
    }
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Source::positioned("file", file, 0..bytes.len() as u64)
}

/// A sink and the file behind it.
pub(crate) fn sink(as_stream: bool) -> (Sink, File) {
    let file = tempfile::tempfile().unwrap();
    let handle = file.try_clone().unwrap();
    (
        if as_stream { Sink::stream("stream", handle) } else { Sink::positioned("file", handle) },
        file,
    )
}

pub(crate) fn contents(mut file: &File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    bytes
}

pub(crate) fn encode(pieces: &mut [u8], ivs: &[u8]) -> Result<(), EncodeError> {
    sloth_cpu::encode_batch(pieces, ivs, 1).map_err(|error| EncodeError::Other(error.to_string()))
}

pub(crate) fn writer<'a>(input: &'a Source, scheme: &'a Scheme, output: &'a Sink) -> Writer<'a> {
    Writer {
        input,
        scheme,
        output,
        encoder: &encode,
        threads: NonZeroUsize::MIN,
        backend: Backend::best(),
        latency: Duration::from_secs(1),
        written: &|_| Ok(()),
    }
}

pub(crate) fn plot_of(input: &[u8], scheme: &Scheme) -> Vec<u8> {
    let (output, file) = sink(false);
    writer(&source(input, false), scheme, &output).encode().unwrap();
    contents(&file)
}
