//! Remembered measurements.

use cl_core::Device;

use crate::entry::{Entry, label};
use crate::key::Key;
use crate::{Cache, ItemKind, folder};

impl Cache {
    /// The score called `name` for this device and driver, measured only if none is remembered.
    pub fn score<E>(
        &self,
        device: &Device,
        name: &str,
        measure: impl FnOnce() -> Result<f64, E>,
    ) -> Result<f64, E> {
        let key = Key::record(device, "score", name);
        let remembered = || {
            let entry =
                folder::read(&self.folder.as_ref()?.file(key, ItemKind::Score), key)?.ok()?;
            Some(f64::from_le_bytes(entry.payload.try_into().ok()?))
        };
        remembered().map_or_else(|| self.rescore(device, name, measure), Ok)
    }

    /// Measures the score again, under a [guard](Self::guard), and remembers it if it is finite.
    pub fn rescore<E>(
        &self,
        device: &Device,
        name: &str,
        measure: impl FnOnce() -> Result<f64, E>,
    ) -> Result<f64, E> {
        let _guard = self.guard(device);
        let score = measure()?;
        if let Some(folder) = self.folder.as_ref().filter(|_| score.is_finite()) {
            let key = Key::record(device, "score", name);
            let label = format!("{name} = {score} on {}", label(device));
            let entry = Entry { label, payload: score.to_le_bytes().into(), ..Entry::default() };
            if let Err(error) = folder.write(key, ItemKind::Score, &entry.encode(key)) {
                tracing::warn!("the score of {device} was not saved: {error}");
            }
        }
        Ok(score)
    }
}
