//! CRC-32C, the checksum of Kafka's batches and of all that is stored here.
//!
//! `crc-fast` multiplies without carries, which is twice as fast as the processor's CRC instruction.

use crc_fast::{CrcAlgorithm, Digest};

pub(crate) fn of(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// Of the bytes that gave `crc`, and then these.
pub(crate) fn extend(crc: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!crc).into());
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_another_implementation_at_every_length_and_alignment() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes = Vec::from_iter((0..70_000).map(|_| random.u8(..)));
        for len in (0..1200).chain([4096, 65_537]) {
            let (bytes, start) = (&bytes[len % 64..][..len], random.u32(..));
            assert_eq!(super::of(bytes), crc32c::crc32c(bytes));
            assert_eq!(super::extend(start, bytes), crc32c::crc32c_append(start, bytes));
        }
    }
}
