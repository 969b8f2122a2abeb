//! From options to a running server.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;

use mcploop_mio::{Application, Config, Handle, Runner};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::flags::Options;
use crate::https::Https;
use crate::reload::{self, Change, Reloader};
use crate::secret_files::{self, Secrets};
use crate::state::{Folder, sessions};
use crate::{Failure, platform, usage_error};

const PATH_ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Reads the servers again. It is given the URL that their paths go below, and the port.
pub type Rereading = Box<dyn FnMut(&str, u16) -> Result<Change, String> + Send>;

/// Call this first, so that warnings about the set-up are logged too.
pub fn start_logging(options: &Options) {
    // With no stderr there is nothing to log to, and nowhere to say so.
    let _ = mcploop_mio::log_to_stderr(options.log_level, options.log_format);
}

/// A script may mean to override a flag, so this is no error. It waits until nothing else can fail,
/// so that a failure stays one line.
pub fn warn_of_overridden_flags(options: &Options) {
    for flag in &options.overridden {
        log::warn!("{flag} is given more than once, and only the last counts");
    }
}

/// Refuses what a start would. It makes no file, and takes neither the port nor the state folder,
/// which a running server may have.
pub fn check(options: &Options, secrets: &Secrets) -> Result<(), Failure> {
    let (_, https) = prepare(options, secrets)?;
    if let Some(path) = &options.state_dir {
        Folder::check(path)?;
    }
    if let Some(path) = &options.audit_log {
        check_audit_log(path).map_err(|error| cannot_audit(path, &error))?;
    }
    if let Some(https) = https {
        https.warn_of_objections();
    }
    Ok(())
}

fn check_audit_log(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            platform::check_may_create_in(path.parent().unwrap_or(path))
        }
        // A pipe's reader would take the closing for the end of the log.
        Ok(file) if !file.is_file() && !file.is_dir() => Ok(()),
        _ => File::options().append(true).open(path).map(drop),
    }
}

fn cannot_audit(path: &Path, error: &io::Error) -> String {
    format!("cannot open --audit-log {}: {error}", path.display())
}

/// Where and how to listen. A refusal that needs no socket belongs here, so that `--check` has it.
fn prepare(
    options: &Options,
    secrets: &Secrets,
) -> Result<(Vec<SocketAddr>, Option<Https>), Failure> {
    let has_issuer = options.issuer.has_issuer();
    if let (Some(0), Some(path), false) = (secrets.token_count(), &options.token_file, has_issuer) {
        return Err(format!("{}: it has no token, so nobody could call", path.display()).into());
    }
    Ok((resolve(options, secrets.token_count().is_some())?, Https::load(options)?))
}

/// Serves `application` until it is stopped. `names` is for the first mounts, and the banner shows
/// no others. Unless one of them is the root, those are also served as one.
pub fn serve<A: Application<State = ()>>(
    mut options: Options,
    secrets: Secrets,
    application: A,
    names: &[String],
    state: Option<&Folder>,
    servers: Option<Rereading>,
) -> Result<Runner<A>, Failure> {
    let (addresses, https) = prepare(&options, &secrets)?;
    let (has_issuer, has_tokens) = (options.issuer.has_issuer(), secrets.token_count().is_some());
    // The address that was asked for is no foreign host.
    if !addresses.iter().all(|address| address.ip().is_unspecified()) {
        options.config.allowed_hosts.push(in_url(&options.host));
    }
    let mut runner = Runner::new(application, options.config.clone())?;
    // The usual soft limit of 1024 exists for `select`, which is not used here. Children get the
    // limit that the runner was made under, so this comes after it.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    secrets.apply(runner.endpoint());
    runner.endpoint().set_limit_flags(crate::limit_flags::flag_of);
    if let Some(path) = &options.audit_log {
        runner.audit_to(path).map_err(|error| cannot_audit(path, &error))?;
    }
    runner.stop_on_signals()?;
    runner.reap_orphans()?;
    let bound = match &https {
        Some(https) => https.listen(&mut runner, &addresses),
        None => runner.listen(&addresses[..]),
    };
    let address = bound.map_err(|error| {
        let asked: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
        // Windows has a long sentence for it, about the "usage of each socket address".
        let is_taken = cfg!(windows) && error.kind() == ErrorKind::AddrInUse;
        let error = if is_taken { error.kind().into() } else { error };
        format!("cannot listen on {}: {error}", asked.join(" and "))
    })?;
    let local_root = root_of(address, https.as_ref(), &options.config);
    let is_merged = !options.config.mounts.iter().any(String::is_empty);
    // A client that is given a header does not log in.
    let banner = banner(&local_root, &options.config, names, is_merged, has_tokens && !has_issuer);
    let (port, handle) = (address.port(), runner.handle());
    let reloaders = reloaders(&options, https.as_ref(), servers, &local_root, port, &handle);
    let can_reload = !reloaders.is_empty();
    let read_once = [
        ("--ca-file", options.has_ca_files),
        ("--oauth-introspection-secret-file", options.issuer.introspection_secret_file.is_some()),
    ];
    runner.reload_on_hangup(move |endpoint| {
        for (flag, _) in read_once.iter().filter(|(_, is_given)| *is_given) {
            log::info!("{flag} is not read again; a change to it needs a restart");
        }
        reload::request_all(&reloaders, endpoint);
    })?;
    if let Some(folder) = state {
        sessions::restore(folder, runner.endpoint())?;
    }
    crate::print(&banner);
    if cfg!(windows) && can_reload {
        crate::print(&format!(
            "\nTo read its files again: mcploop reload {}\n",
            std::process::id()
        ));
    }
    warn_of_overridden_flags(&options);
    if let Some(https) = &https {
        https.warn_of_objections();
    }
    let Config { allowed_hosts, public_url, .. } = &options.config;
    if address.ip().is_unspecified() && allowed_hosts.is_empty() && public_url.is_none() {
        log::warn!("other machines will get 403 until you name this one with --allow-host");
    }
    if public_url.is_some() && !has_tokens && !options.allow_anonymous {
        log::warn!("whoever reaches --public-url can call: give --token-file or MCPLOOP_TOKEN");
    }
    let outcome = runner.run_and_tidy(&mut (), crate::allocator::tidy);
    if let Some(folder) = state {
        sessions::save(folder, runner.endpoint());
    }
    Ok(outcome.map(|()| runner)?)
}

fn reloaders(
    options: &Options,
    https: Option<&Https>,
    servers: Option<Rereading>,
    local_root: &str,
    port: u16,
    runner: &Handle,
) -> Vec<Reloader> {
    let mut reloaders = Vec::new();
    if let Some(read) = secret_files::rereading(options) {
        reloaders.push(Reloader::new("the tokens and keys", runner.clone(), read));
    }
    if let Some(https) = https {
        reloaders.push(Reloader::new(
            "the certificate and its key",
            runner.clone(),
            https.rereading(),
        ));
    }
    if let Some(mut read) = servers {
        let root = options.config.public_url.as_ref().map_or(local_root, |url| url.as_str());
        let root = root.to_owned();
        reloaders.push(Reloader::new(
            "the servers",
            runner.clone(),
            Box::new(move || read(&root, port)),
        ));
    }
    reloaders
}

fn resolve(options: &Options, has_tokens: bool) -> Result<Vec<SocketAddr>, Failure> {
    let host = &options.host;
    // Clients differ on which this name means, whatever this machine's resolver says.
    if host.eq_ignore_ascii_case("localhost") {
        let port = options.port;
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]);
    }
    let found = (host.as_str(), options.port).to_socket_addrs();
    let found = found.map_err(|error| format!("cannot resolve --host '{host}': {error}"))?;
    let addresses: Vec<_> = found.collect();
    let is_loopback = addresses.iter().all(|address| address.ip().to_canonical().is_loopback());
    if has_tokens || options.allow_anonymous || is_loopback {
        return Ok(addresses);
    }
    let advice = "give --token-file, MCPLOOP_TOKEN or --oauth-issuer, or else --allow-anonymous";
    Err(usage_error(format!("--host {host} is open to other machines: {advice}")))
}

fn root_of(mut address: SocketAddr, https: Option<&Https>, config: &Config) -> String {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let Some(https) = https else { return format!("http://{address}") };
    match https.name_for(&address.ip().to_string()) {
        // Clients are given this URL, and will check its host against the certificate.
        Some(name) if config.public_url.is_none() => {
            format!("https://{}:{}", in_url(name), address.port())
        }
        _ => format!("https://{address}"),
    }
}

pub fn url_of(root: &str, mount: &str) -> String {
    format!("{root}{}", utf8_percent_encode(mount, PATH_ESCAPES))
}

fn banner(
    local_root: &str,
    config: &Config,
    names: &[String],
    is_merged: bool,
    needs_header: bool,
) -> String {
    let headers =
        if needs_header { r#", "headers": { "Authorization": "Bearer YOUR_TOKEN" }"# } else { "" };
    let (mut text, mut entries) = (String::new(), Vec::new());
    let mut root = local_root;
    if let Some(url) = &config.public_url {
        text += &format!("Listening on {root}\n");
        root = url.as_str();
    }
    let mut offer = |title: &str, name: Option<&str>, mount: &str| {
        let base = url_of(root, mount);
        text += &format!("Serving {title}\n");
        text += &format!("  Streamable HTTP  {base}/mcp\n");
        text += &format!("  HTTP+SSE         {base}/sse\n");
        if let Some(name) = name {
            entries
                .push(format!(r#"    {name}: {{ "type": "http", "url": "{base}/mcp"{headers} }}"#));
        }
    };
    if is_merged {
        offer("every server as one", Some("\"mcploop\""), "");
    }
    for (mount, name) in config.mounts.iter().zip(names) {
        let name = serde_json::Value::from(name.as_str()).to_string();
        // A client that had both would see each tool twice.
        offer(&name, (!is_merged).then_some(&name), mount);
    }
    format!("{text}\nClient config:\n{{\n  \"mcpServers\": {{\n{}\n  }}\n}}\n", entries.join(",\n"))
}

fn in_url(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.into() }
}
