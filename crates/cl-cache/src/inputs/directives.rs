//! Finding the files that a source names, in every spelling that C allows.

use std::collections::BTreeSet;

const INCLUDING: [&[u8]; 5] =
    [b"include", b"include_next", b"import", b"embed", b"__include_macros"];
const TESTING: [&[u8]; 3] = [b"__has_include", b"__has_include_next", b"__has_embed"];
const CLOCKS: [&[u8]; 3] = [b"__DATE__", b"__TIME__", b"__TIMESTAMP__"];
const RAW_PREFIXES: [&[u8]; 5] = [b"R", b"LR", b"uR", b"UR", b"u8R"];
const COMPUTED: &str = "an include whose name is computed";

/// Whether a macro that expands to this name could hide an input.
pub(super) fn is_uncoverable_name(name: &[u8]) -> bool {
    TESTING.contains(&name) || CLOCKS.contains(&name)
}

/// The names that `text` includes or tests for, under any condition. Or else what it has that makes
/// its inputs unknowable.
pub(super) fn included_names(text: &[u8]) -> Result<BTreeSet<String>, &'static str> {
    let mut names = BTreeSet::new();
    Scanner { rest: &join_lines(text), names: &mut names }.scan()?;
    // Compilers differ on whether trigraphs count.
    if text.windows(2).any(|pair| pair == b"??") {
        Scanner { rest: &join_lines(&replace_trigraphs(text)), names: &mut names }.scan()?;
    }
    Ok(names)
}

fn replace_trigraphs(mut text: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    loop {
        // The other six cannot change what is a directive, a comment or a literal.
        let (byte, rest) = match text {
            [b'?', b'?', b'=', rest @ ..] => (b'#', rest),
            [b'?', b'?', b'/', rest @ ..] => (b'\\', rest),
            [b'?', b'?', b'\'', rest @ ..] => (b'^', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return replaced,
        };
        replaced.push(byte);
        text = rest;
    }
}

/// Removes each backslash that ends a line, with the line's end. Clang allows blanks between them.
fn join_lines(mut text: &[u8]) -> Vec<u8> {
    let mut joined = Vec::with_capacity(text.len());
    while let Some(at) = text.iter().position(|byte| *byte == b'\\') {
        joined.extend_from_slice(&text[..at]);
        let after = &text[at + 1..];
        let blanks = after.iter().take_while(|byte| b" \t\x0b\x0c".contains(byte)).count();
        text = match &after[blanks..] {
            [b'\r', b'\n', rest @ ..] | [b'\n', b'\r', rest @ ..] | [b'\r' | b'\n', rest @ ..] => {
                rest
            }
            _ => {
                joined.push(b'\\');
                after
            }
        };
    }
    joined.extend_from_slice(text);
    joined
}

fn ends_line(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

struct Scanner<'a> {
    rest: &'a [u8],
    names: &'a mut BTreeSet<String>,
}

impl<'a> Scanner<'a> {
    fn scan(mut self) -> Result<(), &'static str> {
        loop {
            self.skip_blanks();
            let word = self.word();
            if CLOCKS.contains(&word) {
                return Err("a macro that gives the time of the build");
            } else if TESTING.contains(&word) {
                self.skip_blanks();
                if !self.eat(b"(") {
                    return Err(COMPUTED);
                }
                self.header_name()?;
            } else if RAW_PREFIXES.contains(&word) && self.rest.starts_with(b"\"") {
                return Err("a raw string, which compilers read differently");
            } else if !word.is_empty() {
                continue;
            } else if self.eat(b"#") || self.eat(b"%:") {
                self.directive()?;
            } else if self.eat(b"//") {
                self.take_while(|byte| !ends_line(byte));
            } else {
                let [byte, rest @ ..] = self.rest else { return Ok(()) };
                self.rest = rest;
                if matches!(byte, b'"' | b'\'') {
                    self.skip_literal(*byte);
                }
            }
        }
    }

    /// After a `#`, wherever that stands: one in the middle of a line only makes this stricter.
    fn directive(&mut self) -> Result<(), &'static str> {
        self.skip_blanks();
        let start = self.rest;
        match self.word() {
            name if INCLUDING.contains(&name) => return self.header_name(),
            b"warning" | b"error" | b"pragma" => {
                // Whether a comment can begin in a message depends on the conditions around it.
                let line = self.rest.split(|byte| ends_line(*byte)).next().unwrap_or_default();
                let last = |mark: &[u8]| line.windows(2).rposition(|pair| pair == mark);
                if last(b"/*") > last(b"*/") {
                    return Err("a message in which a comment may begin");
                }
            }
            _ => self.rest = start,
        }
        Ok(())
    }

    fn header_name(&mut self) -> Result<(), &'static str> {
        self.skip_blanks();
        let close = if self.eat(b"\"") {
            b'"'
        } else if self.eat(b"<") {
            b'>'
        } else {
            return Err(COMPUTED);
        };
        let name = self.take_while(|byte| byte != close && !ends_line(byte));
        self.eat(&[close]);
        self.names.insert(str::from_utf8(name).map_err(|_| "a name that is not UTF-8")?.to_owned());
        Ok(())
    }

    /// Skips blanks and block comments. Clang takes NULs and Unicode's spaces for blanks.
    fn skip_blanks(&mut self) {
        loop {
            self.take_while(|byte| !byte.is_ascii_graphic() && !ends_line(byte));
            if !self.eat(b"/*") {
                return;
            }
            let end = self.rest.windows(2).position(|pair| pair == b"*/");
            self.rest = end.map_or(&[], |end| &self.rest[end + 2..]);
        }
    }

    /// After the opening quote. A literal that is not closed ends with its line.
    fn skip_literal(&mut self, quote: u8) {
        loop {
            self.take_while(|byte| byte != quote && byte != b'\\' && !ends_line(byte));
            if !self.eat(b"\\") {
                self.eat(&[quote]);
                return;
            }
            self.rest = self.rest.get(1..).unwrap_or_default();
        }
    }

    fn word(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|byte| wanted(**byte)).count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, text: &[u8]) -> bool {
        let rest = self.rest.strip_prefix(text);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Option<Vec<String>> {
        included_names(text.as_bytes()).ok().map(Vec::from_iter)
    }

    #[test]
    fn every_spelling_is_found() {
        for text in [
            "#include <a.h>",
            "\u{feff}#include\"a.h\"",
            "#\u{a0}include_next \"a.h\"\r\n",
            "/* x\n */ # /* y\n */ import /**/ <a.h>",
            "%:include \"a.h\"",
            "??=include \"a.h\"",
            "#inc\\ \r\nlude \"a\\\n.h\"",
            "#inc??/\nlude \"a.h\"",
            "// what??/\n#include \"a.h\"",
            "// comment\r#include \"a.h\"",
            "char c = '\"'; char *s = \"/*\\\"/*\";\n#include \"a.h\"",
            "#if 0\ndon't\n#endif\n#include \"a.h\"",
            "#if __has_include ( <a.h> )",
        ] {
            assert_eq!(names(text), Some(vec!["a.h".to_owned()]), "{text:?}");
        }
    }

    #[test]
    fn comments_and_literals_include_nothing() {
        for text in [
            "// the pre-processor's #include (a C++ idiom)",
            "// continued \\\n#include NAME",
            "/*\n#include NAME\n__TIME__ */",
            "printf(\"#include NAME\");",
            "#define included(x) #x\n#pragma unroll /* all */",
            "/* never closed #include NAME",
            "\"\\",
        ] {
            assert_eq!(names(text), Some(vec![]), "{text:?}");
        }
    }

    #[test]
    fn what_cannot_be_known_is_refused() {
        for text in [
            "#include NAME",
            "#include STRING(a.h)",
            "#if __has_include(NAME)",
            "#define HAS __has_include",
            "#define WHEN __TIME__",
            "#__DATE__",
            "#warning /*\n#include \"a.h\"\n// */",
            "auto s = R\"(\"/*)\";\n#include \"a.h\"",
        ] {
            assert_eq!(names(text), None, "{text:?}");
        }
    }
}
