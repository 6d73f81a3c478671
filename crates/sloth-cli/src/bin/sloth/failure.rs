//! What went wrong, as one line and an exit status.

use std::fmt::{self, Display};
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
    ClosedPipe = cl_cli::CLOSED_PIPE as isize,
}

/// The exit statuses with their meanings, for the man page.
pub(crate) const EXIT_STATUSES: [(&str, &str); 5] = [
    ("0", "Success."),
    ("1", "A file could not be opened, read or written."),
    ("2", "The options, or the input for them, were refused."),
    ("3", "The plot is damaged, is no plot, or does not match the original."),
    ("4", "The devices that were asked for are missing or failed."),
];

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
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

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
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
