//! The handlers of the conformance example, behind hyper: `hyper_conformance --port N`.

#[path = "../../io-mio/examples/conformance/fixtures.rs"]
mod fixtures;
#[path = "../../core/examples/hyper/mount.rs"]
mod mount;

use std::net::Ipv4Addr;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args().nth(2).ok_or("Usage: hyper_conformance --port N")?.parse()?;
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let (mcp, driver) = mount::mount(fixtures::app(), (), Default::default())?;
    tokio::spawn(mount::serve(listener, move |request| {
        let mcp = mcp.clone();
        async move { mcp.handle(request).await }
    }));
    driver.await;
    Ok(())
}
