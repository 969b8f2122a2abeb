//! One request's line to the loop.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use mcploop_core::{Bytes, ExchangeId, Part, RequestHead};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// Requests that the loop has yet to see. More wait in their own tasks, and so cost nothing once
/// their clients have left.
const MOST_UNSEEN: usize = 1024;

/// The loop fills this in when it opens the exchange, so a request need not wait to say more.
pub(crate) type SharedId = Arc<OnceLock<ExchangeId>>;

#[derive(Debug)]
pub(crate) enum Command {
    Open(Box<Opening>),
    Tell(SharedId, News),
}

#[derive(Debug)]
pub(crate) struct Opening {
    pub(crate) head: RequestHead,
    pub(crate) id: SharedId,
    pub(crate) parts: UnboundedSender<Part>,
    _place: OwnedSemaphorePermit,
}

#[derive(Debug)]
pub(crate) enum News {
    /// The body's buffer is to grow to this size. The answer follows any refusal that this causes.
    BodyGrows(usize, oneshot::Sender<()>),
    Body(Bytes),
    BodyTimedOut,
    BodyBroke(String),
    /// There is room for one more part of the response.
    Room,
    Left,
}

/// The way to the loop. Its queue has no bound of its own: an exchange has a few commands in it at
/// most, and `MOST_UNSEEN` bounds the new ones.
#[derive(Debug)]
pub(crate) struct Inbox {
    commands: UnboundedSender<Command>,
    places: Arc<Semaphore>,
}

impl Inbox {
    pub(crate) fn new() -> (Self, UnboundedReceiver<Command>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        (Self { commands, places: Arc::new(Semaphore::new(MOST_UNSEEN)) }, receiver)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.commands.is_closed()
    }

    /// Completes when the loop has ended.
    pub(crate) async fn closed(&self) {
        self.commands.closed().await;
    }

    /// `None` if the loop has ended.
    pub(crate) async fn open(&self, head: RequestHead) -> Option<(Exchange, Parts)> {
        let _place = self.places.clone().acquire_owned().await.ok()?;
        let (id, (parts, receiver)) = (SharedId::default(), mpsc::unbounded_channel());
        let opening = Opening { head, id: id.clone(), parts, _place };
        self.commands.send(Command::Open(Box::new(opening))).ok()?;
        let exchange = Exchange { id, commands: self.commands.clone(), is_over: false };
        Some((exchange, Parts(receiver)))
    }
}

/// The HTTP stack drops this when its client goes away, whether or not the response has begun.
#[derive(Debug)]
pub(crate) struct Exchange {
    id: SharedId,
    commands: UnboundedSender<Command>,
    is_over: bool,
}

impl Exchange {
    /// If the loop has ended, the exchange's [`Parts`] say so.
    pub(crate) fn tell(&self, news: News) {
        let _ = self.commands.send(Command::Tell(self.id.clone(), news));
    }

    /// The loop has forgotten the exchange, so there is no need to wake it.
    pub(crate) fn finish(mut self) {
        self.is_over = true;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if !self.is_over {
            self.tell(News::Left);
        }
    }
}

/// What the loop says to an exchange. Each method gives `None` if it will say no more.
#[derive(Debug)]
pub(crate) struct Parts(UnboundedReceiver<Part>);

impl Parts {
    pub(crate) async fn next(&mut self) -> Option<Part> {
        self.0.recv().await
    }

    pub(crate) fn poll_next(&mut self, task: &mut Context<'_>) -> Poll<Option<Part>> {
        self.0.poll_recv(task)
    }

    /// The first part of the response.
    pub(crate) async fn response(&mut self) -> Option<Part> {
        loop {
            match self.next().await? {
                Part::WantBody => {}
                part => return Some(part),
            }
        }
    }
}
