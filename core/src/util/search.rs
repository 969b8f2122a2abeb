//! Searching the short texts of every call: header values, names and ids.

/// `memchr` takes longer to choose its instructions than this takes for a few words.
#[inline]
pub(crate) fn has_byte(text: &[u8], byte: u8) -> bool {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let is_in = |word: &[u8; 8]| {
        // A byte that matches becomes zero, and only a zero gains its top bit by losing one.
        let word = u64::from_ne_bytes(*word) ^ (u64::from(byte) * EACH_BYTE);
        word.wrapping_sub(EACH_BYTE) & !word & (0x80 * EACH_BYTE) != 0
    };
    match (text.first_chunk(), text.last_chunk()) {
        _ if text.len() > 16 => memchr::memchr(byte, text).is_some(),
        (Some(first), Some(last)) => is_in(first) || is_in(last),
        #[allow(clippy::manual_contains, reason = "that is a call, too")]
        _ => text.iter().any(|&other| other == byte),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_is_found_in_any_place_and_its_neighbours_are_not() {
        for (length, filler) in (0..20).flat_map(|it| [b'+', b'-', 0xac, 0].map(|by| (it, by))) {
            let mut text = vec![filler; length];
            assert!(!has_byte(&text, b','));
            for at in 0..length {
                text[at] = b',';
                assert!(has_byte(&text, b','));
                text[at] = filler;
            }
        }
    }
}
