//! Must not compile. Each handler here is a mistake that the compiler has to explain.

use mcploop_mio::{App, Context, Handler, NoArguments, Reply, Resource, Result};

async fn later(_: &mut Context<'_>, _: NoArguments) -> Result<String> {
    Ok(String::new())
}

fn main() {
    let app = || App::<()>::new("async", "1");
    app().tool("a", "", |_, NoArguments| async move { Ok("a") });
    app().tool("b", "", async |_, NoArguments| Ok("b"));
    app().tool("c", "", later);
    app().prompt("d", "", |_, NoArguments| async { Ok("d") });
    app().resource(Resource::new("e:", "e"), |_, NoArguments| async { Ok("e") });
    Handler::<(), _, &str>::inline(|_, NoArguments| async { Ok("f") });
    Handler::<(), _, &str>::blocking(|_, NoArguments| async { Ok("g") });
    Handler::<(), _, _>::deferred(|_, NoArguments, reply: Reply<()>| async { reply.send(Ok(())) });
}
