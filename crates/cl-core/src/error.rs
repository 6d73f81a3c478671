//! The one error type, and the reasons for which a device is skipped.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cl3::error_codes as codes;

use crate::{DeviceKind, Version};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is one line, unless it ends in a build log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// OpenCL is switched off, so no driver was loaded.
    #[error("OpenCL is switched off by {by}; unset it to use a device")]
    Disabled {
        /// The option or environment variable that did it.
        by: &'static str,
    },
    /// The OpenCL library could not be loaded.
    #[error(
        "the OpenCL loader is missing ({detail}); install your GPU's driver, and on Debian or \
         Ubuntu the package ocl-icd-libopencl1"
    )]
    NoLoader {
        /// What the system said.
        detail: String,
    },
    /// The loader knows no driver.
    #[error(
        "no OpenCL platform is installed; install your GPU vendor's OpenCL driver, or \
         pocl-opencl-icd to run on the CPU"
    )]
    NoPlatform,
    /// There are drivers, but none lists a device.
    #[error(
        "no OpenCL driver lists a device ({}); install the driver for your GPU and check that \
         this user may open it (on Linux, the render and video groups)",
        join(.skipped)
    )]
    NoDevice {
        /// Each platform, with what it answered.
        skipped: Vec<Skipped>,
    },
    /// There are devices, but each was left out.
    #[error("every OpenCL device was left out: {}", join(.skipped))]
    AllFiltered {
        /// Each device, with the reason and its remedy.
        skipped: Vec<Skipped>,
    },
    /// A term of a selection names no usable device.
    #[error("no OpenCL device matches {term:?}; there are: {}", join(.devices))]
    NoMatch {
        /// The term.
        term: String,
        /// What there is, skipped devices included.
        devices: Vec<String>,
    },
    /// The driver returned an error.
    #[error(
        "{call} failed{}{} with {code}{}",
        prefixed(" for ", .subject),
        prefixed(" on ", .device),
        prefixed("; build log:\n", .log)
    )]
    Call {
        /// The OpenCL function.
        call: &'static str,
        /// What it returned, or what its command ended with.
        code: Code,
        /// The kernel or argument, if the call concerned one.
        subject: Option<String>,
        /// The device, if the call concerned one.
        device: Option<String>,
        /// The compiler's messages, if a build failed.
        log: Option<String>,
    },
    /// A deadline passed. The command may still finish later.
    #[error("{call}{} did not finish within {waited:.1?}", prefixed(" on ", .device))]
    Timeout {
        /// The OpenCL function that started the work.
        call: &'static str,
        /// The device, if the call concerned one.
        device: Option<String>,
        /// How long the wait took.
        waited: Duration,
    },
    /// An allocation exceeds the device's limit or the room in an arena.
    #[error("cannot allocate {bytes} bytes on {device}: at most {limit} fit in one buffer")]
    TooLarge {
        /// The size asked for.
        bytes: u128,
        /// The largest size possible.
        limit: u64,
        /// The device.
        device: String,
    },
    /// The driver says that too little of the device's memory is free.
    #[error("cannot allocate {bytes} bytes on {device}: only {free} are free")]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
        /// The bytes that are free.
        free: u64,
        /// The device.
        device: String,
    },
    /// A pinned buffer is lent to the device or has an unfinished transfer.
    #[error("the device is still using the pinned buffer; reclaim it or wait for its transfer")]
    Busy,
    /// A thread that drives a device panicked.
    #[error("its thread panicked: {message}")]
    Panicked {
        /// What the panic said.
        message: String,
    },
    /// The caller's input is wrong; no driver saw it.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// The driver's code, if the error came from the driver.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Call { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether asking for less memory may succeed. Drivers allocate lazily, so a transfer or a
    /// launch can fail this way too.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::TooLarge { .. } | Self::OutOfMemory { .. })
            || matches!(
                self.code(),
                Some(Code(
                    codes::CL_MEM_OBJECT_ALLOCATION_FAILURE
                        | codes::CL_OUT_OF_RESOURCES
                        | codes::CL_OUT_OF_HOST_MEMORY
                        | codes::CL_INVALID_BUFFER_SIZE
                ))
            )
    }

    /// For `map_err` on a call that concerns no device.
    pub(crate) fn of(call: &'static str) -> impl Fn(i32) -> Self {
        move |code| Self::Call { call, code: Code(code), subject: None, device: None, log: None }
    }

    /// Names the kernel or argument that the error concerns.
    pub(crate) fn about(mut self, about: Option<&Arc<str>>) -> Self {
        match (&mut self, about) {
            (Self::Call { subject, .. }, Some(about)) => *subject = Some(about.to_string()),
            (Self::Invalid(message), Some(about)) => *message = format!("{about}: {message}"),
            _ => {}
        }
        self
    }
}

/// A device or a whole platform that is not used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The platform's name.
    pub platform: String,
    /// The device's name, unless the whole platform is meant.
    pub device: Option<String>,
    /// Why.
    pub reason: SkipReason,
}

/// Why a device or a platform is not used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SkipReason {
    /// The platform has no device.
    #[error("it has no device")]
    Empty,
    /// A query failed or hung.
    #[error("{0}")]
    Failed(Box<Error>),
    /// The version, as the driver gives it, is below [`Version::MINIMUM`].
    #[error("it offers {:?} and {} is needed, so update the driver", .0, Version::MINIMUM)]
    TooOld(String),
    /// The driver marks the device as unavailable.
    #[error("its driver marks it as unavailable")]
    Unavailable,
    /// The driver cannot compile source.
    #[error("its driver has no compiler")]
    NoCompiler,
    /// It is the same card as the device with this number.
    #[error("it is the same card as device {0}")]
    Duplicate(usize),
    /// It is no real GPU, and was not named.
    #[error("it is not a GPU but of kind {kind}, so select it by its number, {number}, to use it")]
    NotGpu {
        /// What it is.
        kind: DeviceKind,
        /// The number that selects it.
        number: usize,
    },
    /// The selection excludes it with this term.
    #[error("the selection excludes it with {0:?}")]
    Excluded(String),
    /// The [`Rules`](crate::Rules) forbid it.
    #[error("{0}")]
    Denied(String),
    /// The caller, such as a crash guard, advises against it.
    #[error("{0}")]
    Vetoed(String),
}

impl Skipped {
    /// Whether a [`Watch`](crate::Watch) or a veto left it out.
    pub fn is_vetoed(&self) -> bool {
        matches!(self.reason, SkipReason::Vetoed(_))
    }

    pub(crate) fn platform(name: &str, reason: SkipReason) -> Self {
        Self { platform: name.to_owned(), device: None, reason }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.device {
            Some(device) => write!(f, "{device} on {}: {}", self.platform, self.reason),
            None => write!(f, "{}: {}", self.platform, self.reason),
        }
    }
}

/// An OpenCL status code, known or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code(pub i32);

impl Code {
    /// The name in the OpenCL headers, if there is one.
    pub fn name(self) -> Option<&'static str> {
        Some(codes::error_text(self.0)).filter(|name| !name.starts_with("UNKNOWN"))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name().unwrap_or("an unknown code"), self.0)
    }
}

fn prefixed(prefix: &str, text: &Option<String>) -> String {
    text.as_ref().map(|text| format!("{prefix}{text}")).unwrap_or_default()
}

fn join(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}
