//! The libraries' `tracing` events, as lines on the console.

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::console::Console;

struct Logger(Console);

pub(crate) fn install(console: Console) {
    if log::set_boxed_logger(Box::new(Logger(console))).is_ok() {
        log::set_max_level(if console.is_verbose() {
            LevelFilter::Debug
        } else {
            LevelFilter::Warn
        });
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        // A driver's thread may outlive the work, and the result is to be the last line.
        if self.0.has_ended() {
            return;
        }
        if record.level() <= Level::Warn {
            self.0.warn(record.args());
        } else {
            self.0.detail(record.args());
        }
    }

    fn flush(&self) {}
}
