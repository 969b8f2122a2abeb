//! Which proxy a connection goes through. A proxy's URL may hold a password, so none is quoted.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcploop_core::{Origin, RemoteServer};
use percent_encoding::percent_decode_str;

use super::{names, no_proxy};

#[derive(Clone, Debug, Default)]
pub(super) struct Proxies {
    /// One that cannot be used is kept as the reason, for the servers that would need it.
    for_https: Option<Result<Proxy, String>>,
    /// The variable that names a proxy for plain HTTP.
    unused_variable: Option<&'static str>,
    exceptions: String,
}

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) origin: Origin,
    /// The user and password, in Base64.
    credentials: Option<String>,
}

impl Proxies {
    pub(super) fn given(url: &str, exceptions: &str) -> Self {
        let for_https = Some(Proxy::parse("the proxy's URL", url));
        Self { for_https, unused_variable: None, exceptions: exceptions.into() }
    }

    pub(super) fn from_variables(read: impl Fn(&str) -> Option<String>) -> Self {
        let first_of = |names: &[&'static str]| {
            let mut set = names.iter().filter_map(|&name| Some((name, read(name)?)));
            set.find(|(_, value)| !value.trim().is_empty())
        };
        let for_https = first_of(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]);
        let for_http = first_of(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]);
        Self {
            for_https: for_https.map(|(name, url)| Proxy::parse(name, &url)),
            unused_variable: for_http.map(|(name, _)| name),
            exceptions: first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1,
        }
    }

    /// `None` for a direct connection.
    pub(super) fn choose(&self, origin: &Origin) -> Result<Option<&Proxy>, String> {
        match &self.for_https {
            Some(proxy) if origin.is_tls() && !self.is_exception(origin) => {
                proxy.as_ref().map(Some).map_err(String::clone)
            }
            _ => Ok(None),
        }
    }

    /// The variable by which other programs would reach `origin` through a proxy, where we do not.
    pub(super) fn unused_for(&self, origin: &Origin) -> Option<&'static str> {
        if origin.is_tls() || self.is_exception(origin) {
            return None;
        }
        self.unused_variable
    }

    /// To a proxy, loopback is the proxy's own machine, which nobody means.
    fn is_exception(&self, origin: &Origin) -> bool {
        names::is_this_machine(origin.host())
            || no_proxy::covers(&self.exceptions, origin.host(), origin.port())
    }
}

impl Proxy {
    /// `source` says where the URL is from.
    fn parse(source: &str, url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let unusable = |kind| {
            format!(
                "{source} names {kind} proxy, and only an http:// one can be used; \
                 to do without it, list the server in NO_PROXY"
            )
        };
        let invalid = || format!("{source} is not of the form http://[USER:PASSWORD@]HOST[:PORT]");
        match scheme.to_ascii_lowercase().as_str() {
            "http" => {}
            "https" => return Err(unusable("an https://")),
            scheme if scheme.starts_with("socks") => return Err(unusable("a SOCKS")),
            _ => return Err(invalid()),
        }
        // A password is often pasted in as it is, with its own `@` or `/`.
        let (user, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let server = RemoteServer::new(&format!("http://{address}")).map_err(|_| invalid())?;
        let credentials = (!user.is_empty()).then(|| {
            let mut pair: Vec<u8> = percent_decode_str(user).collect();
            if !user.contains(':') {
                pair.push(b':');
            }
            STANDARD.encode(pair)
        });
        Ok(Self { origin: server.origin().clone(), credentials })
    }

    /// The request for a tunnel to `target`.
    pub(super) fn request(&self, target: &Origin) -> String {
        let (host, port) = (target.host(), target.port());
        let target = match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        };
        let authorization = match &self.credentials {
            Some(credentials) => format!("Proxy-Authorization: Basic {credentials}\r\n"),
            None => String::new(),
        };
        format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n")
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Proxy").field("origin", &self.origin).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(url: &str) -> Origin {
        RemoteServer::new(url).unwrap().origin().clone()
    }

    fn with(variables: &[(&str, &str)]) -> Proxies {
        Proxies::from_variables(|name| Some(variables.iter().find(|it| it.0 == name)?.1.into()))
    }

    fn proxy_for(proxies: &Proxies, url: &str) -> Option<String> {
        let proxy = proxies.choose(&origin(url)).unwrap()?;
        Some(format!("{} {}", proxy.origin.host(), proxy.origin.port()))
    }

    #[test]
    fn the_first_variable_that_is_not_blank_counts() {
        let mut variables =
            [("https_proxy", "a:1"), ("HTTPS_PROXY", "HTTP://b/"), ("ALL_PROXY", " [::1]:3\n")];
        for (at, expected) in ["a 1", "b 80", "::1 3"].into_iter().enumerate() {
            assert_eq!(proxy_for(&with(&variables), "https://example.com").unwrap(), expected);
            variables[at].1 = " ";
        }
        assert_eq!(proxy_for(&with(&variables), "https://example.com"), None);
    }

    #[test]
    fn this_machine_and_the_exceptions_need_no_proxy_so_a_bad_one_does_them_no_harm() {
        let proxies = with(&[("HTTPS_PROXY", "socks5://p"), ("NO_PROXY", "inner.test")]);
        for host in ["localhost", "a.localhost", "127.0.0.2", "[::1]", "0.0.0.0", "a.inner.test"] {
            assert_eq!(proxy_for(&proxies, &format!("https://{host}")), None, "{host}");
        }
        assert!(proxies.choose(&origin("https://localhost.example.com")).is_err());
    }

    #[test]
    fn a_proxy_for_plain_http_is_reported_only_where_it_would_apply() {
        for name in ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"] {
            let proxies = with(&[(name, "p:1"), ("no_proxy", "inner.test")]);
            assert_eq!(proxy_for(&proxies, "http://example.com"), None);
            assert_eq!(proxies.unused_for(&origin("http://example.com")), Some(name));
            for url in ["https://example.com", "http://inner.test", "http://localhost"] {
                assert_eq!(proxies.unused_for(&origin(url)), None, "{url}");
            }
        }
    }

    #[test]
    fn an_unusable_proxy_is_an_error_that_names_the_variable_and_no_secret() {
        for (url, expected) in [
            ("socks5h://u:secret@p:1080", "HTTPS_PROXY names a SOCKS proxy"),
            ("https://u:secret@p", "HTTPS_PROXY names an https:// proxy"),
            ("secret://p", "HTTPS_PROXY is not of the form"),
            ("http://u:secret", "HTTPS_PROXY is not of the form"),
            ("u:secret@", "HTTPS_PROXY is not of the form"),
        ] {
            let proxies = with(&[("HTTPS_PROXY", url)]);
            let error = proxies.choose(&origin("https://example.com")).unwrap_err();
            assert!(error.starts_with(expected) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn the_user_and_password_are_sent_decoded_and_never_shown() {
        for (user, pair) in
            [("a:b", "a:b"), ("a", "a:"), ("a%40x:p%0d%0a", "a@x:p\r\n"), ("a:p@/#", "a:p@/#")]
        {
            let proxy = Proxy::parse("it", &format!("{user}@p:3128")).unwrap();
            let encoded = STANDARD.encode(pair);
            assert_eq!(
                proxy.request(&origin("https://[2001:db8::1]/mcp?key=1")),
                format!(
                    "CONNECT [2001:db8::1]:443 HTTP/1.1\r\nHost: [2001:db8::1]:443\r\n\
                     Proxy-Authorization: Basic {encoded}\r\n\r\n"
                )
            );
            assert!(!format!("{proxy:?}").contains(&encoded));
        }
    }
}
