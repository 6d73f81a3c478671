//! Gives a blocking reader a timeout.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// How long a read of a silent stream waits before it fails with `WouldBlock`.
pub(super) const PATIENCE: Duration = Duration::from_millis(20);
const CHUNK: usize = 256 << 10;

/// Reads on a thread of its own, which is left behind if the reader never returns.
pub(super) struct Pump {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    ended: bool,
}

impl Pump {
    pub(super) fn start(mut reader: impl Read + Send + 'static) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(4);
        thread::Builder::new().spawn(move || {
            let mut chunk = vec![0; CHUNK];
            loop {
                let read = reader.read(&mut chunk).map(|count| chunk[..count].to_vec());
                let is_last = match &read {
                    Ok(bytes) => bytes.is_empty(),
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        thread::sleep(PATIENCE);
                        continue;
                    }
                    Err(_) => true,
                };
                if sender.send(read).is_err() || is_last {
                    break;
                }
            }
        })?;
        Ok(Self { chunks, current: Cursor::default(), ended: false })
    }
}

impl Read for Pump {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.ended && self.current.position() == self.current.get_ref().len() as u64 {
            let chunk = self.chunks.recv_timeout(PATIENCE).map_err(|error| match error {
                RecvTimeoutError::Timeout => io::Error::from(ErrorKind::WouldBlock),
                RecvTimeoutError::Disconnected => io::Error::other("the reader has failed"),
            })??;
            self.ended = chunk.is_empty();
            self.current = Cursor::new(chunk);
        }
        self.current.read(buffer)
    }
}
