//! Exit statuses.

pub(crate) const SUCCESS: u8 = 0;
pub(crate) const INVALID: u8 = 1;
pub(crate) const ERROR: u8 = cl_cli::USAGE;
/// A search that any signal has stopped.
pub(crate) const STOPPED: u8 = 130;

/// For the man page.
pub(crate) const MEANINGS: [(&str, &str); 3] = [
    ("0", "Success: no block is invalid, or a search is complete, even with no solution."),
    ("1", "A block is invalid."),
    ("2", "Any error, such as input that is empty, cut short, malformed or too large."),
];

pub(crate) fn of_error(error: &anyhow::Error) -> u8 {
    error.downcast_ref().map_or(ERROR, |cause| cl_cli::io_status(cause, ERROR))
}
