//! Newline-delimited JSON on a connection: stdio, or any other byte stream.

use super::Wire;
use super::connection::{Codec, Hangup, Pass};
use crate::endpoint::{Drawn, Part};
use crate::wire::{Line, LineReader};

impl Codec for LineReader {
    fn wire(&self) -> Wire {
        Wire::Lines
    }

    fn buffered(&self) -> usize {
        LineReader::buffered(self)
    }

    fn drive(&mut self, pass: &mut Pass) {
        let Pass { traffic, endpoint, input, .. } = pass;
        while let Some(exchange) = traffic.exchange {
            if traffic.has_room(endpoint) {
                match endpoint.draw(exchange) {
                    Ok(Some(Drawn { part: Part::Chunk(lines), large })) => {
                        traffic.output.push(lines, large);
                        continue;
                    }
                    Ok(None) => {}
                    Ok(Some(Drawn { part: Part::End(lines), large })) => {
                        traffic.output.push(lines, large);
                        (traffic.exchange, traffic.hangup) = (None, Some(Hangup::AfterFlush));
                        return;
                    }
                    _ => {
                        traffic.disconnect(endpoint);
                        traffic.hangup = Some(Hangup::AfterFlush);
                        return;
                    }
                }
            }
            if endpoint.is_channel_full(exchange) {
                return;
            }
            let mut line = self.next(input, endpoint.config().limits.line_bytes);
            if line.is_none() && traffic.saw_eof {
                line = self.finish();
            }
            match line {
                Some(Line::Complete(line)) => endpoint.receive_line(exchange, line),
                Some(Line::Skipped(sender)) => endpoint.skip_line(exchange, sender),
                Some(Line::Overflow) => {}
                None if traffic.saw_eof => return endpoint.end_line_input(exchange),
                None => return,
            }
        }
    }
}
