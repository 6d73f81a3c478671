//! Loops and checks that stay cheap without optimisation.

/// A `for` over a range of `usize`. An unoptimised build would make several calls at each turn of
/// a real one.
macro_rules! for_range {
    ($index:ident in 0..$end:expr => $body:block) => {
        let mut $index: usize = 0;
        while $index < $end {
            $body
            $index += 1;
        }
    };
}

/// Repeats a block with each value as a constant. LLVM leaves larger loops rolled, with their
/// limbs in memory.
macro_rules! unroll {
    ($index:ident in [$($value:literal),*] $body:block) => {
        $({
            let $index: usize = $value;
            $body
        })*
    };
}

/// Asserts a bound on limbs in this crate's tests. A dependant's debug build does not pay for it.
macro_rules! check_bound {
    ($condition:expr) => {
        if cfg!(test) {
            assert!($condition);
        }
    };
}
