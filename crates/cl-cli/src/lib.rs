#![doc = include_str!("../README.md")]

mod cache;
mod console;
mod devices;
pub mod interrupt;
mod logger;
mod manual;
mod process;
mod signals;
mod subcommands;
pub mod values;

pub use cache::{CacheAction, warn_of_ban, warn_of_crashed_drivers};
pub use console::{Console, Verbosity, counted};
pub use devices::Cpu;
pub use manual::{ENVIRONMENT, FILES, ManPage, SIGNAL_STATUSES};
pub use process::{CLOSED_PIPE, USAGE, io_status, parse, run};
pub use subcommands::SharedCommand;
