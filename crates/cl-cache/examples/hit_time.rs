//! Measures what a hit saves on each device: `hit_time [-OPTION]... FILE...` builds the files as
//! one source.
//!
//! Switch the driver's own cache off to see a real source build: `POCL_KERNEL_CACHE=0` or
//! `CUDA_CACHE_DISABLE=1`.

use std::error::Error;
use std::time::Duration;

use cl_cache::{Cache, Outcome, Timings};
use cl_core::Context;

const ROUNDS: usize = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let read = |path| std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"));
    let (options, files): (Vec<_>, _) =
        std::env::args().skip(1).partition(|it| it.starts_with('-'));
    let options = options.join(" ");
    let source: String = files.into_iter().map(read).collect::<Result<_, _>>()?;
    if source.is_empty() {
        return Err("usage: hit_time [-OPTION]... FILE...".into());
    }
    let folder = tempfile::tempdir()?;
    let cache = Cache::at(folder.path());
    let inventory = cache.inventory()?;
    inventory.require_device()?;
    for device in inventory.devices() {
        // A new context each time, as a new process would have.
        let build = || {
            cache.build(&Context::new(device)?, &source, &options, |_| Ok::<_, cl_core::Error>(()))
        };
        let (mut misses, mut hits) = (Vec::new(), Vec::new());
        println!("{device}, driver {}", device.driver_version);
        for round in 0..ROUNDS {
            cache.clear()?;
            misses.push(build()?.timings);
            let built = build()?;
            let Outcome::Hit = built.outcome else {
                return Err(format!("expected a hit, not: {}", built.outcome).into());
            };
            hits.push(built.timings);
            println!(
                "  source build {:.2?}, hit {:.2?}",
                misses[round].driver,
                hits[round].total()
            );
        }
        let (compile, store) = (least(&misses, |t| t.driver), least(&misses, |t| t.store));
        let (hit, own) = (least(&hits, Timings::total), least(&hits, |t| t.lookup));
        println!("best of {ROUNDS}:");
        println!("  source build  {compile:.2?}");
        println!("  saving it     {store:.2?}");
        println!("  hit           {hit:.2?}, {:.1}x quicker", compile.div_duration_f64(hit));
        println!(
            "  cache's part  {own:.2?}, {:.3}% of the build",
            100.0 * own.div_duration_f64(compile)
        );
    }
    Ok(())
}

fn least(rounds: &[Timings], part: impl Fn(&Timings) -> Duration) -> Duration {
    rounds.iter().map(part).min().unwrap_or_default()
}
