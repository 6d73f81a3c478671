//! Runs contenders in turn, so that a drifting machine treats them alike, and takes medians.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::results::Measure;

/// One timed run.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Sample {
    pub(crate) seconds: f64,
    /// Peak resident bytes, for a run in a process of its own.
    pub(crate) memory: Option<u64>,
}

pub(crate) type Contender<'a> = Box<dyn FnMut() -> Result<Sample> + 'a>;

#[derive(Clone, Copy)]
pub(crate) struct Effort {
    /// Whether an uncounted round comes first. It takes the incumbent's calibration.
    warm_up: bool,
    fewest_rounds: usize,
    /// Rounds go on until this has passed.
    budget: Duration,
}

impl Effort {
    /// For a call inside this process.
    pub(crate) const STEADY: Self =
        Self { warm_up: true, fewest_rounds: 5, budget: Duration::from_millis(700) };

    /// For runs that take seconds, or that are about the first time.
    pub(crate) const fn rounds(rounds: usize) -> Self {
        Self { warm_up: false, fewest_rounds: rounds, budget: Duration::ZERO }
    }

    pub(crate) fn race(self, mut contenders: Vec<Contender>) -> Result<Vec<Measure>> {
        let mut round = || contenders.iter_mut().map(|run| run()).collect::<Result<Vec<_>>>();
        if self.warm_up {
            round()?;
        }
        let (start, mut rounds) = (Instant::now(), Vec::new());
        while rounds.len() < self.fewest_rounds || start.elapsed() < self.budget {
            rounds.push(round()?);
        }
        let column = |index: usize| summarize(rounds.iter().map(|round| round[index]).collect());
        Ok((0..contenders.len()).map(column).collect())
    }

    pub(crate) fn measure(self, run: impl FnMut() -> Result<Sample>) -> Result<Measure> {
        Ok(self.race(vec![Box::new(run)])?[0])
    }
}

fn summarize(mut samples: Vec<Sample>) -> Measure {
    samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let runs = samples.len();
    Measure {
        seconds: samples[(runs - 1) / 2].seconds.midpoint(samples[runs / 2].seconds),
        runs,
        memory: samples.iter().filter_map(|sample| sample.memory).max(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_turns_and_medians_without_the_warm_up() {
        let script = [900.0, 900.0, 3.0, 10.0, 1.0, 20.0, 50.0, 40.0, 2.0, 30.0];
        let script = std::cell::RefCell::new(script.into_iter());
        let next = || Ok(Sample { seconds: script.borrow_mut().next().unwrap(), memory: None });
        let effort = Effort { warm_up: true, ..Effort::rounds(4) };
        let measures = effort.race(vec![Box::new(next), Box::new(next)]).unwrap();
        assert_eq!((measures[0].seconds, measures[1].seconds, measures[0].runs), (2.5, 25.0, 4));
    }
}
