//! `sloth-gpu`'s encoder as the one that `sloth-plot` writes with, and its report in words.

use std::mem::ManuallyDrop;

use cl_cli::{Console, counted};
use cl_core::Selection;
use serde_json::{Value, json};
use sloth_gpu::{OpenCLEncodeError, OpenClEncoder, WorkerReport};
use sloth_plot::encoder::{Buffer, EncodeError, Encoded, Encoder, Fill, Stream, StreamOptions};

use crate::args::Hardware;
use crate::failure::{Failure, Result};
use crate::progress;

/// It is never dropped, which could wait for a driver that is still starting.
pub(crate) struct Engine(ManuallyDrop<OpenClEncoder>);

/// Who did the work.
pub(crate) struct Usage {
    /// " on" and their names, or nothing.
    pub(crate) on: String,
    pub(crate) json: Value,
    pub(crate) no_gpu: Option<String>,
}

impl Engine {
    /// The devices start once a stream has enough work for them.
    pub(crate) fn new(hardware: &Hardware, devices: &Selection) -> Result<Self> {
        let cpu = hardware.cpu();
        let builder = OpenClEncoder::builder().devices(devices.clone());
        let encoder = builder.threads(cpu.threads()).cpu_backend(cpu.backend()).build();
        Ok(Self(ManuallyDrop::new(encoder.map_err(failure)?)))
    }

    /// For a command that encodes on what `--devices` says. A driver that is left out is named
    /// now, and not after hours on the CPU.
    pub(crate) fn start(hardware: &Hardware, console: Console) -> Result<Self> {
        let devices = &hardware.devices;
        if devices.uses_opencl()
            && !devices.names_devices()
            && !cl_core::switch_is_set("OPENCL_DISABLE")
        {
            cl_cli::warn_of_crashed_drivers(console);
        }
        Self::new(hardware, devices)
    }

    pub(crate) fn wait_for_devices(&self) {
        self.0.wait_for_devices();
    }

    /// Frees the devices and threads, once they have started.
    pub(crate) fn close(self) {
        drop(ManuallyDrop::into_inner(self.0));
    }

    /// Also tells the user of any device that misbehaved: its owner will want to know.
    pub(crate) fn report(&self, console: Console) -> Usage {
        let report = self.0.report();
        for worker in &report.workers {
            let (name, rate) = (&worker.name, progress::rate(worker.bytes_per_second()));
            console.detail(format_args!("{name}: {} at {rate}", counted(worker.pieces, "piece")));
            // The encoder has logged the loss of a device.
            let was_kept = worker.retried > 0 && worker.dropped.is_none();
            if let Some(fault) = worker.last_fault.as_ref().filter(|_| was_kept) {
                let pieces = counted(worker.retried, "piece");
                console
                    .warn(format_args!("{name} had {pieces} done again; the last cause: {fault}"));
            }
        }
        if let Some(why) = &report.no_gpu {
            console.detail(format_args!("no GPU was used: {why}"));
        }
        let used = report.workers.iter().filter(|worker| worker.pieces > 0);
        let names = used.map(|worker| &*worker.name).collect::<Vec<_>>().join(" + ");
        Usage {
            on: if names.is_empty() { names } else { format!(" on {names}") },
            json: report.workers.iter().map(to_json).collect(),
            no_gpu: report.no_gpu,
        }
    }
}

fn to_json(worker: &WorkerReport) -> Value {
    json!({
        "name": worker.name,
        "number": worker.device,
        "pieces": worker.pieces,
        "bytes_per_second": worker.bytes_per_second(),
        "retried": worker.retried,
        "late": worker.late,
        "dropped": worker.dropped,
    })
}

fn failure(error: OpenCLEncodeError) -> Failure {
    match translate(error) {
        EncodeError::Refused(message) => Failure::new(crate::failure::Status::System, message),
        EncodeError::Other(message) => Failure::device(message),
        other => unreachable!("building encodes nothing: {other:?}"),
    }
}

fn translate(error: OpenCLEncodeError) -> EncodeError {
    match error {
        OpenCLEncodeError::DataBiggerThanPrime { piece } => {
            EncodeError::Unencodable { piece: piece as u64 }
        }
        OpenCLEncodeError::Cancelled => EncodeError::Cancelled,
        OpenCLEncodeError::Memory(_) | OpenCLEncodeError::Thread(_) => {
            EncodeError::Refused(error.to_string())
        }
        other => EncodeError::Other(other.to_string()),
    }
}

/// Gives a type of `sloth-gpu` the matching trait of `sloth-plot`.
struct Adapter<T>(T);

impl Encoder for Engine {
    fn open(&self, options: StreamOptions) -> Box<dyn Stream + '_> {
        let mut stream = self.0.stream(options.layers).with_checksum(options.checksum);
        if let Some(delay) = options.max_delay {
            stream = stream.with_max_delay(delay);
        }
        if let Some(pieces) = options.expected_pieces {
            stream = stream.with_expected_pieces(pieces);
        }
        Box::new(Adapter(stream))
    }
}

impl Stream for Adapter<sloth_gpu::Stream<'_>> {
    fn lend(&self, most: usize) -> std::result::Result<Box<dyn Buffer + '_>, EncodeError> {
        Ok(Box::new(Adapter(self.0.lend(most).map_err(translate)?)))
    }

    fn receive(&self) -> std::result::Result<Option<Box<dyn Encoded + '_>>, EncodeError> {
        let encoded = self.0.receive().map_err(translate)?;
        Ok(encoded.map(|encoded| Box::new(Adapter(encoded)) as Box<dyn Encoded>))
    }

    fn close(&self) {
        self.0.close();
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

impl Buffer for Adapter<sloth_gpu::Buffer<'_>> {
    fn parts_mut(&mut self) -> (&mut [u8], &mut [u8]) {
        self.0.parts_mut()
    }

    fn fill_with(&mut self, fill: Fill) -> std::result::Result<(), sloth_plot::Error> {
        self.0.fill_with(fill)
    }

    fn submit(self: Box<Self>, pieces: usize) {
        self.0.submit(pieces);
    }
}

impl Encoded for Adapter<sloth_gpu::Encoded<'_>> {
    fn pieces(&self) -> &[u8] {
        self.0.pieces()
    }

    fn checksums(&self) -> &[u64] {
        self.0.checksums()
    }
}
