//! One man page for a command and all its subcommands.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

/// The variables that the OpenCL layers read, for [`ManPage::list`].
pub const ENVIRONMENT: [(&str, &str); 3] = [
    ("OPENCL_DISABLE", "If 1, no OpenCL driver is loaded."),
    ("OPENCL_CACHE_DIR", "The folder in which compiled GPU programs are kept."),
    ("OPENCL_CACHE_DISABLE", "If 1, no compiled program is read or written."),
];

/// The files that the OpenCL layers keep, for [`ManPage::list`].
pub const FILES: [(&str, &str); 1] = [(
    "The cache folder",
    "Compiled GPU programs, and a record of drivers that crashed. It lies in the user's cache \
     folder, and `cache list` names it. It can be deleted at any time.",
)];

/// The exit statuses that [`run`](crate::run) adds to a command's own, for [`ManPage::list`].
pub const SIGNAL_STATUSES: [(&str, &str); 2] = [
    ("129, 130, 143", "Ended by SIGHUP, Ctrl-C or SIGTERM."),
    ("141", "The reader of the output closed its pipe."),
];

/// A man page. The name, synopsis, options and commands come from the command line's help. Added
/// sections follow them, in the order of the calls. All text is plain, not roff.
#[must_use]
pub struct ManPage {
    command: Command,
    description: Roff,
    sections: Roff,
}

impl ManPage {
    pub(crate) fn new(command: Command) -> Self {
        let command = command.disable_help_subcommand(true);
        Self { command, description: Roff::new(), sections: Roff::new() }
    }

    /// The section that follows the synopsis. An empty line in `text` ends a paragraph.
    pub fn description(mut self, text: &str) -> Self {
        paragraphs(&mut self.description, "DESCRIPTION", text);
        self
    }

    /// A section of prose. An empty line in `text` ends a paragraph.
    pub fn text(mut self, heading: &str, text: &str) -> Self {
        paragraphs(&mut self.sections, heading, text);
        self
    }

    /// A section of terms and their meanings, such as ENVIRONMENT, FILES or EXIT STATUS.
    pub fn list<'a>(
        mut self,
        heading: &str,
        terms: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        self.sections.control("SH", [heading]);
        for (term, meaning) in terms {
            item(&mut self.sections, term, meaning);
        }
        self
    }

    /// The section EXAMPLES: the lines that follow `Examples:` at the end of the command's help.
    pub fn examples(mut self) -> Self {
        let help = self.command.get_after_help().unwrap_or_default().to_string();
        self.sections.control("SH", ["EXAMPLES"]).control("nf", []);
        for example in help.lines().skip_while(|line| *line != "Examples:").skip(1) {
            self.sections.text([roman(example.trim())]);
        }
        self.sections.control("fi", []);
        self
    }

    pub(crate) fn render(&self) -> io::Result<Vec<u8>> {
        let (man, mut page) = (Man::new(self.command.clone()), Vec::new());
        man.render_title(&mut page)?;
        man.render_name_section(&mut page)?;
        man.render_synopsis_section(&mut page)?;
        self.description.to_writer(&mut page)?;
        man.render_options_section(&mut page)?;
        writeln!(page, ".SH COMMANDS")?;
        for subcommand in self.command.get_subcommands() {
            describe(self.command.get_name(), subcommand, &mut page)?;
        }
        self.sections.to_writer(&mut page)?;
        Ok(page)
    }
}

fn describe(parent: &str, command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let name = format!("{parent} {}", command.get_name());
    let mut command =
        command.clone().bin_name(name).disable_help_flag(true).disable_help_subcommand(true);
    let mut roff = Roff::new();
    for usage in command.render_usage().to_string().lines() {
        roff.control("SS", [usage.trim_start_matches("Usage:").trim()]);
    }
    roff.text([roman(format!("{}.", command.get_about().unwrap_or_default()))]);
    for action in command.get_subcommands() {
        item(&mut roff, action.get_name(), &action.get_about().unwrap_or_default().to_string());
    }
    roff.to_writer(page)?;
    // The options' own headings would end the section.
    let mut options = Vec::new();
    Man::new(command).render_options_section(&mut options)?;
    let lines = options.split_inclusive(|&byte| byte == b'\n');
    page.extend(lines.filter(|line| !line.starts_with(b".SH")).flatten());
    Ok(())
}

fn paragraphs(roff: &mut Roff, heading: &str, text: &str) {
    roff.control("SH", [heading]);
    for paragraph in text.split("\n\n") {
        roff.control("PP", []).text([roman(paragraph.trim())]);
    }
}

fn item(roff: &mut Roff, term: &str, meaning: &str) {
    roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_sections_come_in_order_and_stay_text() {
        let command = Command::new("tool").after_help("Examples:\n  tool go");
        let page = ManPage::new(command.subcommand(Command::new("go").about("Go")))
            .list("ENVIRONMENT", ENVIRONMENT)
            .text("NOTES", "One.\n\n.SH is no heading here.")
            .examples()
            .description("It goes.");
        let page = String::from_utf8(page.render().unwrap()).unwrap();
        let headings: Vec<_> = page.lines().filter_map(|line| line.strip_prefix(".SH ")).collect();
        let expected = "NAME SYNOPSIS DESCRIPTION OPTIONS COMMANDS ENVIRONMENT NOTES EXAMPLES";
        assert_eq!(headings.join(" "), expected);
        assert!(page.contains("OPENCL_CACHE_DIR") && page.contains("\ntool go\n"), "{page}");
    }
}
