//! Lays encoded pieces out as a plot, in order.

use sloth_cpu::PIECE_SIZE;

use crate::format::{self, GROUP_BYTES, GROUP_PIECES, Header, Page};
use crate::scheme::header_offset;
use crate::{Error, Scheme, Sink};

/// How far a plot has got. Its default is the start.
#[derive(Default)]
pub(super) struct Framer {
    /// Input bytes written.
    pub(super) bytes: u64,
    /// The checksum of the last header written.
    pub(super) previous: u64,
    /// The pieces of a group that is being encoded in several windows, and their checksums.
    pub(super) open: (Vec<u8>, Vec<u64>),
}

/// A run of encoded pieces. It starts a group or stays inside one.
pub(super) struct Run<'a> {
    pub(super) pieces: &'a [u8],
    /// Empty for a raw plot.
    pub(super) checksums: &'a [u64],
    /// Input bytes in the pieces.
    pub(super) length: usize,
    pub(super) is_last: bool,
}

impl Framer {
    pub(super) fn write(&mut self, scheme: &Scheme, sink: &Sink, run: Run) -> Result<(), Error> {
        let offset = scheme.piece_offset(self.bytes / PIECE_SIZE as u64);
        let group = self.bytes / GROUP_BYTES as u64;
        self.bytes += run.length as u64;
        if scheme.is_raw() {
            return sink.write_at(offset, &[run.pieces]);
        }
        if self.open.0.is_empty() && (run.is_last || run.length >= GROUP_BYTES) {
            return self.write_groups(scheme, sink, group, run);
        }
        let length = self.open.0.len() + run.length;
        self.open.0.extend(run.pieces);
        self.open.1.extend(run.checksums);
        if run.is_last || length == GROUP_BYTES {
            let (pieces, checksums) = &std::mem::take(&mut self.open);
            self.write_groups(scheme, sink, group, Run { pieces, checksums, length, ..run })
        } else if sink.is_stream() {
            Ok(())
        } else {
            // Ahead of their header, so that a slow run has something to resume from.
            sink.write_at(offset, &[run.pieces])
        }
    }

    fn write_groups(
        &mut self,
        scheme: &Scheme,
        sink: &Sink,
        first: u64,
        run: Run,
    ) -> Result<(), Error> {
        let mut checksums = run.checksums.chunks(GROUP_PIECES);
        let headers: Vec<Page> = (0..run.length / GROUP_BYTES + usize::from(run.is_last))
            .map(|group| {
                let header = Header {
                    parameters: *scheme.parameters(),
                    number: first + group as u64,
                    previous: self.previous,
                    length: (run.length - group * GROUP_BYTES).min(GROUP_BYTES),
                    piece_checksums: checksums.next().unwrap_or_default().to_vec(),
                };
                let page = header.to_page();
                self.previous = format::header_checksum(&page);
                page
            })
            .collect();
        let mut pieces = run.pieces.chunks(GROUP_BYTES);
        let parts: Vec<&[u8]> =
            headers.iter().flat_map(|page| [page, pieces.next().unwrap_or_default()]).collect();
        sink.write_at(header_offset(first), &parts)
    }
}
