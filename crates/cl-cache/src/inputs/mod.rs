//! What a build depends on besides its source, its options and its driver: the driver's variables,
//! and the headers.
//!
//! Drivers differ in where they look for a header, and conditions are not evaluated here. So every
//! file that an include could mean counts. A file too many costs a miss, and never a stale binary.

mod directives;
mod options;
mod variables;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::key::hash_field;

/// Beyond this many bytes of headers, a program is not cached.
const MOST_BYTES: u64 = 64 << 20;
/// Compilers for the host's own CPU look here too.
const SYSTEM_FOLDERS: &[&str] =
    if cfg!(unix) { &["/usr/local/include", "/usr/include"] } else { &[] };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Inputs {
    pub(crate) digest: [u8; 32],
    pub(crate) has_headers: bool,
}

impl Inputs {
    /// Reads them as they are now, or says why no key can cover them.
    pub(crate) fn read(source: &str, options: &str) -> Result<Self, String> {
        let variables = variables::read();
        let mut hash = Sha256::new();
        let mut folders = vec![PathBuf::from(".")];
        folders.extend(options::include_folders(options)?);
        for variable in &variables {
            hash_field(&mut hash, variable.name.as_bytes());
            hash_field(&mut hash, variable.value.as_encoded_bytes());
            folders.extend(variable.include_folders()?);
        }
        folders.extend(SYSTEM_FOLDERS.iter().map(PathBuf::from));

        let mut headers = Headers { folders, pending: Vec::new(), seen: HashSet::new(), bytes: 0 };
        headers.add_includes(source.as_bytes(), None).map_err(|why| format!("it has {why}"))?;
        while let Some(path) = headers.pending.pop() {
            headers.visit(&path, &mut hash).map_err(|why| format!("{}: {why}", path.display()))?;
        }
        Ok(Self { digest: hash.finalize().into(), has_headers: !headers.seen.is_empty() })
    }
}

struct Headers {
    folders: Vec<PathBuf>,
    /// Paths that an include could mean.
    pending: Vec<PathBuf>,
    /// By the real folder and the name. A link to a file elsewhere includes its own neighbours.
    seen: HashSet<PathBuf>,
    bytes: u64,
}

impl Headers {
    fn add_includes(&mut self, text: &[u8], own_folder: Option<&Path>) -> Result<(), &'static str> {
        for name in directives::included_names(text)? {
            let folders = own_folder.into_iter().chain(self.folders.iter().map(PathBuf::as_path));
            self.pending.extend(folders.map(|folder| folder.join(&name)));
        }
        Ok(())
    }

    fn visit(&mut self, path: &Path, hash: &mut Sha256) -> io::Result<()> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => {}
            Ok(metadata) if metadata.is_dir() => return Ok(()),
            Ok(_) => return Err(io::Error::other("it is not a regular file")),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(()),
            Err(error) => return Err(error),
        }
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let real = fs::canonicalize(folder)?.join(name);
        hash_field(hash, path.as_os_str().as_encoded_bytes());
        hash_field(hash, real.as_os_str().as_encoded_bytes());
        if !self.seen.insert(real) {
            return Ok(());
        }
        let mut text = Vec::new();
        self.bytes += File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut text)? as u64;
        if self.bytes > MOST_BYTES {
            return Err(io::Error::other("the headers are too large"));
        }
        hash_field(hash, &text);
        self.add_includes(&text, Some(folder))
            .map_err(|why| io::Error::other(format!("it has {why}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_ends_and_a_new_file_that_could_be_meant_counts() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(root.path().join(name), text).unwrap();
        fs::create_dir(root.path().join("first")).unwrap();
        write("a.h", "#include \"first/../a.h\"\n#include <absent.h>");
        let options = format!("-I \"{0}/first\" -I \"{0}\"", root.path().display());
        let read = || Inputs::read("#include <a.h>", &options).unwrap();
        let mut digests = HashSet::from([read().digest]);
        assert!(read().has_headers && digests.contains(&read().digest));
        for name in ["first/a.h", "absent.h"] {
            write(name, "");
            assert!(digests.insert(read().digest), "{name}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn an_endless_header_is_not_read() {
        let why = Inputs::read("#include \"/dev/zero\"", "").unwrap_err();
        assert_eq!(why, "/dev/zero: it is not a regular file");
    }
}
