//! A host with no sockets, and the tests that use it.

mod pool;
mod redirects;
mod remote;
mod responses;

use bytes::Bytes;

use super::*;
use crate::util::prelude::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const STREAM: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

fn post() -> HttpRequest {
    HttpRequest { method: "POST", body: vec!["{}".into()], is_repeatable: false, ..get() }
}

fn get() -> HttpRequest {
    HttpRequest {
        method: "GET",
        endpoint: None,
        headers: String::new(),
        body: Vec::new(),
        is_repeatable: true,
        head_timeout: None,
    }
}

struct Host {
    http: HttpClient,
    server: Arc<RemoteServer>,
    now: Time,
}

impl Host {
    fn new() -> Self {
        Self::of(RemoteServer::new("https://mcp.example/a/mcp?key=secret").unwrap())
    }

    fn of(server: RemoteServer) -> Self {
        let [head_timeout, body_timeout] = [20, 30].map(Duration::from_secs);
        let limits = HttpLimits { head_bytes: 256, body_bytes: 8, head_timeout, body_timeout };
        Self { http: HttpClient::with_limits(limits), server: Arc::new(server), now: Time::ZERO }
    }

    fn send(&mut self, request: HttpRequest) -> FetchId {
        self.http.send(self.now, &self.server, request)
    }

    fn io(&mut self) -> Vec<HttpIo> {
        self.http.check_invariants();
        core::iter::from_fn(|| self.http.poll_io()).collect()
    }

    /// The connections that are asked for. Nothing else may be.
    fn connects(&mut self) -> Vec<SocketId> {
        let socket_of = |io| match io {
            HttpIo::Connect(socket, _) => socket,
            io => panic!("{io:?}"),
        };
        self.io().into_iter().map(socket_of).collect()
    }

    /// Makes the one connection that is asked for.
    fn connect(&mut self) -> SocketId {
        let [socket] = self.connects()[..] else { panic!("not one connection") };
        self.http.connected(self.now, socket);
        socket
    }

    /// Takes a request from the connection, which must be the only thing to do.
    fn write(&mut self, socket: SocketId) -> String {
        assert_eq!(self.io(), [HttpIo::Write(socket)]);
        let mut request = Vec::new();
        while let bytes @ [_, ..] = self.http.output(socket) {
            request.extend_from_slice(bytes);
            self.http.written(self.now, socket, bytes.len());
        }
        String::from_utf8(request).unwrap()
    }

    /// Sends a request on a new connection.
    fn start(&mut self, request: HttpRequest) -> (FetchId, SocketId) {
        let (fetch, socket) = (self.send(request), self.connect());
        self.write(socket);
        (fetch, socket)
    }

    /// Connections that have each served a request, in the order in which they came free.
    fn kept<const COUNT: usize>(&mut self) -> [SocketId; COUNT] {
        let sockets = [(); COUNT].map(|()| self.start(post()).1);
        for socket in sockets {
            self.receive(socket, OK);
            assert_eq!(self.events(), "200 Other|ok|end");
        }
        sockets
    }

    fn receive(&mut self, socket: SocketId, bytes: impl AsRef<[u8]>) {
        self.http.receive(self.now, socket, bytes.as_ref());
    }

    fn close(&mut self, socket: SocketId, why: Option<&str>) {
        self.http.closed(self.now, socket, why);
    }

    fn pass(&mut self, millis: u64) {
        self.now = self.now + Duration::from_millis(millis);
        self.http.handle_timeout(self.now);
    }

    /// The events as text, which does not show how the data was split.
    fn events(&mut self) -> String {
        self.http.check_invariants();
        let describe = |(_, event)| match event {
            HttpEvent::Head(head) => {
                let session = head.session.map(|id| format!(" {id}")).unwrap_or_default();
                format!("{} {:?}{session}|", head.status, head.content)
            }
            HttpEvent::Data(data) => String::from_utf8(data.into()).unwrap(),
            HttpEvent::End => "|end".into(),
            HttpEvent::Failed(failure) if failure.may_have_run => format!("|lost: {}", failure.why),
            HttpEvent::Failed(failure) => format!("|unsent: {}", failure.why),
        };
        core::iter::from_fn(|| self.http.poll_event()).map(describe).collect()
    }

    fn assert_holds_nothing(&mut self) {
        assert_eq!((self.io(), self.events()), (vec![], String::new()));
        assert!(self.http.is_idle() && self.http.sockets.is_empty() && self.http.pools.is_empty());
        assert_eq!(self.http.next_deadline(), None);
    }
}
