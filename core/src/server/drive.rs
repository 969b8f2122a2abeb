//! Running one connection, and ending it.

use super::connection::{Connection, Hangup, Pass, Wait};
use super::{ConnectionId, Io, Server, Wire};
use crate::endpoint::Tenant;
use crate::util::Key;
use crate::wire::RpcError;

impl Server {
    /// Runs a connection's codec over what it had left over, and then over `fresh`.
    pub(super) fn drive(&mut self, key: Key<Connection>, fresh: &[u8]) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let Connection { codec, traffic, input: kept, .. } = connection;
        let was_empty = kept.is_empty();
        if !was_empty {
            kept.tail().extend_from_slice(fresh);
        }
        let input = if was_empty { fresh } else { kept.as_slice() };
        let (endpoint, date) = (&mut self.endpoint, &mut self.date);
        let mut pass = Pass { key: key.to_foreign(), traffic, endpoint, date, input };
        codec.drive(&mut pass);
        let Pass { traffic, input, .. } = pass;
        if traffic.exchange.is_none() && self.last_flush.is_some() {
            traffic.hangup.get_or_insert(Hangup::AfterFlush);
        }
        let left = if traffic.hangup.is_some() { 0 } else { input.len() };
        if !was_empty {
            kept.consume(kept.len() - left);
        } else if left > 0 {
            kept.tail().extend_from_slice(&fresh[fresh.len() - left..]);
        }
        self.reconcile(key);
    }

    /// Brings the host, the timers and the budget up to date with a connection.
    fn reconcile(&mut self, key: Key<Connection>) {
        let Some(connection) = expected!(self.connections.get_mut(key)) else { return };
        let (id, now, traffic) = (ConnectionId(key), self.endpoint.now(), &connection.traffic);
        let has_output = !traffic.output.is_empty();
        let wait = match traffic.hangup {
            Some(Hangup::Now) => return self.hang_up(key),
            Some(_) if has_output => None,
            Some(Hangup::AfterLinger) if !traffic.saw_eof => Some(Wait::Close),
            Some(_) => return self.hang_up(key),
            None => connection.codec.wait(connection, &self.endpoint),
        };
        if core::mem::take(&mut connection.traffic.made_progress) || wait != connection.wait {
            if wait == Some(Wait::Close) && connection.wait != wait {
                self.io.push_back(Io::ShutdownWrite(id));
            }
            if let Some(old) = core::mem::replace(&mut connection.wait, wait) {
                self.waits[old as usize].clear(key);
            }
            if let Some(new) = wait {
                self.waits[new as usize].set(key, now);
            }
        }
        if has_output && !connection.is_writing {
            self.io.push_back(Io::Write(id));
        }
        connection.is_writing = has_output;
        let is_http = connection.codec.wire() == Wire::Http;
        // The other end of stdio may be suspended for as long as its user likes.
        if has_output && is_http && !self.stalled_writes.is_set(key) {
            self.stalled_writes.set(key, now);
        }
        let should_pause =
            connection.input.len() >= self.endpoint.config().limits.read_ahead_bytes();
        if core::mem::replace(&mut connection.is_paused, should_pause) != should_pause {
            self.io.push_back(if should_pause { Io::PauseRead(id) } else { Io::ResumeRead(id) });
        }
        let bytes = connection.bytes();
        if bytes != connection.charged {
            self.endpoint.charge(
                (Tenant::Server, key.to_foreign()),
                &mut connection.charged,
                bytes,
            );
        }
    }

    pub(super) fn refuse(&mut self, key: Key<Connection>, error: &RpcError) {
        let Self { connections, endpoint, date, .. } = self;
        if let Some(Connection { codec, traffic, .. }) = connections.get_mut(key) {
            let mut pass = Pass { key: key.to_foreign(), traffic, endpoint, date, input: &[] };
            codec.fail(&mut pass, error);
            self.drive(key, &[]);
        }
    }

    /// For a connection that is about to be dropped with no word to its client.
    pub(super) fn note_refusal(&mut self, key: Key<Connection>, error: &RpcError) {
        let exchange = self.connections.get(key).and_then(|it| it.traffic.exchange);
        self.endpoint.note_refusal(&self.endpoint.subject_of(exchange), error);
    }

    /// Frees what a connection holds. One that is only sending can still be told why.
    pub(super) fn shed(&mut self, key: Key<Connection>) {
        let error = RpcError::overloaded("total_bytes");
        match self.connections.get(key) {
            // It let go of its bytes since: a body, say, that became a call.
            Some(connection) if connection.charged == 0 => {}
            Some(Connection { codec, traffic, .. })
                if codec.wire() == Wire::Http
                    && traffic.output.is_empty()
                    && (codec.buffered() > 0 || traffic.exchange.is_none()) =>
            {
                self.refuse(key, &error);
            }
            Some(_) => {
                self.note_refusal(key, &error);
                self.hang_up(key);
            }
            None => {}
        }
    }

    pub(super) fn hang_up(&mut self, key: Key<Connection>) {
        if self.remove(key) {
            self.io.push_back(Io::Close(ConnectionId(key)));
        }
    }

    pub(super) fn remove(&mut self, key: Key<Connection>) -> bool {
        let Some(mut connection) = self.connections.remove(key) else { return false };
        if let Some(wait) = connection.wait {
            self.waits[wait as usize].clear(key);
        }
        self.stalled_writes.clear(key);
        self.refused -= usize::from(connection.is_refused);
        self.endpoint.charge((Tenant::Server, key.to_foreign()), &mut connection.charged, 0);
        self.endpoint.record_connections(self.connections.len());
        connection.traffic.disconnect(&mut self.endpoint);
        true
    }
}
