//! Answers, as JSON or as text.

use std::fmt::{self, Display};
use std::io;

use cl_cli::Console;
use ethash_gpu::{DeviceReport, Seal};
use serde::Serialize;

pub(crate) fn print(answer: &(impl Serialize + Display), console: Console) -> io::Result<()> {
    let lines: Vec<_> = answer.to_string().lines().map(String::from).collect();
    console.result(&serde_json::to_value(answer)?, &lines)
}

pub(crate) fn hex_nonce(nonce: u64) -> String {
    format!("{nonce:#018x}")
}

pub(crate) fn hex_hash(hash: &[u8; 32]) -> String {
    const_hex::encode_prefixed(hash)
}

pub(crate) fn rate(hashes_per_second: f64) -> String {
    match hashes_per_second {
        rate if rate >= 1e6 => format!("{:.1} MH/s", rate / 1e6),
        rate => format!("{:.1} kH/s", rate / 1e3),
    }
}

#[derive(Serialize)]
pub(crate) struct HexSeal {
    pub(crate) nonce: String,
    pub(crate) mix_digest: String,
    pub(crate) hash: String,
}

impl From<Seal> for HexSeal {
    fn from(seal: Seal) -> Self {
        let (mix_digest, hash) = (hex_hash(&seal.mix_digest), hex_hash(&seal.hash));
        Self { nonce: hex_nonce(seal.nonce), mix_digest, hash }
    }
}

impl Display for HexSeal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "nonce       {}", self.nonce)?;
        writeln!(f, "mix_digest  {}", self.mix_digest)?;
        writeln!(f, "hash        {}", self.hash)
    }
}

#[derive(Serialize)]
pub(crate) struct DeviceSummary {
    pub(crate) name: String,
    number: Option<usize>,
    hashes: u64,
    pub(crate) hashes_per_second: f64,
    pub(crate) dataset_seconds: Option<f64>,
    dataset_buffers: Option<usize>,
    pub(crate) failure: Option<String>,
}

impl From<&DeviceReport> for DeviceSummary {
    fn from(report: &DeviceReport) -> Self {
        Self {
            name: report.name.clone(),
            number: report.number,
            hashes: report.hashes,
            hashes_per_second: report.hashes_per_second(),
            dataset_seconds: report.dataset.map(|dataset| dataset.generated_in.as_secs_f64()),
            dataset_buffers: report.dataset.map(|dataset| dataset.buffers),
            failure: report.failure.as_ref().map(ToString::to_string),
        }
    }
}
