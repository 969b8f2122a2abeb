//! Newline-delimited JSON on a connection: stdio, or any other byte stream.

use super::Wire;
use super::connection::{Codec, Hangup, Pass};
use crate::endpoint::Part;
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
                match endpoint.poll_part(exchange) {
                    Ok(Some(Part::Chunk(lines))) => {
                        traffic.output.push_last(lines);
                        continue;
                    }
                    Ok(None) => {}
                    Ok(Some(Part::End(lines))) => {
                        traffic.output.push_last(lines);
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
                Some(Line::Skipped { id, has_method }) => {
                    endpoint.skip_line(exchange, id, has_method)
                }
                Some(Line::Overflow) => {}
                None if traffic.saw_eof => return endpoint.end_line_input(exchange),
                None => return,
            }
        }
    }
}
