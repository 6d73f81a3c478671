//! What build options make the compiler read.

use std::mem;
use std::path::PathBuf;

use super::directives::is_uncoverable_name;

/// The beginnings of options that name no file. Any other might, as `-include` and `@file` do.
const SELF_CONTAINED: [&str; 7] = ["-cl-", "-nv-", "-fno-", "-fbin-", "-O", "-W", "-std="];

/// The folders given with `-I`, or why the options cannot be covered.
pub(super) fn include_folders(options: &str) -> Result<Vec<PathBuf>, String> {
    let mut words = split(options).into_iter();
    let mut folders = Vec::new();
    while let Some(word) = words.next() {
        let is_covered = match word.split_at_checked(2) {
            Some((flag @ ("-I" | "-D" | "-U"), attached)) => {
                let value = match attached {
                    "" => words.next().unwrap_or_default(),
                    _ => attached.to_owned(),
                };
                if flag == "-I" {
                    folders.push(PathBuf::from(&value));
                    // Drivers disagree about single quotes, and `=` stands for a system root.
                    !value.contains('\'') && !value.starts_with('=')
                } else {
                    let mut names = value.split(|c: char| !c.is_alphanumeric() && c != '_');
                    !names.any(|name| is_uncoverable_name(name.as_bytes()))
                }
            }
            Some(("-g" | "-w", "")) => true,
            // `-Wp,` passes any option on.
            _ => SELF_CONTAINED.iter().any(|start| word.starts_with(start)) && !word.contains(','),
        };
        if !is_covered {
            return Err(format!("the effect of the option {word} cannot be foreseen"));
        }
    }
    Ok(folders)
}

/// At blanks outside double quotes. A backslash is part of a Windows path, and escapes nothing.
fn split(options: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    for c in options.chars() {
        match c {
            '"' => is_quoted = !is_quoted,
            c if c.is_ascii_whitespace() && !is_quoted => words.push(mem::take(&mut word)),
            c => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_found_among_other_options() {
        let options = "-cl-std=CL1.2 -Ia -D N=-Ix\t-I \"b c\" -DM -w -I\"C:\\d\" -Werror -O3";
        assert_eq!(include_folders(options).unwrap(), ["a", "b c", "C:\\d"].map(PathBuf::from));
    }

    #[test]
    fn options_that_may_read_a_file_are_not_covered() {
        for options in [
            "-include a.h",
            "--include=a.h",
            "-imacros a.h",
            "-isystem dir",
            "@file",
            "-Wp,-include,a.h",
            "-Xclang -include",
            "-I'dir'",
            "-I two\\ words",
            "-DWHEN=__TIME__",
            "-D HAS=__has_include",
        ] {
            assert!(include_folders(options).is_err(), "{options}");
        }
    }
}
