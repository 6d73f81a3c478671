//! The subcommand `cache`.

use std::io;
use std::time::UNIX_EPOCH;

use cl_cache::{Ban, Cache, Item};
use indicatif::{DecimalBytes, HumanDuration};
use serde_json::{Value, json};

use crate::console::{Console, counted};

/// What `cache` does.
#[derive(clap::Subcommand, Clone, Copy, Debug)]
pub enum CacheAction {
    /// List the compiled programs, and any drivers left out after crashes
    List,
    /// Remove everything in the cache
    Clear,
    /// Try the drivers that were left out after crashes again
    Retry,
}

pub(crate) fn run(action: CacheAction, console: Console) -> io::Result<()> {
    let cache = Cache::default();
    let Some(folder) = cache.dir() else {
        let line = "the cache is off: OPENCL_CACHE_DISABLE is set, or there is no home folder";
        return console.result(&json!({ "folder": null, "items": [] }), &[line.into()]);
    };
    let (verb, items) = match action {
        CacheAction::List => ("read", cache.list()),
        CacheAction::Clear => ("clear", cache.clear()),
        CacheAction::Retry => ("change", cache.forget_crashes()),
    };
    let items = items.map_err(|cause| {
        io::Error::other(format!("cannot {verb} {}: {cause}", folder.display()))
    })?;
    let bytes = DecimalBytes(items.iter().map(|item| item.bytes).sum());
    let total = format!("{} ({bytes})", counted(items.len() as u64, "file"));
    let lines = match action {
        CacheAction::List => {
            let total = format!("{total} in {}", folder.display());
            items.iter().map(describe).chain([total]).collect()
        }
        CacheAction::Clear => vec![format!("removed {total} from {}", folder.display())],
        CacheAction::Retry if items.is_empty() => vec!["no driver has a crash on record".into()],
        CacheAction::Retry => {
            let mut labels: Vec<_> = items.iter().map(label).collect();
            labels.sort_unstable();
            labels.dedup();
            labels.iter().map(|label| format!("{label} will be tried again")).collect()
        }
    };
    let items: Vec<_> = items.iter().map(to_json).collect();
    console.result(&json!({ "folder": folder.to_string_lossy(), "items": items }), &lines)
}

/// Names the drivers that automatic selection will pass over. This loads none of them.
pub fn warn_of_crashed_drivers(console: Console) {
    for ban in Cache::default().bans() {
        warn_of_ban(console, &ban);
    }
}

/// Says what is left out after crashes, and how to have it tried again.
pub fn warn_of_ban(console: Console, ban: &Ban) {
    console.warn(format_args!("{ban} (or run `{} cache retry`)", console.name()));
}

fn label(item: &Item) -> &str {
    item.label.as_deref().unwrap_or("(unreadable)")
}

fn describe(item: &Item) -> String {
    let age = format!("{} ago", HumanDuration(item.last_used.elapsed().unwrap_or_default()));
    let bytes = DecimalBytes(item.bytes).to_string();
    format!("{:<10} {bytes:>10}  {age:<15} {}", item.kind, label(item))
}

fn to_json(item: &Item) -> Value {
    json!({
        "path": item.path.to_string_lossy(),
        "kind": item.kind.to_string(),
        "label": item.label,
        "bytes": item.bytes,
        "last_used": item.last_used.duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs()),
    })
}
