//! Puts a client's message on its transport.
//!
//! Requests are written as text, where a builder's allocations would slow every run.

use std::fmt::Write;

use super::gateway::plan::path_of;
use super::history::{ClientNo, Exchange, ExchangeNo, LinkNo, Purpose, SessionNo};
use super::script::{Accept, Auth, Delivery, Transport};
use super::world::World;

/// Who sends, in whose session, and how.
#[derive(Clone, Copy)]
pub(super) struct Sender {
    pub client: ClientNo,
    pub session: SessionNo,
    pub delivery: Delivery,
}

impl World {
    pub fn post(
        &mut self,
        from: Sender,
        purpose: Purpose,
        headers: &str,
        body: &str,
    ) -> ExchangeNo {
        match self.history.sessions[from.session].channel {
            Some(channel)
                if self.history.profile_of(from.session).transport == Transport::Stdio =>
            {
                let link = self.history.exchanges[channel].link;
                self.transmit(link, [body, "\n"].concat().as_bytes(), from.delivery);
                channel
            }
            _ => self.http(from, purpose, headers, body),
        }
    }

    pub fn http(
        &mut self,
        from: Sender,
        purpose: Purpose,
        headers: &str,
        body: &str,
    ) -> ExchangeNo {
        let link = self.find_link(from.client, from.delivery);
        let (method, page) = match purpose {
            Purpose::Listen | Purpose::Resume => ("GET", None),
            Purpose::Channel => ("GET", Some("/sse")),
            Purpose::Look(page) => ("GET", Some(page)),
            Purpose::Delete => ("DELETE", None),
            _ => ("POST", None),
        };
        let exchange = self.add_exchange(from, link, purpose);
        let (own, theirs) =
            (self.history.profiles[from.client], self.history.profile_of(from.session));
        let id = self.history.sessions[from.session].id.as_deref();

        let mut text = String::with_capacity(300 + body.len());
        text.extend([method, " "]);
        match self.history.exchanges[exchange].purpose {
            Purpose::Look(_) => {}
            _ if self.history.has_gateway() => text.push_str(&path_of(own.mount.into())),
            _ => text.push_str(["", "/other"][usize::from(own.mount)]),
        }
        match (theirs.transport, id) {
            _ if let Some(page) = page => text.push_str(page),
            // `/messages` at the root is every mount's. This path is only the stranger's own.
            (Transport::Sse, Some(id)) if own.mount != theirs.mount => {
                text.extend(["/sse/messages?sessionId=", id])
            }
            (Transport::Sse, Some(id)) => text.extend(["/messages?sessionId=", id]),
            _ => text.push_str("/mcp"),
        }
        text.push_str(if from.delivery == Delivery::Http10 {
            " HTTP/1.0\r\n"
        } else {
            " HTTP/1.1\r\n"
        });
        text.extend(["Host: localhost\r\n", headers]);
        match (theirs.transport, id) {
            (Transport::Http, Some(id)) => text.extend(["Mcp-Session-Id: ", id, "\r\n"]),
            (Transport::Http, None) => {
                text.extend(["MCP-Protocol-Version: ", theirs.version.as_str(), "\r\n"])
            }
            _ => {}
        }
        text.push_str(match own.accept {
            Accept::Json if method == "POST" => "Accept: application/json\r\n",
            Accept::Events => "Accept: text/event-stream\r\n",
            _ => "",
        });
        if self.history.auth != Auth::Open {
            let _ = write!(text, "Authorization: Bearer t{}\r\nTag: {exchange}\r\n", own.principal);
        }
        let (first, second) = body.split_at(body.len() / 2);
        let _ = match from.delivery {
            _ if body.is_empty() => write!(text, "\r\n"),
            Delivery::Chunked => write!(
                text,
                "Transfer-Encoding: chunked\r\n\r\n{:x};a=b\r\n{first}\r\n{:X}\r\n{second}\r\n0\r\n\r\n",
                first.len(),
                second.len()
            ),
            Delivery::Expect => {
                write!(text, "Expect: 100-continue\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            }
            _ => write!(text, "Content-Length: {}\r\n\r\n{body}", body.len()),
        };
        self.transmit(link, text.as_bytes(), from.delivery);
        exchange
    }

    pub fn add_exchange(&mut self, from: Sender, link: LinkNo, purpose: Purpose) -> ExchangeNo {
        let exchange = self.history.exchanges.len();
        let session = &mut self.history.sessions[from.session];
        let is_stranger = session.client != from.client;
        session.has_sent_delete |= purpose == Purpose::Delete && !is_stranger;
        let is_look = matches!(purpose, Purpose::Look(_));
        let is_late = session.is_deleted && purpose != Purpose::Delete && !is_look;
        let (is_trespass, names_session) =
            (is_stranger || is_late, session.id.is_some() && !is_look);
        self.log(format_args!(
            "client {} begins exchange {exchange} ({purpose:?}) of session {} on link {link}",
            from.client, from.session
        ));
        self.history.exchanges.push(Exchange {
            client: from.client,
            session: from.session,
            link,
            process: self.history.process,
            epoch: self.history.epoch(),
            purpose,
            origin: exchange,
            is_trespass,
            names_session,
            has_slow_verdict: from.delivery == Delivery::SlowVerdict,
            awaits_verdict: false,
            status: None,
            is_over: false,
            has_lasted_its_process: false,
            position: 0,
            messages: Vec::new(),
            marks: Vec::new(),
            resumes: Vec::new(),
        });
        self.history.links[link].pending.push(exchange);
        exchange
    }
}
