//! For a host that reads bodies itself: what it holds of one, and one that will never be whole.

use crate::endpoint::{Endpoint, ExchangeId};
use crate::wire::RpcError;

/// # A body that is still arriving
///
/// Each of these is ignored if the exchange waits for no body.
impl Endpoint {
    /// Says that the host holds `bytes` in all for this body, which then count against
    /// [`Limits::total_bytes`](crate::Limits). If they have to go, now or later, the exchange gets
    /// 503. So look for a response before reading on.
    pub fn charge_body(&mut self, exchange: ExchangeId, bytes: usize) {
        self.exchanges.charge_body(exchange, bytes, &mut self.ledger);
        self.shed();
    }

    /// The body has paused for longer than [`Limits::body_timeout`](crate::Limits): 408.
    pub fn time_out_body(&mut self, exchange: ExchangeId) {
        self.give_up_body(exchange, &RpcError::past_limit(408, "body_timeout"));
    }

    /// The body cannot be read: 400, with `message`.
    pub fn refuse_body(&mut self, exchange: ExchangeId, message: &str) {
        self.give_up_body(exchange, &RpcError::bad_request(message));
    }

    fn give_up_body(&mut self, exchange: ExchangeId, error: &RpcError) {
        if self.exchanges.get(exchange).is_some_and(|it| it.awaits_body() || it.awaits_verdict()) {
            self.refuse(exchange, "null", error);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::{Config, Part};
    use crate::util::Time;
    use crate::wire::RequestHead;

    fn status(endpoint: &mut Endpoint, exchange: ExchangeId) -> Option<u16> {
        endpoint.check_invariants();
        match endpoint.poll_part(exchange) {
            Ok(Some(Part::Whole(head, _))) => Some(head.status()),
            _ => None,
        }
    }

    #[test]
    fn the_largest_body_gives_way_and_a_response_that_is_due_stands() {
        let mut config = Config::default();
        config.limits.total_bytes = 10_000;
        let endpoint = &mut Endpoint::new(config, [0; 32]);
        let [large, small, other] =
            [(); 3].map(|()| endpoint.open(Time::ZERO, RequestHead::new("POST", "/mcp")));
        endpoint.charge_body(large, 8000);
        assert_eq!(status(endpoint, large), None);
        endpoint.charge_body(small, 3000);
        endpoint.time_out_body(large);
        assert_eq!([large, small].map(|id| status(endpoint, id)), [Some(503), None]);

        endpoint.time_out_body(small);
        endpoint.refuse_body(other, "Broken");
        assert_eq!([small, other].map(|id| status(endpoint, id)), [Some(408), Some(400)]);
        assert_eq!(endpoint.ledger.total(), 0);
    }
}
