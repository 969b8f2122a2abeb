//! One process ends, and the next takes over what that has saved.

use mcploop_core::SessionId;

use super::fact::Fact;
use super::history::named_in;
use super::script::{Fault, Handover, Work};
use super::world::{Backend, World};

impl World {
    pub fn restart(&mut self, handover: Handover, backend: &mut dyn Backend) {
        let mut saved = None;
        if handover != Handover::Crash {
            backend.work(self, Work::Continue);
            for exchange in 0..self.history.exchanges.len() {
                let is_read = self.history.is_healthy(exchange);
                self.history.exchanges[exchange].has_lasted_its_process |= is_read;
            }
            self.stop(backend);
            saved = self.server.endpoint_mut().take_saved_sessions();
            if saved.is_none() {
                return self.fail("restarts", "the stop has saved nothing".into());
            }
        }
        (0..self.sockets.len()).for_each(|link| self.apply(link, Fault::Drop));
        self.heading(format_args!("a new process begins"));
        self.observe(Fact::NewProcess(handover));
        self.forget_process();
        self.replace_server();
        backend.restart(self, handover);
        if let Some(saved) = saved {
            let restored = self.server.endpoint_mut().restore_sessions(self.history.now, &saved);
            self.log(format_args!("{restored:?} from {}", String::from_utf8_lossy(&saved)));
            if let Err(error) = restored {
                self.fail("restarts", format!("what was saved cannot be restored: {error}"));
            }
        }
        self.settle(backend);
    }

    /// Finds out whose a restored session is, by the name that its client once gave.
    pub fn recognize(&mut self, id: SessionId) {
        let info = self.server.endpoint().peer(id).and_then(|peer| peer.info());
        let name = info.and_then(|info| info.get("name")?.decode::<String>().ok());
        let Some(session) = name.as_deref().and_then(named_in) else {
            return self.fail("restarts", format!("{id:?} is restored without its client's name"));
        };
        self.observe(Fact::Restored(id, session));
        self.history.handles.insert(id, session);
        let record = &mut self.history.sessions[session];
        (record.is_closed, record.is_lost) = (false, false);
    }

    fn forget_process(&mut self) {
        let history = &mut self.history;
        (history.process, history.is_stopping) = (history.process + 1, false);
        history.process_began = history.now;
        history.handles.clear();
        history.askers.clear();
        history.notes.iter_mut().for_each(|note| note.may_stray = true);
        for session in &mut history.sessions {
            (session.is_closed, session.is_lost) = (true, true);
        }
        for request in &mut history.requests {
            (request.is_being_served, request.awaits_answers) = (false, false);
        }
    }
}
