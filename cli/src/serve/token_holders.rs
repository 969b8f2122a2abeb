//! Who has a token, to warn of rights that apply to nobody.

use std::path::PathBuf;

use mcploop_mio::GatewayConfig;

use crate::secret_files;

pub struct TokenHolders {
    token_file: Option<PathBuf>,
    /// `None` if no token is asked for.
    names: Option<Vec<String>>,
}

impl TokenHolders {
    pub fn new(token_file: Option<PathBuf>, names: Option<Vec<String>>) -> Self {
        Self { token_file, names }
    }

    /// The tokens are reloaded on another thread, which may not have got to them yet. That one
    /// also reports a broken file, and keeps the old tokens as this does.
    pub fn read_again(&mut self) {
        if let Some(file) = self.token_file.as_deref().filter(|file| file.is_file())
            && let Ok(names) = secret_files::read_principals(Some(file))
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
            log::warn!("principal {name:?}: no token has this name, so its rights apply to nobody");
        }
    }
}
