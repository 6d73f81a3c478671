//! The blocks in the files that the command line names.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use ethash_gpu::{Block, BlockReader, Place};
use flate2::bufread::MultiGzDecoder;

/// The first byte of gzip, which begins no JSON, hex or RLP list.
const GZIP: u8 = 0x1f;

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// How messages name the file.
pub(crate) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Fails if the file is missing, without opening it.
pub(crate) fn check_exists(path: &Path) -> Result<()> {
    if !is_stdin(path) {
        path.metadata().map_err(|cause| cannot_read(path, cause))?;
    }
    Ok(())
}

/// Errors name the file and the place.
pub(crate) fn blocks(path: &Path) -> Result<impl Iterator<Item = Result<(Place, Block)>>> {
    let reader = BlockReader::new(open(path).map_err(|cause| cannot_read(path, cause))?);
    Ok(reader.map(|block| block.map_err(|error| anyhow!("{}, {error}", name(path)))))
}

fn cannot_read(path: &Path, cause: io::Error) -> anyhow::Error {
    anyhow!("cannot read {}: {cause}", name(path))
}

/// Undoes the gzip of `geth export FILE.gz`, and the encodings that Windows shells save text in.
fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let mut file: Box<dyn BufRead> = if is_stdin(path) {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::new(File::open(path)?))
    };
    let is_gzip = file.fill_buf()?.first() == Some(&GZIP);
    let bytes: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { file };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}
