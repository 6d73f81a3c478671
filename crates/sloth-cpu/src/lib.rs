//! The Sloth-256-189 permutation on the CPU.
