//! A remote server as its operator describes it, in a config file or with flags.

mod flags;
mod login_settings;

use std::fmt;
use std::path::PathBuf;

use mcploop_mio::{Origin, RemoteServer, RemoteTransport};

pub use self::flags::{HELP, RemoteFlags};
pub use self::login_settings::{
    BROWSER_HELP, LOGIN_FLAGS, LOGIN_HELP, LoginSettings, NO_LOGIN_HELP, callback_at, parse_secret,
    parse_word,
};

/// Servers commonly refuse a request that has more.
const MOST_HEADERS: usize = 100;

/// Its URL and headers may be secrets, so no message quotes them.
#[derive(Clone, PartialEq, Eq)]
pub struct Remote {
    url: String,
    /// No two have one name.
    headers: Vec<(String, String)>,
    transport: RemoteTransport,
    /// With no header yet.
    bare: RemoteServer,
    pub login: LoginSettings,
    /// The file and the name of its entry.
    pub listed: Option<(PathBuf, String)>,
}

impl Remote {
    pub fn new(url: &str, transport: RemoteTransport) -> Result<Self, String> {
        let url = url.trim();
        let bare = RemoteServer::new(url).map_err(|why| why.to_string())?.transport(transport);
        let login = LoginSettings::default();
        Ok(Self { url: url.into(), headers: Vec::new(), transport, bare, login, listed: None })
    }

    /// Sets a header, in place of any of that name.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), String> {
        // A variable that was read from a file often ends in a line break.
        let (name, value) = (name.trim(), value.trim());
        self.bare.clone().header(name, value).map_err(|why| why.to_string())?;
        self.remove_header(name);
        if self.headers.len() == MOST_HEADERS {
            return Err(format!("there are more than {MOST_HEADERS} headers"));
        }
        self.headers.push((name.into(), value.into()));
        Ok(())
    }

    pub fn remove_header(&mut self, name: &str) {
        self.headers.retain(|(own, _)| !own.eq_ignore_ascii_case(name.trim()));
    }

    fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name.trim()))
    }

    /// As a header, or as the URL's user and password.
    pub fn has_authorization(&self) -> bool {
        self.has_header("Authorization") || split(&self.url).0.contains('@')
    }

    pub fn may_log_in(&self) -> bool {
        !self.login.is_off && !self.has_authorization()
    }

    #[cfg(feature = "oauth")]
    pub fn url(&self) -> &str {
        &self.url
    }

    #[cfg(feature = "oauth")]
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    pub fn header_names(&self) -> Vec<String> {
        self.headers.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn server(&self) -> Result<RemoteServer, String> {
        let add =
            |server: RemoteServer, (name, value): &(String, String)| server.header(name, value);
        self.headers.iter().try_fold(self.bare.clone(), add).map_err(|why| why.to_string())
    }

    pub fn origin(&self) -> &Origin {
        self.bare.origin()
    }

    /// All that follows the host and port.
    pub fn target(&self) -> &str {
        split(&self.url).1
    }

    pub fn path(&self) -> &str {
        self.target().split(['?', '#']).next().unwrap_or("")
    }

    /// The same, with another path before its query.
    pub fn at_path(&self, path: &str) -> Result<Self, String> {
        let (before, target) = self.url.split_at(self.url.len() - self.target().len());
        let url = [before, path, &target[self.path().len()..]].concat();
        Ok(Self { headers: self.headers.clone(), ..Self::new(&url, self.transport)? })
    }

    /// Its URL, as far as that is sure to be no secret. Some services put the key in the path.
    pub fn shown(&self) -> String {
        let is_plain = matches!(self.target().trim_end_matches('/'), "" | "/mcp" | "/sse");
        format!("{}{}", self.origin(), if is_plain { self.target() } else { "/..." })
    }

    /// As `--transport` spells it, if one is chosen.
    pub fn transport_name(&self) -> Option<&'static str> {
        match self.transport {
            RemoteTransport::StreamableHttp => Some("http"),
            RemoteTransport::Sse => Some("sse"),
            _ => None,
        }
    }

    /// All that decides what the server says. It has the secrets, so it is only for a digest.
    pub fn identity(&self) -> String {
        format!("{:?} {:?} {:?}", self.url, self.transport_name(), self.headers)
    }

    /// Warnings of what is probably not meant.
    pub fn doubts(&self, allows_http: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, value) in &self.headers {
            if value.is_empty() || value.eq_ignore_ascii_case("bearer") {
                warnings.push(format!("the header {name} has no value; is a variable empty?"));
            }
        }
        let origin = self.origin();
        let may_have_secrets =
            !self.headers.is_empty() || self.has_authorization() || self.target().contains('?');
        if may_have_secrets && !origin.is_tls() && !origin.is_loopback() && !allows_http {
            let advice = "use https, or give --allow-http if the network is trusted";
            warnings.push(format!("credentials go to {origin} unencrypted; {advice}"));
        }
        warnings
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.shown())
    }
}

/// What is between a URL's `://` and its path, and the rest.
pub fn split(url: &str) -> (&str, &str) {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()))
}

/// Whether a word of the command line is meant as a URL, of whichever scheme.
pub fn is_url(word: &str) -> bool {
    word.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphabetic))
}

/// Takes the spellings of the clients and of other bridges too.
pub fn parse_transport(text: &str) -> Result<RemoteTransport, &'static str> {
    match text.trim().to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        "auto" | "remote" | "httpfirst" => Ok(RemoteTransport::Auto),
        "http" | "streamablehttp" | "httponly" => Ok(RemoteTransport::StreamableHttp),
        "sse" | "sseonly" => Ok(RemoteTransport::Sse),
        _ => Err("expected auto, http or sse"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remote(url: &str) -> Remote {
        Remote::new(url, RemoteTransport::Auto).unwrap()
    }

    #[test]
    fn only_a_plain_path_is_shown() {
        for (url, shown) in [
            ("https://a.example/mcp", "https://a.example/mcp"),
            ("http://ann:s3cret@a.example:81/sse/", "http://a.example:81/sse/"),
            ("https://a.example/s/s3cret/mcp", "https://a.example/..."),
            ("https://a.example/mcp?key=s3cret", "https://a.example/..."),
            ("https://a.example?key=s3cret", "https://a.example/..."),
        ] {
            assert_eq!(format!("{:?}", remote(url)), shown);
        }
    }

    #[test]
    fn credentials_in_the_clear_are_doubted_unless_they_stay_on_this_machine() {
        for (url, header, is_doubted) in [
            ("http://a.example/mcp", true, true),
            ("http://ann:s3cret@a.example/mcp", false, true),
            ("http://a.example/mcp?key=s3cret", false, true),
            ("http://localhost.example/mcp", true, true),
            ("http://a.example/mcp", false, false),
            ("https://a.example/mcp", true, false),
            ("http://LOCALHOST:1/mcp", true, false),
            ("http://127.0.0.2/mcp", true, false),
            ("http://[::1]/mcp", true, false),
        ] {
            let mut remote = remote(url);
            if header {
                remote.set_header("X-Key", "s3cret").unwrap();
            }
            let doubts = remote.doubts(false).concat();
            assert_eq!(doubts.contains("unencrypted"), is_doubted, "{url}");
            assert!(!doubts.contains("s3cret") && remote.doubts(true).is_empty(), "{doubts}");
        }
    }
}
