//! Newline-delimited JSON on a connection: stdio, or any other byte stream.

use super::connection::{Ending, Link};
use crate::endpoint::{Endpoint, Part};
use crate::wire::lines::{Line, LineReader};

pub(super) fn drive(
    reader: &mut LineReader,
    link: &mut Link,
    endpoint: &mut Endpoint,
    input: &mut &[u8],
) {
    while let Some(exchange) = link.exchange {
        if link.has_room(endpoint) {
            match endpoint.poll_part(exchange) {
                Ok(Some(Part::Chunk(lines))) => {
                    link.output.push_last(lines);
                    continue;
                }
                Ok(None) => {}
                Ok(Some(Part::End(lines))) => {
                    link.output.push_last(lines);
                    (link.exchange, link.ending) = (None, Some(Ending::Flush));
                    return;
                }
                _ => {
                    link.disconnect(endpoint);
                    link.ending = Some(Ending::Flush);
                    return;
                }
            }
        }
        if endpoint.is_channel_backed_up(exchange) {
            return;
        }
        let line = reader.next(input, endpoint.config().limits.line_bytes);
        match line.or_else(|| link.saw_eof.then(|| reader.finish())?) {
            Some(Line::Complete(line)) => endpoint.receive_line(exchange, line),
            Some(Line::Skipped { id, has_method }) => endpoint.skip_line(exchange, id, has_method),
            Some(Line::Overflow) => {}
            None if link.saw_eof => return endpoint.end_line_input(exchange),
            None => return,
        }
    }
}
