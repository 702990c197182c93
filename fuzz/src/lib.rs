//! What several targets need.

/// Corrects the CRC of each whole ONP/1 frame. A mutation almost never keeps it right, and the frame's
/// content would then go unread.
pub fn with_onp_checksums(stream: &[u8]) -> Vec<u8> {
    let mut stream = stream.to_vec();
    let mut rest = &mut stream[..];
    while let Some((header, after)) = rest.split_first_chunk_mut::<24>() {
        let topic = usize::from(u16::from_be_bytes([header[6], header[7]]));
        let payload = u32::from_be_bytes([header[12], header[13], header[14], header[15]]) as usize;
        let Some((body, after)) = after.split_at_mut_checked(topic + payload) else { break };
        header[16..20].copy_from_slice(&crc32fast::hash(body).to_be_bytes());
        rest = after;
    }
    stream
}
