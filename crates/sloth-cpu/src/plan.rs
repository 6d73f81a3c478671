//! How a batch is cut into parts, each of which one thread does at a time.

use core::ops::Range;

use crate::backend::Backend;

/// The parts of a range of pieces, in order. Their sizes differ by one vector at most.
pub(crate) struct Plan {
    pieces: Range<usize>,
    /// Parts are whole vectors of this many pieces, except for the last.
    width: usize,
    parts: usize,
}

impl Plan {
    /// Parts that [`Backend::encode_group`] takes: as many for each thread as for the others, and
    /// otherwise as few as possible.
    pub(crate) fn for_encoding(backend: Backend, pieces: Range<usize>, threads: usize) -> Self {
        let (width, most_vectors) = backend.group_shape(pieces.len().div_ceil(threads));
        let parts = pieces.len().div_ceil(width * most_vectors).next_multiple_of(threads);
        Self::new(pieces, width, parts)
    }

    /// So many parts, or one for each vector if those are fewer.
    pub(crate) fn new(pieces: Range<usize>, width: usize, parts: usize) -> Self {
        Self { parts: parts.min(pieces.len().div_ceil(width)), pieces, width }
    }

    /// The pieces of the parts that are still to come.
    #[cfg(feature = "std")]
    pub(crate) fn remaining(&self) -> Range<usize> {
        self.pieces.clone()
    }
}

impl Iterator for Plan {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        if self.parts == 0 {
            return None;
        }
        let vectors = self.pieces.len().div_ceil(self.width).div_ceil(self.parts);
        let start = self.pieces.start;
        self.pieces.start = self.pieces.end.min(start + vectors * self.width);
        self.parts -= 1;
        Some(start..self.pieces.start)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.parts, Some(self.parts))
    }
}

impl ExactSizeIterator for Plan {}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_encoding_plan(backend: Backend, count: usize, threads: usize) {
        let parts: Vec<_> = Plan::for_encoding(backend, 5..5 + count, threads).collect();
        assert!(parts.iter().cloned().flatten().eq(5..5 + count), "{parts:?}");

        let (width, most_vectors) = backend.group_shape(count.div_ceil(threads));
        let vectors = || parts.iter().map(|part| part.len().div_ceil(width));
        let (fewest, most) = (vectors().min().unwrap(), vectors().max().unwrap());
        assert!(fewest >= 1 && most - fewest <= 1 && most <= most_vectors, "{parts:?}");
        assert!(parts.len().is_multiple_of(threads) || most == 1, "{parts:?}, {threads} threads");
    }

    #[test]
    fn encoding_parts_are_even_and_reach_every_thread() {
        for backend in Backend::available() {
            for threads in [1, 2, 3, 7, 16, 192] {
                assert_eq!(Plan::for_encoding(backend, 5..5, threads).next(), None);
                for count in 1..1100 {
                    check_encoding_plan(backend, count, threads);
                }
            }
        }
    }
}
