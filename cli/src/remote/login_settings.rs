//! How to log in to a remote server, as flags or an entry say. No error here quotes a secret.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::flags::Flag;
use crate::units::parse_timeout;
use crate::{Failure, text_file, usage_error};

pub const LOGIN_HELP: &str = "
Logging in with OAuth, where the server asks for that and no Authorization header is given:
  --client-id ID              a client that is registered at the issuer; by default it registers one
  --client-secret-file FILE   that client's secret. Or set MCPLOOP_CLIENT_SECRET
  --client-key-file FILE      its private key in PEM, in place of a secret
  --client-issuer URL         its issuer; a server that names another is refused
  --client-credentials        get tokens as that client, with no person
  --client-metadata-url URL   a client ID metadata document, for an issuer that takes one
  --scope SCOPES              ask for these, in place of those that the server names
  --account NAME              keep this login apart from others to the same server
";

/// For the commands that may ask a person.
pub const BROWSER_HELP: &str = "  \
  --callback-port N           the browser comes back to http://127.0.0.1:N/callback [a free port]
  --callback-url URL          or to this, on loopback
  --login-timeout TIME        for a person to log in [10m]
";

pub const NO_LOGIN_HELP: &str =
    "  --no-login                  never log in, and use no stored login\n";

/// All that [`LoginFlags::take`] takes.
pub const LOGIN_FLAGS: [&str; 9] = [
    "--account",
    "--client-credentials",
    "--client-id",
    "--client-issuer",
    "--client-key-file",
    "--client-metadata-url",
    "--client-secret-file",
    "--no-login",
    "--scope",
];

const SECRET_VARIABLE: &str = "MCPLOOP_CLIENT_SECRET";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct LoginSettings {
    pub is_off: bool,
    pub account: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The file, and its text.
    pub client_key: Option<(PathBuf, String)>,
    pub issuer: Option<String>,
    pub uses_client_credentials: bool,
    pub metadata_url: Option<String>,
    pub scope: Option<String>,
    pub redirect_uri: Option<String>,
    pub timeout: Option<Duration>,
}

/// The files are read later, and again at a reload.
#[derive(Clone, Default)]
pub struct LoginFlags {
    settings: LoginSettings,
    secret_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

impl LoginSettings {
    /// Whether anything asks for a login.
    pub fn is_given(&self) -> bool {
        *self != Self { is_off: self.is_off, ..Self::default() }
    }

    pub fn read_secret(&mut self, path: &Path) -> Result<(), String> {
        self.client_secret = Some(text_file::parse(path, parse_secret)?);
        Ok(())
    }

    pub fn read_key(&mut self, path: &Path) -> Result<(), String> {
        self.client_key = Some((path.into(), text_file::parse(path, |text| Ok(text.into()))?));
        Ok(())
    }

    /// Fails for settings that do not go together.
    pub fn check(&self) -> Result<(), &'static str> {
        let (has_secret, has_key) = (self.client_secret.is_some(), self.client_key.is_some());
        let has_key_and_id = has_key && (self.client_id.is_some() || self.metadata_url.is_some());
        if has_secret && has_key {
            Err("a client has a secret or a key, and not both")
        } else if (has_secret && self.client_id.is_none()) || (has_key && !has_key_and_id) {
            Err("a client's secret or key needs its client id")
        } else if self.uses_client_credentials && !has_secret && !has_key {
            Err("client credentials need a client id, and its secret or key")
        } else {
            Ok(())
        }
    }
}

impl LoginFlags {
    /// Takes `flag` and its value, or gives it back if it is none of these.
    pub fn take<'a>(&mut self, flag: Flag<'a>) -> Result<Option<Flag<'a>>, Failure> {
        let settings = &mut self.settings;
        match flag.name {
            "--account" => settings.account = Some(flag.value(parse_word)?),
            "--client-credentials" => settings.uses_client_credentials = true,
            "--client-id" => settings.client_id = Some(flag.value(parse_word)?),
            "--client-issuer" => settings.issuer = Some(flag.value(parse_word)?),
            "--client-key-file" => self.key_file = Some(flag.path()?),
            "--client-metadata-url" => settings.metadata_url = Some(flag.value(parse_word)?),
            "--client-secret-file" => self.secret_file = Some(flag.path()?),
            "--client-secret" => {
                let advice = format!("give --client-secret-file, or set {SECRET_VARIABLE}");
                return Err(usage_error(format!("a secret would be seen in ps: {advice}")));
            }
            "--no-login" => settings.is_off = true,
            "--scope" => settings.scope = Some(flag.value(parse_word)?),
            _ => return Ok(Some(flag)),
        }
        Ok(None)
    }

    /// Like [`Self::take`], for the flags of [`BROWSER_HELP`].
    pub fn take_for_browser<'a>(&mut self, flag: Flag<'a>) -> Result<Option<Flag<'a>>, Failure> {
        let settings = &mut self.settings;
        match flag.name {
            "--callback-port" => {
                settings.redirect_uri = Some(flag.value(|port| callback_at("127.0.0.1", port))?)
            }
            "--callback-url" => settings.redirect_uri = Some(flag.value(parse_word)?),
            "--login-timeout" => settings.timeout = Some(flag.value(parse_timeout)?),
            _ => return Ok(Some(flag)),
        }
        Ok(None)
    }

    pub fn has_files(&self) -> bool {
        self.secret_file.is_some() || self.key_file.is_some()
    }

    /// Those that are given, over `base`.
    pub fn settings(&self, base: LoginSettings) -> Result<LoginSettings, Failure> {
        let own = self.settings.clone();
        let mut settings = LoginSettings {
            is_off: own.is_off || base.is_off,
            account: own.account.or(base.account),
            client_id: own.client_id.or(base.client_id),
            issuer: own.issuer.or(base.issuer),
            uses_client_credentials: own.uses_client_credentials || base.uses_client_credentials,
            metadata_url: own.metadata_url.or(base.metadata_url),
            scope: own.scope.or(base.scope),
            redirect_uri: own.redirect_uri.or(base.redirect_uri),
            timeout: own.timeout,
            ..base
        };
        if let Some(path) = &self.key_file {
            settings.read_key(path)?;
        }
        if let Some(path) = &self.secret_file {
            settings.read_secret(path)?;
        } else if self.settings.client_id.is_some()
            && self.key_file.is_none()
            && let Some(secret) = std::env::var_os(SECRET_VARIABLE)
        {
            let secret = parse_secret(&secret.to_string_lossy());
            settings.client_secret =
                Some(secret.map_err(|why| format!("{SECRET_VARIABLE}: {why}"))?);
        }
        settings.check().map_err(usage_error)?;
        if settings.is_off && settings.is_given() {
            return Err(usage_error("logging in is turned off, and has settings too"));
        }
        Ok(settings)
    }
}

pub fn callback_at(host: &str, port: &str) -> Result<String, &'static str> {
    let port = port.trim().parse::<u16>().ok().filter(|&port| port > 0);
    Ok(format!("http://{host}:{}/callback", port.ok_or("expected a port, from 1 to 65535")?))
}

/// An empty value is usually a variable that failed to expand.
pub fn parse_word(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty"),
        text if text.contains(char::is_control) => Err("it has a control character"),
        text => Ok(text.into()),
    }
}

/// A secret may have any printable character, so there are no comments.
pub fn parse_secret(text: &str) -> Result<String, String> {
    match text.trim() {
        text if text.starts_with("-----BEGIN") => Err("it has a key, and not a secret".into()),
        text if text.contains('\n') || text.starts_with("{\"") => {
            Err("expected only the secret, on one line".into())
        }
        text => Ok(parse_word(text)?),
    }
}
