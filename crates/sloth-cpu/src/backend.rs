//! Which instruction sets this CPU has, and the calls into code that needs them.
#![allow(unsafe_code)]

use core::fmt;
use core::str::FromStr;

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
use self::{absent as avx2, absent as ifma};
use crate::field::portable;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
use crate::field::x86::{avx2::detect as avx2, ifma::detect as ifma};
use crate::{BackendError, Block, Piece};

/// [`crate::permutation::encode`] for one field and number of vectors.
type Encode = unsafe fn(&mut [Piece], &[Block], usize) -> Result<(), usize>;

/// The permutation compiled for one instruction set. A field's module hands out its routines only
/// on a CPU that can run them.
pub(crate) struct Routines {
    /// Pieces in a vector.
    pub(crate) width: usize,
    /// See [`Backend::lanes`].
    pub(crate) lanes: usize,
    /// For one vector, two side by side, and so on.
    pub(crate) encode: &'static [Encode],
    pub(crate) decode: unsafe fn(&mut Piece, &Block, usize),
    pub(crate) verify: unsafe fn(&Piece, &Piece, &Block, usize, *const Piece) -> bool,
}

struct Candidate {
    name: &'static str,
    needs: &'static str,
    detect: fn() -> Option<&'static Routines>,
}

/// Slowest first.
const CANDIDATES: [Candidate; 3] = [
    Candidate { name: "portable", needs: "nothing", detect: || Some(&portable::ROUTINES) },
    Candidate { name: "avx2", needs: "AVX2", detect: avx2 },
    Candidate { name: "ifma", needs: "AVX-512 IFMA and VBMI2", detect: ifma },
];

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
fn absent() -> Option<&'static Routines> {
    None
}

impl Candidate {
    fn backend(&self) -> Option<Backend> {
        (self.detect)().map(|routines| Backend { name: self.name, routines })
    }
}

/// An implementation that this CPU can run. All of them give the same bytes.
///
/// The crate's free functions use [`Backend::best`]. To pin another, parse its name.
#[derive(Clone, Copy)]
pub struct Backend {
    name: &'static str,
    routines: &'static Routines,
}

impl Backend {
    /// The names of all back ends, slowest first, whether or not this CPU can run them.
    pub const NAMES: [&str; 3] = [CANDIDATES[0].name, CANDIDATES[1].name, CANDIDATES[2].name];

    /// The fastest back end for this CPU.
    pub fn best() -> Self {
        Self::available().next_back().expect("the portable back end runs everywhere")
    }

    /// The back ends that this CPU can run, slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> + Clone {
        CANDIDATES.iter().filter_map(Candidate::backend)
    }

    /// `portable`, `avx2` or `ifma`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The fewest pieces that one thread encodes at about its full rate.
    pub fn lanes(self) -> usize {
        self.routines.lanes
    }

    /// How to cut `count` pieces into groups for `threads` threads: the pieces in an indivisible
    /// unit, and the most units in a group.
    pub(crate) fn grouping(self, count: usize, threads: usize) -> (usize, usize) {
        let routines = self.routines_for(count.div_ceil(threads));
        (routines.width, routines.encode.len())
    }

    /// One or two pieces are done sooner in scalar registers than in a mostly empty vector.
    fn routines_for(self, count: usize) -> &'static Routines {
        if count <= portable::ROUTINES.lanes { &portable::ROUTINES } else { self.routines }
    }

    /// Encodes one group from [`Self::grouping`], or none of it.
    pub(crate) fn encode_group(
        self,
        pieces: &mut [Piece],
        ivs: &[Block],
        layers: usize,
    ) -> Result<(), usize> {
        let routines = self.routines_for(pieces.len());
        let encode = routines.encode[(pieces.len() - 1) / routines.width];
        // SAFETY: a `Backend` holds only routines that were detected on this CPU.
        unsafe { encode(pieces, ivs, layers) }
    }

    pub(crate) fn decode_piece(self, piece: &mut Piece, iv: &Block, layers: usize) {
        // SAFETY: a `Backend` holds only routines that were detected on this CPU.
        unsafe { (self.routines.decode)(piece, iv, layers) }
    }

    pub(crate) fn verify_piece(
        self,
        encoding: &Piece,
        original: &Piece,
        iv: &Block,
        layers: usize,
    ) -> bool {
        // SAFETY: a `Backend` holds only routines that were detected on this CPU.
        unsafe { (self.routines.verify)(encoding, original, iv, layers, encoding) }
    }

    /// Overwrites `original` with `encoding` if that is right. The encoding is read only once,
    /// because a faulty driver may still be writing it.
    pub(crate) fn replace_piece(
        self,
        encoding: &Piece,
        original: &mut Piece,
        iv: &Block,
        layers: usize,
    ) -> bool {
        #[repr(align(64))]
        struct Aligned(Piece);
        let mut copy = Aligned(*encoding);
        // Keeps the compiler from reading `encoding` again in place of the copy.
        let copy = &core::hint::black_box(&mut copy).0;
        // SAFETY: a `Backend` holds only routines that were detected on this CPU.
        let is_right = unsafe { (self.routines.verify)(copy, original, iv, layers, encoding) };
        if is_right {
            *original = *copy;
        }
        is_right
    }
}

impl Default for Backend {
    fn default() -> Self {
        Self::best()
    }
}

impl FromStr for Backend {
    type Err = BackendError;

    /// Ignores case and surrounding white space.
    fn from_str(name: &str) -> Result<Self, BackendError> {
        let found = CANDIDATES.iter().find(|known| known.name.eq_ignore_ascii_case(name.trim()));
        let found = found.ok_or(BackendError::Unknown)?;
        found.backend().ok_or(BackendError::Unsupported { name: found.name, needs: found.needs })
    }
}

impl PartialEq for Backend {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Backend {}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Backend").field(&self.name).finish()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{IV_SIZE, PIECE_SIZE};

    /// Verifies, and then writes the source as a late transfer would.
    unsafe fn verify_and_overwrite(
        encoding: &Piece,
        original: &Piece,
        iv: &Block,
        layers: usize,
        source: *const Piece,
    ) -> bool {
        // SAFETY: the portable routine runs everywhere, and the test's source is writable.
        unsafe {
            let is_right = (portable::ROUTINES.verify)(encoding, original, iv, layers, source);
            source.cast_mut().write_volatile([0; PIECE_SIZE]);
            is_right
        }
    }

    pub(crate) fn trial() -> libtest_mimic::Trial {
        static ROUTINES: Routines = Routines { verify: verify_and_overwrite, ..portable::ROUTINES };
        libtest_mimic::Trial::test("the_bytes_that_were_verified_are_kept", || {
            let (mut original, iv) = ([7; PIECE_SIZE], [9; IV_SIZE]);
            let mut expected = original;
            crate::encode(&mut expected, &iv, 1)?;
            let (backend, staged) = (Backend { name: "", routines: &ROUTINES }, expected.to_vec());
            backend.replace_verified(&staged, &mut original, &iv, 1)?;
            assert!(original == expected && *core::hint::black_box(&staged) != expected);
            Ok(())
        })
    }
}
