//! A game that owns its loop, and gives MCP two milliseconds of each frame.
//!
//! Handlers borrow the world for that step, though it is not `Send`. There is no thread, lock or
//! `RefCell`.
//!
//! `cargo run -p mcploop-mio --example game_loop -- 127.0.0.1:8000`

use std::rc::Rc;
use std::time::{Duration, Instant};

use mcploop_mio::{App, Config, Handler, NoArguments, Reply, Resource, Runner, Tool, Topic};

const FRAME: Duration = Duration::from_micros(16_667);
const MCP_BUDGET: Duration = Duration::from_millis(2);
const PLAYER_URI: &str = "game://player";

struct World {
    /// Shared with the renderer, say. It ties the world to this thread.
    level: Rc<str>,
    player: i16,
    walk: Option<Walk>,
}

/// A call that takes many frames. The game itself answers it.
struct Walk {
    from: i16,
    to: i16,
    reply: Reply<String>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Destination {
    /// Where to go. The player takes one step in each frame.
    x: i16,
}

impl World {
    fn describe(&self) -> String {
        format!("The player is at {} in {}", self.player, self.level)
    }

    /// One frame of the game. True if the player moved.
    fn update(&mut self) -> bool {
        if let Some(walk) = self.walk.take_if(|walk| walk.to == self.player) {
            walk.reply.send(Ok(self.describe()));
        }
        let Some(Walk { from, to, reply }) = &self.walk else { return false };
        self.player += if *to > self.player { 1 } else { -1 };
        let (done, total) = (from.abs_diff(self.player), from.abs_diff(*to));
        // A client that reads too slowly only misses a report.
        let _ = reply.progress(done.into(), Some(total.into()), None);
        true
    }
}

fn app() -> App<World> {
    let walk = Handler::<World, _, _>::deferred(|cx, Destination { x }, reply| {
        if cx.state.walk.is_some() {
            return reply.send(Err("The player is walking already".into()));
        }
        cx.state.walk = Some(Walk { from: cx.state.player, to: x, reply });
        let call = cx.id();
        cx.when_cancelled(move |game| {
            drop(game.state.walk.take_if(|walk| walk.reply.id() == call))
        });
    });
    let read = Handler::<World, _, _>::inline(|cx, NoArguments| Ok(cx.state.describe()));
    App::<World>::new("game", "1.0.0")
        .tool("look", "Says where the player is", |cx, NoArguments| Ok(cx.state.describe()))
        .with_tool(Tool::new("walk", "Walks the player somewhere"), walk)
        .with_resource(Resource::new(PLAYER_URI, "player"), read)
}

fn main() -> std::io::Result<()> {
    let mut world = World { level: "the cellar".into(), player: 0, walk: None };
    let mut mcp = Runner::new(app(), Config::default())?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    println!("http://{}/mcp", mcp.listen(address)?);
    mcp.stop_on_signals()?;

    loop {
        let began = Instant::now();
        if world.update() {
            mcp.scope(&mut world).publish(&Topic::Resource(PLAYER_URI.into()));
        }
        if !mcp.step(&mut world, MCP_BUDGET)? {
            return Ok(());
        }
        std::thread::sleep(FRAME.saturating_sub(began.elapsed()));
    }
}
