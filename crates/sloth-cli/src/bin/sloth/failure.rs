//! What went wrong, as one line and an exit status.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

use sloth_cli::Error;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    System = 1,
    Usage = 2,
    Damaged = 3,
    Device = 4,
    /// What a shell reports for a program that SIGPIPE ended.
    ClosedPipe = 141,
}

/// Every exit status with its meaning, for the man page.
pub(crate) const EXIT_STATUSES: [(&str, &str); 7] = [
    ("0", "Success."),
    ("1", "A file could not be opened, read or written."),
    ("2", "The options, or the input for them, were refused."),
    ("3", "The plot is damaged, is no plot, or does not match the original."),
    ("4", "The devices that were asked for are missing or failed."),
    ("130, 143", "Ended by Ctrl-C or SIGTERM."),
    ("141", "The reader of the output closed its pipe."),
];

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    pub(crate) message: String,
    /// Whether the JSON result has already been printed, and says what failed.
    pub(crate) in_result: bool,
}

impl Failure {
    pub(crate) fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: message.to_string(), in_result: false }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Status::Usage, message)
    }

    pub(crate) fn device(message: impl Display) -> Self {
        Self::new(Status::Device, message)
    }

    /// For `map_err`: "cannot `verb` `path`: cause".
    pub(crate) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| {
            Self::new(status_of(&cause), format!("cannot {verb} {}: {cause}", path.display()))
        }
    }

    pub(crate) fn advise(self, advice: &str) -> Self {
        Self { message: format!("{}; {advice}", self.message), ..self }
    }
}

fn status_of(cause: &io::Error) -> Status {
    if cause.kind() == ErrorKind::BrokenPipe { Status::ClosedPipe } else { Status::System }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::new(status_of(&cause), cause)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Write { cause, .. } => status_of(cause),
            Error::Read { .. } | Error::Memory { .. } => Status::System,
            Error::Header { .. } | Error::Damaged { .. } => Status::Damaged,
            Error::Encoder(_) => Status::Device,
            _ => Status::Usage,
        };
        Self::new(status, error)
    }
}
