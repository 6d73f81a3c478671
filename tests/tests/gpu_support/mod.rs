//! What the encoder's tests share.

use sloth_cpu::{IV_SIZE, PIECE_SIZE};
use sloth_gpu::{OpenCLEncodeError, OpenClEncoder};

/// Streams the pieces from one thread, in buffers of up to `most`, and fills `encodings`.
pub(crate) fn stream(
    encoder: &OpenClEncoder,
    mut pieces: &[u8],
    mut ivs: &[u8],
    layers: usize,
    most: usize,
    mut encodings: &mut [u8],
) -> Result<(), OpenCLEncodeError> {
    let stream = encoder.stream(layers);
    while !encodings.is_empty() {
        let wanted = most.min(ivs.len() / IV_SIZE);
        if wanted > 0
            && let Some(buffer) = stream.try_lend(wanted)?
        {
            let count = buffer.capacity();
            let batch = pieces.split_off(..count * PIECE_SIZE).unwrap();
            buffer.submit_copy(batch, ivs.split_off(..count * IV_SIZE).unwrap())?;
        } else {
            let encoded = stream.receive()?.expect("the stream is open");
            let place = encodings.split_off_mut(..encoded.pieces().len()).unwrap();
            place.copy_from_slice(encoded.pieces());
        }
    }
    Ok(())
}
