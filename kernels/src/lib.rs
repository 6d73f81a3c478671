#![doc = include_str!("../README.md")]

/// Embeds a file, given its path below this crate's folder.
macro_rules! embed {
    ($path:literal) => {
        $crate::File { path: $path, text: include_str!(concat!("../", $path)) }
    };
}

pub mod ethash;
pub mod sloth;

/// One `.cl` file.
#[derive(Clone, Copy, Debug)]
pub struct File {
    /// The path below this crate's folder.
    pub path: &'static str,
    /// The contents.
    pub text: &'static str,
}

/// The compilers that a program may be given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Standard OpenCL C 1.2, for every vendor.
    Portable,
    /// With inline PTX, for NVIDIA's driver alone: others may build it and compute garbage.
    Ptx,
}

/// One variant of a program: files that are compiled as one text.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// A short name for reports.
    pub name: &'static str,
    /// Which compilers understand it.
    pub dialect: Dialect,
    /// The files, in order.
    pub files: &'static [File],
    /// The build options.
    pub options: &'static str,
}

impl Program {
    /// The text to compile. `#line` directives make diagnostics name the real file and line.
    pub fn source(&self) -> String {
        self.files.iter().map(|file| format!("#line 1 \"{}\"\n{}", file.path, file.text)).collect()
    }
}

/// Every program that ships, in every variant.
pub fn programs() -> impl Iterator<Item = &'static Program> {
    sloth::PROGRAMS.iter().chain(ethash::PROGRAMS)
}
