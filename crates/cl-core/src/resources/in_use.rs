//! Host memory that outlives the commands that use it.

use super::watcher::LEISURELY;
use crate::Event;

/// A value that the `last` command on it may still be using.
///
/// Dropping it never waits. If the command never ends, or its driver no longer says, the value is
/// never dropped.
#[derive(Debug)]
pub(super) struct InUse<T: Default + Send + 'static> {
    pub(super) memory: T,
    pub(super) last: Option<Event>,
}

impl<T: Default + Send + 'static> Drop for InUse<T> {
    fn drop(&mut self) {
        let Some(event) = self.last.take() else { return };
        if event.has_ended() == Ok(true) {
            return;
        }
        let (context, memory) = (event.context().clone(), std::mem::take(&mut self.memory));
        let is_done = move || {
            let _owned_until_done = &memory;
            event.has_ended() == Ok(true)
        };
        if let Err(error) = context.watcher().watch(LEISURELY, is_done) {
            tracing::warn!("leaking the memory of a transfer on {}: {error}", context.device());
        }
    }
}
