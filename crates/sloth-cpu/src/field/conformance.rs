//! One suite for every field, against big integers. It reaches limbs that no byte input can.

use num_bigint::BigUint;

use super::{Blocks, Field};
use crate::piece::{Block, IV_SIZE};

/// How a field stores its elements.
pub(crate) trait Limbs: Field {
    /// Limb i is worth 2^(i * RADIX).
    const RADIX: usize;
    /// The bits of a limb that count. The others may hold anything.
    const SIGNIFICANT: u64 = u64::MAX;
    /// The bounds that the field states.
    const LARGEST: &[u64];

    fn from_limbs(limb: impl FnMut(usize) -> Self::Word) -> Self;
}

/// The whole suite. This CPU must have the field's instructions.
pub(crate) fn check_field<F: Limbs>() {
    extreme_limbs::<F>();
    long_chains::<F>();
    near_zero_and_p::<F>();
}

fn extreme_limbs<F: Limbs>() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..8000 / F::LANES {
        let ((a, a_values), (b, b_values)) = (extreme::<F>(&mut rng), extreme::<F>(&mut rng));
        check(a, &a_values);
        check(a.square(), &products(&a_values, &a_values));
        check(a.mul(b), &products(&a_values, &b_values));
    }
}

fn long_chains<F: Limbs>() {
    let mut rng = fastrand::Rng::with_seed(2);
    let ((mut a, mut values), (b, b_values)) = (extreme::<F>(&mut rng), extreme::<F>(&mut rng));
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

fn near_zero_and_p<F: Limbs>() {
    let small = (0..400u32).map(BigUint::from);
    let large = (1..=400 + 189u32).map(|n| power_of_two(256) - n);
    for value in small.chain(large) {
        // Each value visits each lane, beside ordinary values that hide nothing from a rare branch.
        for lane in 0..F::LANES {
            let mut values = vec![p() / 7u32; F::LANES];
            values[lane] = value.clone();
            let blocks: Vec<_> = values.iter().map(block).collect();
            let a = F::unpack(Blocks::read(&blocks, 0));
            assert!(a.may_reach_p() || value < p());
            assert_eq!(a.may_reach_p(), value.bits() == 256);
            let parities: Vec<_> = values.iter().map(|value| mask(value.bit(0))).collect();
            assert_eq!(bytemuck::cast_slice::<_, u64>(&[a.odd()]), parities);
            check(a, &values);
            check(a.square(), &products(&values, &values));
        }
    }
}

/// Limbs at and beside their bounds, with the integer in each lane.
fn extreme<F: Limbs>(rng: &mut fastrand::Rng) -> (F, Vec<BigUint>) {
    let mut values = vec![BigUint::ZERO; F::LANES];
    let mostly_largest = rng.bool();
    let element = F::from_limbs(|i| {
        let largest = F::LARGEST[i];
        let full = u64::MAX >> (64 - F::RADIX.min(256 - i * F::RADIX));
        let lanes = values.iter_mut().map(|value| {
            let near_full = full - rng.u64(..400);
            let choices = [0, 1, full, near_full, largest, largest - 1, rng.u64(..=largest)];
            let limb = if mostly_largest && rng.u8(..8) > 0 {
                *rng.choice(&[largest, full]).unwrap()
            } else {
                rng.choice(choices).unwrap()
            };
            *value += BigUint::from(limb & F::SIGNIFICANT) << (i * F::RADIX);
            limb
        });
        word::<F>(lanes)
    });
    (element, values)
}

/// Requires the right bytes from an element, both as it is and negated.
fn check<F: Field>(element: F, values: &[BigUint]) {
    let p = p();
    for negate in [false, true] {
        let masks = values.iter().map(|value| mask(negate && *value != BigUint::ZERO));
        let residues =
            values.iter().map(|value| if negate { (&p - value % &p) % &p } else { value % &p });
        let expected: Vec<_> = residues.map(|residue| block(&residue)).collect();
        assert_eq!(element.pack(word::<F>(masks)).as_slice(), expected, "{values:x?}");
    }
}

fn mask(set: bool) -> u64 {
    if set { u64::MAX } else { 0 }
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
