//! From source to a tested program.

use std::fs::File;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io};

use cl_core::{Context, Device, Program};

use crate::entry::{Entry, LARGEST, label};
use crate::folder::{self, Folder};
use crate::inputs::Inputs;
use crate::key::Key;
use crate::{Cache, ItemKind};

/// A program that passed its self-test, and how it was obtained.
#[derive(Debug)]
#[non_exhaustive]
pub struct Built<T = ()> {
    /// The program.
    pub program: Program,
    /// What the self-test made from it, such as the kernels that it proved.
    pub tested: T,
    /// What the cache did.
    pub outcome: Outcome,
    /// Where the time went.
    pub timings: Timings,
    /// The compiler's messages from the source build, on a hit too.
    pub log: String,
    /// Why the program could not be saved for next time, if so.
    pub store_error: Option<io::Error>,
}

/// What the cache did for a build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The saved binary was used.
    Hit,
    /// There was no entry, so the source was compiled.
    Miss,
    /// There was an entry, but the source had to be compiled again.
    Replaced(Rejection),
    /// No entry was looked for: the cache is off, or no key can cover the build, as when the name of
    /// a header is computed. [`Built::store_error`] then says why.
    Bypassed,
}

/// Why an entry was not used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// It failed the cache's own checks, and no driver saw it.
    #[error("the entry is damaged: {0}")]
    Damaged(&'static str),
    /// The driver would not load it.
    #[error("the driver refused the entry: {0}")]
    Refused(cl_core::Error),
    /// It loaded, and failed the self-test.
    #[error("the entry failed the self-test")]
    SelfTest,
}

/// The parts of a build's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Timings {
    /// The cache's own part: the crash guard, and hashing, reading and checking.
    pub lookup: Duration,
    /// The driver loading a binary or compiling the source.
    pub driver: Duration,
    /// The caller's self-test.
    pub self_test: Duration,
    /// Fetching the binary from the driver and saving it.
    pub store: Duration,
}

impl Timings {
    /// The sum of the parts.
    pub fn total(&self) -> Duration {
        self.lookup + self.driver + self.self_test + self.store
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hit => f.write_str("hit"),
            Self::Miss => f.write_str("miss"),
            Self::Replaced(rejection) => write!(f, "replaced ({rejection})"),
            Self::Bypassed => f.write_str("bypassed"),
        }
    }
}

impl Cache {
    /// Loads the program from the cache, or else compiles and saves it, under a
    /// [guard](Self::guard).
    ///
    /// `self_test` should run a kernel and compare its result with a known answer. It is called on
    /// every program before that is returned or saved: a second time if a cached one fails. Only
    /// the source build and its self-test can make this call fail.
    pub fn build<T, E: From<cl_core::Error>>(
        &self,
        context: &Context,
        source: &str,
        options: &str,
        mut self_test: impl FnMut(&Program) -> Result<T, E>,
    ) -> Result<Built<T>, E> {
        let device = context.device();
        let mut timings = Timings::default();
        let _guard = timed(&mut timings.lookup, || self.guard(device));
        let place = timed(&mut timings.lookup, || {
            let folder = self.folder.as_ref()?;
            Some(Place::find(folder, device, source, options))
        });
        let (place, mut store_error) = match place.transpose() {
            Ok(place) => (place, None),
            Err(why) => (None, Some(why)),
        };

        let mut outcome = if place.is_some() { Outcome::Miss } else { Outcome::Bypassed };
        if let Some(place) = &place
            && let Some(entry) = timed(&mut timings.lookup, || place.read())
        {
            match entry.and_then(|e| load(context, e, options, &mut self_test, &mut timings)) {
                Ok(built) => return Ok(built),
                Err(rejection) => {
                    tracing::info!("rebuilding for {device}: {rejection}");
                    outcome = Outcome::Replaced(rejection);
                }
            }
        }

        let text = match &place {
            // NVIDIA's own cache goes by the source alone, and would miss an edited header.
            Some(place) if place.inputs.has_headers => &format!("{source}\n\n// {}\n", place.key),
            _ => source,
        };
        let program = timed(&mut timings.driver, || Program::from_source(context, text, options))?;
        let log = program.build_log().unwrap_or_default();
        // Before saving, also because PoCL adds the code of a first launch to the binary.
        let tested = timed(&mut timings.self_test, || self_test(&program))?;
        if let Some(place) = &place {
            let store = || {
                if Inputs::read(source, options) != Ok(place.inputs) {
                    return Err(io::Error::other("a header changed during the build"));
                }
                self.store(place, &program, &log)
            };
            store_error = timed(&mut timings.store, store).err();
        }
        if let Some(error) = &store_error {
            tracing::warn!("the program for {device} was not cached: {error}");
        }
        Ok(Built { program, tested, outcome, timings, log, store_error })
    }

    fn store(&self, place: &Place, program: &Program, log: &str) -> io::Result<()> {
        let Place { folder, key, .. } = *place;
        // First, because fetching a binary can cost as much as compiling it.
        folder.make_private()?;
        let payload = program.binary().map_err(io::Error::other)?;
        if payload.is_empty() {
            return Err(io::Error::other("the driver offers no binary"));
        }
        let label = label(program.context().device());
        let bytes = Entry { label, log: log.to_owned(), payload }.encode(key);
        let size = bytes.len() as u64;
        if size > self.max_bytes.min(LARGEST) {
            return Err(io::Error::other("the binary is larger than the cache"));
        }
        folder.evict_down_to(self.max_bytes - size, key)?;
        folder.write(key, ItemKind::Program, &bytes)
    }
}

/// Where a program's entry is, or will be.
struct Place<'a> {
    folder: &'a Folder,
    key: Key,
    inputs: Inputs,
}

impl<'a> Place<'a> {
    fn find(folder: &'a Folder, device: &Device, source: &str, options: &str) -> io::Result<Self> {
        let inputs = Inputs::read(source, options).map_err(io::Error::other)?;
        Ok(Self { folder, key: Key::program(device, source, options, inputs.digest), inputs })
    }

    fn read(&self) -> Option<Result<Entry, Rejection>> {
        let path = self.folder.file(self.key, ItemKind::Program);
        let entry = folder::read(&path, self.key)?;
        // Eviction goes by this time. A read-only cache still serves hits.
        let file = File::options().write(true).open(path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Some(entry.map_err(Rejection::Damaged))
    }
}

#[allow(unsafe_code)]
fn load<T, E>(
    context: &Context,
    entry: Entry,
    options: &str,
    mut self_test: impl FnMut(&Program) -> Result<T, E>,
    timings: &mut Timings,
) -> Result<Built<T>, Rejection> {
    // SAFETY: the owner, the key and the checksum show that this driver gave this user these bytes.
    let load = || unsafe { Program::from_binary(context, &entry.payload, options) };
    let program = timed(&mut timings.driver, load).map_err(Rejection::Refused)?;
    let tested =
        timed(&mut timings.self_test, || self_test(&program)).map_err(|_| Rejection::SelfTest)?;
    Ok(Built {
        program,
        tested,
        outcome: Outcome::Hit,
        timings: *timings,
        log: entry.log,
        store_error: None,
    })
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}
