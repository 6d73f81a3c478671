//! Equal shares of an input.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One of several equal shares of an input. Its pieces keep the indices that they have in the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Shard {
    number: u64,
    count: u64,
}

#[derive(Deserialize)]
struct Unchecked {
    number: u64,
    count: u64,
}

impl TryFrom<Unchecked> for Shard {
    type Error = &'static str;

    fn try_from(shard: Unchecked) -> Result<Self, Self::Error> {
        Self::new(shard.number, shard.count).ok_or("no such shard")
    }
}

impl Shard {
    /// Share `number` of `count`, if `number` is from 1 to `count`.
    pub fn new(number: u64, count: u64) -> Option<Self> {
        (1..=count).contains(&number).then_some(Self { number, count })
    }

    /// All `count` shares, in order.
    pub fn all(count: u64) -> impl Iterator<Item = Self> {
        (1..=count).map(move |number| Self { number, count })
    }

    /// Which share this is, counting from 1.
    pub fn number(self) -> u64 {
        self.number
    }

    /// This share of `total` pieces. Shares differ in size by at most one piece.
    pub fn of(self, total: u64) -> Range<u64> {
        let edge =
            |share: u64| (u128::from(total) * u128::from(share) / u128::from(self.count)) as u64;
        edge(self.number - 1)..edge(self.number)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
