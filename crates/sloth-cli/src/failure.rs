//! What went wrong, as one line and an exit status.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};

use sloth_plot::format::HeaderError;
use sloth_plot::{Difference, Error, JoinError};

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
    (
        "1",
        "A file could not be opened, read or written, or the system refused room, memory or a thread.",
    ),
    ("2", "The options, or the input for them, were refused."),
    ("3", "The plot is damaged, is no plot, or does not match the original."),
    ("4", "The devices that were asked for are missing or failed."),
];

#[derive(Clone, Debug)]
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

    pub(crate) fn damaged(message: impl Display) -> Self {
        Self::new(Status::Damaged, message)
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
            Error::Open { .. }
            | Error::Read { .. }
            | Error::Memory { .. }
            | Error::Thread(_)
            | Error::EncoderRefused(_)
            | Error::Random(_)
            | Error::NoRoom { .. }
            | Error::SizeLimit { .. }
            | Error::Irreplaceable { .. }
            | Error::Disturbed { .. }
            | Error::Stopped => Status::System,
            Error::Header { .. }
            | Error::Damaged { .. }
            | Error::OtherOriginal { .. }
            | Error::MostlyDifferent { .. }
            | Error::SurplusPieces { .. } => Status::Damaged,
            Error::Encoder(_) => Status::Device,
            _ => Status::Usage,
        };
        let failure = Self::new(status, &error);
        match advice_for(&error) {
            Some(advice) => failure.advise(&advice),
            None => failure,
        }
    }
}

/// The way on, in terms of the command's options.
fn advice_for(error: &Error) -> Option<String> {
    let advice = match error {
        Error::Exists { .. } => "add --force to replace it",
        Error::Unfinished { .. } => "`encode --resume` continues a plot, and --force starts over",
        Error::Irreplaceable { .. } => "give - as OUT and redirect standard output to it",
        Error::NotRaw { .. } => "leave out --raw",
        Error::Header { cause: HeaderError::Magic, .. } => {
            "a headerless plot needs --raw and its key"
        }
        Error::Damaged { .. } => {
            "`sloth verify` lists all damage, `decode --keep-going` rescues the rest, and `repair` mends it"
        }
        Error::OtherOriginal { .. } => "nothing was changed",
        Error::MostlyDifferent { .. } => {
            "nothing was changed; check the key, the options and the original, or add --force"
        }
        Error::SurplusPieces { .. } => {
            "nothing was changed; check that the original is whole, or add --force to cut them off"
        }
        Error::OriginalIsPlot { .. } => "`verify --each` checks several plots",
        Error::Join(JoinError::Stranger { .. }) => "all shards need the same --public-key or --iv",
        Error::OtherJob { difference, .. } => {
            let or_start_over = "--force in place of --resume starts over";
            let mend = match difference {
                Difference::Layers(layers) => format!("give --layers {layers}"),
                Difference::FirstIndex(_) => "give the same --first-index and --shard".into(),
                Difference::Shard(Some(shard)) => format!("give --shard {shard}"),
                _ => return Some(or_start_over.into()),
            };
            return Some(format!("{mend}, or else {or_start_over}"));
        }
        _ => return None,
    };
    Some(advice.into())
}
