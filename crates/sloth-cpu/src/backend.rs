//! Which instruction sets this CPU has, and the calls into code that needs them.
#![allow(unsafe_code)]

use core::fmt;
use core::str::FromStr;

use crate::error::BackendError;
use crate::piece::{Block, Piece};
use crate::routines::{Encoder, PORTABLE, Routines};
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
use crate::x86;

/// Other targets know these back ends only by name.
#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
mod x86 {
    pub(super) use self::{absent as avx2, absent as avx512, absent as ifma};

    pub(super) fn absent() -> Option<&'static crate::routines::Routines> {
        None
    }
}

struct Candidate {
    name: &'static str,
    needs: &'static str,
    detect: fn() -> Option<&'static Routines>,
}

/// Slowest first.
const CANDIDATES: [Candidate; 4] = [
    Candidate { name: "portable", needs: "nothing", detect: || Some(&PORTABLE) },
    Candidate { name: "avx2", needs: "AVX2", detect: x86::avx2 },
    Candidate { name: "avx512", needs: "AVX-512F", detect: x86::avx512 },
    Candidate { name: "ifma", needs: "AVX-512 IFMA and VBMI2", detect: x86::ifma },
];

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
    pub const NAMES: [&str; 4] =
        [CANDIDATES[0].name, CANDIDATES[1].name, CANDIDATES[2].name, CANDIDATES[3].name];

    /// The fastest back end for this CPU and this build.
    ///
    /// At `opt-level = 0` that is `portable`, because each vector instruction is then a call.
    pub fn best() -> Self {
        if cfg!(unoptimized) {
            return Self { name: CANDIDATES[0].name, routines: &PORTABLE };
        }
        Self::available().next_back().expect("the portable back end runs everywhere")
    }

    /// The back ends that this CPU can run, slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> + Clone {
        CANDIDATES.iter().filter_map(Candidate::backend)
    }

    /// `portable`, `avx2`, `avx512` or `ifma`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The fewest pieces that one thread encodes at about its full rate.
    pub fn lanes(self) -> usize {
        self.routines.lanes
    }

    /// For a thread that has `count` pieces to encode: the pieces in a vector, and the most vectors
    /// in a group.
    pub(crate) fn group_shape(self, count: usize) -> (usize, usize) {
        let routines = self.routines_for(count);
        (routines.width, routines.encoders.len())
    }

    /// One or two pieces may be done sooner in scalar registers than in a mostly empty vector.
    fn routines_for(self, count: usize) -> &'static Routines {
        match PORTABLE.encoders.get(count.saturating_sub(1)) {
            Some(scalar) if scalar.microseconds < self.routines.encoders[0].microseconds => {
                &PORTABLE
            }
            _ => self.routines,
        }
    }

    fn encoder_for(self, group: usize) -> &'static Encoder {
        let routines = self.routines_for(group);
        &routines.encoders[(group - 1) / routines.width]
    }

    /// About how long a layer of a group of so many pieces takes to encode.
    #[cfg(feature = "std")]
    pub(crate) fn encode_microseconds(self, group: usize) -> u64 {
        self.encoder_for(group).microseconds
    }

    /// About how long a layer of one piece takes to decode or verify.
    #[cfg(feature = "std")]
    pub(crate) fn decode_nanoseconds(self) -> usize {
        self.routines.decode_nanoseconds
    }

    /// Encodes one group of [`Self::group_shape`], or none of it.
    pub(crate) fn encode_group(
        self,
        pieces: &mut [Piece],
        ivs: &[Block],
        layers: usize,
    ) -> Result<(), usize> {
        // SAFETY: a `Backend` holds only routines that were detected on this CPU.
        unsafe { (self.encoder_for(pieces.len()).encode)(pieces, ivs, layers) }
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
mod tests {
    use super::*;
    use crate::piece::{IV_SIZE, PIECE_SIZE};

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
            let is_right = (PORTABLE.verify)(encoding, original, iv, layers, source);
            source.cast_mut().write_volatile([0; PIECE_SIZE]);
            is_right
        }
    }

    #[test]
    fn the_bytes_that_were_verified_are_kept() {
        static ROUTINES: Routines = Routines { verify: verify_and_overwrite, ..PORTABLE };
        let (mut original, iv) = ([7; PIECE_SIZE], [9; IV_SIZE]);
        let mut expected = original;
        crate::reference::encode(&mut expected, &iv, 1).unwrap();
        let (backend, staged) = (Backend { name: "", routines: &ROUTINES }, expected.to_vec());
        backend.replace_verified(&staged, &mut original, &iv, 1).unwrap();
        assert!(original == expected && *core::hint::black_box(&staged) != expected);
    }

    #[test]
    fn the_fields_that_this_cpu_can_run_agree_with_big_integers() {
        for backend in Backend::available() {
            println!("on {backend}");
            (backend.routines.check_field)();
        }
    }

    #[test]
    fn back_ends_are_detected_listed_and_parsed() {
        #[cfg(target_arch = "x86_64")]
        let supported = [
            true,
            is_x86_feature_detected!("avx2"),
            is_x86_feature_detected!("avx512f"),
            is_x86_feature_detected!("avx512ifma") && is_x86_feature_detected!("avx512vbmi2"),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let supported = [true, false, false, false];

        assert_eq!(Backend::NAMES, ["portable", "avx2", "avx512", "ifma"]);
        let mut available = Vec::new();
        for (name, supported) in Backend::NAMES.into_iter().zip(supported) {
            match name.parse::<Backend>() {
                Ok(backend) => {
                    assert!(supported && backend.to_string() == name);
                    assert_eq!(format!(" {} ", name.to_uppercase()).parse(), Ok(backend));
                    available.push(backend);
                }
                Err(error) => assert!(!supported && error.to_string().contains(name), "{error}"),
            }
            assert!(BackendError::Unknown.to_string().contains(name));
        }
        assert_eq!(Backend::available().collect::<Vec<_>>(), available);
        assert_eq!("neon".parse::<Backend>(), Err(BackendError::Unknown));
    }

    #[test]
    #[cfg(not(unoptimized))]
    fn an_optimised_build_chooses_the_last_back_end() {
        assert_eq!(Some(Backend::best()), Backend::available().last());
    }

    #[test]
    #[cfg(unoptimized)]
    fn an_unoptimised_build_chooses_portable() {
        assert_eq!(Backend::best().name(), "portable");
    }
}
