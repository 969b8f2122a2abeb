//! How reads and writes are split changes no byte of output.
//!
//! This checker compares two runs of one script: one with whole reads and writes, and one in which
//! they are cut at random places.

use super::{Verdict, ensure};
use crate::sim::net::Socket;

pub(in crate::sim) fn compare(whole: &[Socket], split: &[Socket]) -> Verdict {
    for (link, (whole, split)) in
        whole.iter().map(Socket::received).zip(split.iter().map(Socket::received)).enumerate()
    {
        if whole != split {
            let common = whole.iter().zip(split).take_while(|(a, b)| a == b).count();
            let excerpt = |bytes: &[u8]| {
                bytes[common.saturating_sub(60)..bytes.len().min(common + 120)]
                    .escape_ascii()
                    .to_string()
            };
            return Err(format!(
                "link {link} got `{}` when whole, and `{}` when split",
                excerpt(whole),
                excerpt(split)
            ));
        }
    }
    ensure!(
        whole.len() == split.len(),
        "{} links were opened when whole, and {} when split",
        whole.len(),
        split.len()
    );
    Ok(())
}
