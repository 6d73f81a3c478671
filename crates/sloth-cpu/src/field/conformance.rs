//! One suite for every field, against big integers. It reaches limbs that no byte input can.

use libtest_mimic::Trial;
use num_bigint::BigUint;

use super::{Blocks, Field};
use crate::{Block, IV_SIZE};

/// How a field stores its elements.
#[derive(Clone, Copy)]
pub(super) struct Layout<F: Field, const LIMBS: usize> {
    /// Limb i is worth 2^(i * radix).
    pub(super) radix: usize,
    /// The bits of a limb that are not junk.
    pub(super) significant: u64,
    /// The bounds that the field states.
    pub(super) largest: [u64; LIMBS],
    pub(super) from_limbs: fn([F::Word; LIMBS]) -> F,
}

impl<F: Field + Send + 'static, const LIMBS: usize> Layout<F, LIMBS> {
    /// The suite, ignored unless this CPU can run the field.
    pub(super) fn trials(self, field: &str, supported: bool) -> Vec<Trial> {
        let tests = [
            ("extreme_limbs", Self::extreme_limbs as fn(Self)),
            ("long_chains", Self::long_chains),
            ("near_zero_and_p", Self::near_zero_and_p),
        ];
        let trials = tests.map(|(name, test)| {
            let trial = Trial::test(format!("{field}::{name}"), move || {
                assert!(supported, "this CPU lacks the instructions");
                test(self);
                Ok(())
            });
            if supported {
                trial
            } else {
                trial.with_ignored_flag(true).with_kind("not on this CPU")
            }
        });
        trials.into()
    }

    fn extreme_limbs(self) {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..8000 / F::LANES {
            let ((a, a_values), (b, b_values)) = (self.extreme(&mut rng), self.extreme(&mut rng));
            check(a, &a_values);
            check(a.square(), &products(&a_values, &a_values));
            check(a.mul(b), &products(&a_values, &b_values));
        }
    }

    fn long_chains(self) {
        let mut rng = fastrand::Rng::with_seed(2);
        let ((mut a, mut values), (b, b_values)) = (self.extreme(&mut rng), self.extreme(&mut rng));
        for _ in 0..20 {
            for _ in 0..1000 {
                a = a.square();
            }
            a = a.mul(b);
            let powers: Vec<_> =
                values.iter().map(|value| value.modpow(&power_of_two(1000), &p())).collect();
            values = products(&powers, &b_values);
            check(a, &values);
        }
    }

    fn near_zero_and_p(self) {
        let values: Vec<_> = (0..400u32)
            .map(BigUint::from)
            .chain((1..=400 + 189u32).map(|n| power_of_two(256) - n))
            .collect();
        // Each value visits each lane, beside ordinary values that hide nothing from a rare branch.
        for (value, lane) in
            values.iter().flat_map(|value| (0..F::LANES).map(move |lane| (value, lane)))
        {
            let mut values = vec![p() / 7u32; F::LANES];
            values[lane] = value.clone();
            let blocks: Vec<_> = values.iter().map(block).collect();
            let a = F::unpack(Blocks::read(&blocks));
            assert!(a.may_reach_p() || *value < p());
            assert_eq!(a.may_reach_p(), value.bits() == 256);
            let parities: Vec<_> =
                values.iter().map(|value| u64::MAX * u64::from(value.bit(0))).collect();
            assert_eq!(bytemuck::cast_slice::<_, u64>(&[a.odd()]), parities);
            check(a, &values);
            check(a.square(), &products(&values, &values));
        }
    }

    /// Limbs at and beside their bounds, with the integer in each lane.
    fn extreme(self, rng: &mut fastrand::Rng) -> (F, Vec<BigUint>) {
        let mut values = vec![BigUint::ZERO; F::LANES];
        let mostly_largest = rng.bool();
        let limbs = core::array::from_fn(|i| {
            let largest = self.largest[i];
            let full = u64::MAX >> (64 - self.radix.min(256 - i * self.radix));
            let lanes = values.iter_mut().map(|value| {
                let near_full = full - rng.u64(..400);
                let choices = [0, 1, full, near_full, largest, largest - 1, rng.u64(..=largest)];
                let limb = if mostly_largest && rng.u8(..8) > 0 {
                    *rng.choice(&[largest, full]).unwrap()
                } else {
                    rng.choice(choices).unwrap()
                };
                *value += BigUint::from(limb & self.significant) << (i * self.radix);
                limb
            });
            word::<F>(lanes)
        });
        ((self.from_limbs)(limbs), values)
    }
}

/// Requires the right bytes from an element, both as it is and negated.
fn check<F: Field>(element: F, values: &[BigUint]) {
    let p = p();
    for negate in [false, true] {
        let masks =
            values.iter().map(|value| u64::MAX * u64::from(negate && *value != BigUint::ZERO));
        let residues =
            values.iter().map(|value| if negate { (&p - value % &p) % &p } else { value % &p });
        let expected: Vec<_> = residues.map(|residue| block(&residue)).collect();
        assert_eq!(element.pack(word::<F>(masks)).as_slice(), expected, "{values:x?}");
    }
}

fn products(a: &[BigUint], b: &[BigUint]) -> Vec<BigUint> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

fn word<F: Field>(lanes: impl Iterator<Item = u64>) -> F::Word {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&lanes.collect::<Vec<_>>()))
}

fn block(value: &BigUint) -> Block {
    let mut bytes = value.to_bytes_le();
    bytes.resize(IV_SIZE, 0);
    bytes.try_into().unwrap()
}

fn p() -> BigUint {
    power_of_two(256) - 189u32
}

fn power_of_two(exponent: usize) -> BigUint {
    BigUint::from(1u32) << exponent
}
