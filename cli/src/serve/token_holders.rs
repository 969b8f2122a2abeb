//! Who has a token, to warn of rights that apply to nobody.

use mcploop_mio::GatewayConfig;

use crate::flags::Options;
use crate::{issuer, secret_files};

pub struct TokenHolders {
    options: Options,
    /// `None` if no token is asked for.
    names: Option<Vec<String>>,
}

impl TokenHolders {
    pub fn new(options: &Options, names: Option<Vec<String>>) -> Self {
        Self { options: options.clone(), names }
    }

    /// The tokens are reloaded on another thread, which may not have got to them yet. That one
    /// also reports a broken file, and keeps the old tokens as this does.
    pub fn read_again(&mut self) {
        if self.options.token_file.as_deref().is_some_and(|file| file.is_file())
            && let Ok(names) = secret_files::read_principals(&self.options)
        {
            self.names = names;
        }
    }

    pub fn warn_of_missing(&self, gateway: &GatewayConfig) {
        let Some(principals) = &gateway.principals else { return };
        let mut listed = principals.iter().map(|rights| &rights.principal);
        let Some(names) = &self.names else {
            let gets =
                if listed.any(|name| name == "*") { "what \"*\" may use" } else { "nothing" };
            let advice = "give --token-file or MCPLOOP_TOKEN";
            return log::warn!("\"principals\" without tokens gives every caller {gets}: {advice}");
        };
        for name in listed.filter(|name| *name != "*" && !names.contains(name)) {
            let advice = match (issuer::is_issuers(name), self.options.issuer.has_issuer()) {
                (true, true) => continue,
                (true, false) => "; give --oauth-issuer",
                (false, true) => "; those for the issuer begin with oauth:, group: or scope:",
                (false, false) => "",
            };
            log::warn!(
                "principal {name:?}: no token has this name, so its rights apply to nobody{advice}"
            );
        }
    }
}
