//! Block headers, and reading them in the forms that nodes give.

mod error;
mod header;
mod input;
#[cfg(feature = "json")]
mod json;
mod reader;

pub use error::{BlockError, Place, ReadError};
pub use header::{Block, Header};
pub use reader::BlockReader;
