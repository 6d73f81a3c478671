//! Reads registers, spills and loops out of each vendor's disassembly.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result};
use regex_lite::Regex;

/// Eight 32-bit limbs take 36 products, and about 16 a work-item where a team shares them.
const FEWEST_MULTIPLIES_IN_A_SQUARING: usize = 12;

pub(super) struct Kernel {
    pub(super) name: String,
    pub(super) registers: u32,
    pub(super) spills: bool,
    /// Intel's compiler chooses how many work-items share an instruction.
    pub(super) simd_width: Option<u32>,
    pub(super) code: Code,
}

pub(super) struct Code {
    instructions: Vec<String>,
    /// From a label to the last instruction of a branch back to it.
    loops: Vec<Range<usize>>,
}

impl Code {
    /// The first group of each pattern is a line's label or instruction.
    fn parse(listing: &str, label: &str, instruction: &str) -> Result<Self> {
        let (label, instruction) = (Regex::new(label)?, Regex::new(instruction)?);
        let (mut instructions, mut loops) = (Vec::new(), Vec::new());
        let mut labels = HashMap::new();
        for line in listing.lines() {
            if let Some(found) = label.captures(line) {
                labels.insert(found[1].to_owned(), instructions.len());
            } else if let Some(found) = instruction.captures(line) {
                instructions.push(found[1].to_owned());
                let words = found[1].split([' ', '(', ')']);
                let earlier = words.filter_map(|word| labels.get(word));
                loops.extend(earlier.map(|&start| start..instructions.len()));
            }
        }
        Ok(Self { instructions, loops })
    }

    pub(super) fn len(&self) -> usize {
        self.instructions.len()
    }

    /// The length of the shortest loop with enough multiplies to hold a squaring.
    pub(super) fn squaring_loop(&self) -> Option<usize> {
        let is_multiply = |instruction: &&String| {
            let text = instruction.to_lowercase();
            ["mul", "mad", "fma"].iter().any(|stem| text.contains(stem)) && !text.contains(".mov")
        };
        let bodies = self.loops.iter().map(|range| &self.instructions[range.clone()]);
        bodies
            .filter(|body| {
                body.iter().filter(is_multiply).count() >= FEWEST_MULTIPLIES_IN_A_SQUARING
            })
            .map(<[String]>::len)
            .min()
    }
}

/// From the notes and the disassembly of an object file.
pub(super) fn amd(notes: &str, listing: &str) -> Result<Vec<Kernel>> {
    let entries: Vec<_> = notes.split(".kernarg_segment_align").skip(1).collect();
    let names = entries.iter().map(|entry| field(entry, r"\.symbol: +(\w+)"));
    let names = names.collect::<Result<Vec<_>>>()?;
    let starts = Regex::new(r"(?m)^\w+ <([^L]\w*|L\w*\D)>:")?;
    let symbols = starts.captures_iter(listing).map(|found| found[1].to_owned());
    let functions: Vec<_> = symbols.zip(starts.split(listing).skip(1)).collect();
    let kernel = |(entry, name): (&&str, &String)| {
        // Functions that were not inlined count towards each kernel.
        let own = functions.iter().filter(|(symbol, _)| symbol == name || !names.contains(symbol));
        let text: String = own.map(|(_, text)| *text).collect();
        let text = text.replace("\ts_code_end", "");
        Ok(Kernel {
            name: name.clone(),
            registers: field(entry, r"\.vgpr_count: +(\d+)")?.parse()?,
            spills: field(entry, r"\.vgpr_spill_count: +(\d+)")? != "0"
                || field(entry, r"\.sgpr_spill_count: +(\d+)")? != "0",
            simd_width: None,
            code: Code::parse(&text, r"<(L\d+)>:", r"^\t(\w[^/]*)")?,
        })
    };
    entries.iter().zip(&names).map(kernel).collect()
}

/// From what `ptxas -v` and `nvdisasm` print.
pub(super) fn nvidia(usage: &str, listing: &str) -> Result<Vec<Kernel>> {
    let spill = Regex::new(r"[1-9]\d* bytes spill")?;
    let kernel = |entry: &str| {
        let name = field(entry, r"'(\w+)'")?;
        let mut sections = listing.split("\n.text.");
        let text = sections.find(|text| text.starts_with(&format!("{name}:")));
        let text = text.with_context(|| format!("{name} is not in the disassembly"))?;
        Ok(Kernel {
            name,
            registers: field(entry, r"Used (\d+) registers")?.parse()?,
            spills: spill.is_match(entry),
            simd_width: None,
            code: Code::parse(text, r"^(\.L\w+):", r"^\s+/\*\w+\*/\s+(.*)")?,
        })
    };
    usage.split("Compiling entry function").skip(1).map(kernel).collect()
}

/// From one kernel's assembly in a shader dump.
pub(super) fn intel(file_name: &str, listing: &str) -> Result<Kernel> {
    Ok(Kernel {
        name: field(listing, r"//\.kernel (\w+)")?,
        registers: field(listing, r"numGRF=(\d+)")?.parse()?,
        spills: listing.contains("//.spill size"),
        simd_width: Some(field(file_name, r"_simd(\d+)_")?.parse()?),
        code: Code::parse(listing, r"^(\w+):", r"^((?:\(\S+\))? +[a-z][^/]*)")?,
    })
}

/// The first group of the first match.
fn field(text: &str, pattern: &str) -> Result<String> {
    let found = Regex::new(pattern)?.captures(text);
    Ok(found.with_context(|| format!("the compiler's output lacks `{pattern}`"))?[1].to_owned())
}
