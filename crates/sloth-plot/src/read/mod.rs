//! Reading a plot, sound or damaged.
//!
//! A `pass` reads groups on many threads. Its `finder` settles each in file order, and turns to
//! `locator` and `restore` where a header is not as it should be. `reader` puts passes to use.

mod chain;
mod challenge;
mod copy;
mod decoded;
mod finder;
pub(crate) mod group;
mod locator;
mod matching;
pub(crate) mod pages;
pub(crate) mod pass;
mod place;
pub(crate) mod plot;
pub(crate) mod reader;
pub(crate) mod report;
mod restore;
mod sample;
mod search;

pub use challenge::verify_extracted;
pub use place::Place;
pub use plot::Plot;
pub(crate) use plot::first_page;
pub use reader::Reader;
pub use report::Report;
