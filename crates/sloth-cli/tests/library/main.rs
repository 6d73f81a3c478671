//! The plot reader and writer, in process.

mod reader;
mod support;
mod writer;
