//! `mcploop serve`: stdio and remote servers on HTTP.

mod check;
mod command;
mod config_files;
mod memory;
mod own_address;
mod personal;
mod request;
mod rereading;
mod rights;
mod servers;
mod setting_flags;
mod token_holders;

use std::time::Duration;

use lexopt::Parser;
use mcploop_mio::{BridgeConfig, Outgoing, Supervisor};

use self::config_files::{ConfigFiles, Merged, Network};
use self::memory::Memory;
use self::own_address::OwnAddress;
use self::request::{Request, refuse_idle_flags};
use self::servers::Server;
use self::token_holders::TokenHolders;
use crate::flags::{CommandLine, Options};
use crate::remote::{self, RemoteFlags};
use crate::secret_files::Secrets;
use crate::state::Folder;
use crate::{Failure, launch, usage_error};

/// For a pipe's writer to come and finish. Until then, later reloads of the servers have to wait.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(5);

/// Where the servers came from, for a reload.
enum Source {
    Command,
    Url(String, Box<RemoteFlags>),
    Files(Box<ConfigFiles>, Merged),
}

pub fn run(parser: Parser) -> Result<(), Failure> {
    let mut request = Request::default();
    let mut line = CommandLine::new(parser, request::help);
    let word = line.next_word(&mut |flag| request.take(flag))?;
    let url = word.as_ref().and_then(|word| word.to_str()).filter(|word| remote::is_url(word));
    // Flags after a command's name are the command's own.
    if url.is_some() {
        line.after_url(&mut |flag| request.take(flag))?;
    }
    request.options.overridden.extend(line.overridden());
    request.options.has_ca_files = line.any_of(&["--ca-file"]).is_some();
    let has_entries = !request.config_files.is_empty();
    refuse_idle_flags(&line, has_entries, url.is_some())?;
    let Request { options, bridge, mut every_child, remote: flags, .. } = request;
    every_child.settings = request.settings.finish(&options.config, has_entries)?;
    launch::start_logging(&options);
    let (outgoing, own_address) = (flags.outgoing()?, OwnAddress::new(&options));
    let (servers, source) = match (has_entries, &word, url) {
        (false, _, Some(url)) => {
            let remote = flags.remote(url)?;
            if own_address.is_that_of(&remote) {
                return Err(usage_error("the URL is where this would listen; give another --port"));
            }
            flags.check(&remote, &outgoing)?;
            let server = servers::lone_remote(remote, every_child.settings)?;
            (vec![server], Source::Url(url.into(), Box::new(flags)))
        }
        (false, Some(program), None) => {
            (vec![servers::lone(program, line.parser.raw_args()?, &every_child)?], Source::Command)
        }
        (false, None, _) => {
            return Err(usage_error("serve needs -- COMMAND, or --config FILE, or a URL"));
        }
        (true, None, _) => {
            let network =
                Network { outgoing: outgoing.clone(), own_address, allows_http: flags.allows_http };
            let mut files =
                ConfigFiles::new(request.config_files, every_child, network, request.gateway);
            let (servers, merged) = files.read()?;
            (servers, Source::Files(Box::new(files), merged))
        }
        (true, Some(_), None) => return Err(usage_error("give a command or --config, not both")),
        (true, Some(_), Some(_)) => return Err(usage_error("give a URL or --config, not both")),
    };
    if request.only_checks {
        options.issuer.check(&options.config, &outgoing)?;
        let secrets = Secrets::load(&options)?;
        launch::check(&options, &secrets)?;
        let merged = if let Source::Files(_, merged) = &source { Some(merged) } else { None };
        check::print(&options, &servers, merged, secrets.principals());
        return Ok(());
    }
    let reload_timeout = request.reload_timeout.unwrap_or(RELOAD_TIMEOUT);
    serve(options, bridge, outgoing, servers, source, reload_timeout)
}

fn serve(
    mut options: Options,
    bridge: BridgeConfig,
    outgoing: Outgoing,
    servers: Vec<Server>,
    source: Source,
    reload_timeout: Duration,
) -> Result<(), Failure> {
    let state = options.state_dir.as_deref().map(Folder::open).transpose()?;
    let memory = state.as_ref().map(|folder| Memory::new(folder, &servers));
    let mut names: Vec<_> = servers.iter().map(|server| server.name.clone()).collect();
    let first_settings = servers.first().map(|server| server.settings.clone()).unwrap_or_default();
    options.config.mounts = servers.iter().map(|server| server.mount.clone()).collect();
    let entries: Vec<_> = servers.into_iter().map(|server| server.into_entry(&outgoing)).collect();
    let authenticator = options.issuer.start(&mut options.config, &outgoing)?;
    let mut supervisor = Supervisor::with_servers(entries, bridge).outgoing(outgoing.clone());
    if let Some(authenticator) = authenticator {
        supervisor = supervisor.authenticator(authenticator);
    }
    if let Some(memory) = &memory {
        for (path, said) in memory.load()? {
            supervisor = supervisor.remember(path, said);
        }
    }
    let secrets = Secrets::load(&options)?;
    let (fingerprints, handle) = (memory.as_ref().map(Memory::fingerprints), supervisor.handle());
    let rereading = match source {
        Source::Files(files, merged) => {
            let holders = TokenHolders::new(&options, secrets.principals());
            holders.warn_of_missing(&merged.gateway);
            names.truncate(merged.gateway.servers.len());
            supervisor = supervisor.gateway(merged.gateway);
            Some(rereading::of(*files, reload_timeout, fingerprints, holders, handle))
        }
        Source::Url(url, flags) if flags.has_files() => Some(rereading::of_url(
            url,
            (*flags, outgoing),
            first_settings,
            reload_timeout,
            fingerprints,
            handle,
        )),
        Source::Url(..) | Source::Command => None,
    };
    let runner = launch::serve(options, secrets, supervisor, &names, state.as_ref(), rereading)?;
    if let Some(memory) = memory {
        memory.save(runner.remembered());
    }
    Ok(())
}
