//! The flags that give every server its settings.

use mcploop_mio::{Config, ServerSettings, Sessions, Share};

use crate::flags::Flag;
use crate::server_settings::{Contradiction, GivenSettings, parse_share};
use crate::units::parse_timeout;
use crate::{Failure, usage_error};

#[derive(Debug, Default)]
pub struct SettingFlags {
    given: GivenSettings,
    /// `--shared` was given.
    is_shared: bool,
}

impl SettingFlags {
    /// Takes `flag` and its value, or gives it back if it is none of these.
    pub fn take<'a>(&mut self, flag: Flag<'a>) -> Result<Option<Flag<'a>>, Failure> {
        let given = &mut self.given;
        match flag.name {
            "--share" => given.share = Some(flag.value(parse_share)?),
            "--shared" => self.is_shared = true,
            "--stateful" => given.stateful = Some(true),
            "--on-demand" => given.on_demand = Some(true),
            "--idle-stop" => given.idle_stop = Some(flag.value(parse_timeout)?),
            "--call-timeout" => given.call_timeout = Some(flag.value(parse_timeout)?),
            "--hang-timeout" => given.hang_timeout = Some(flag.value(parse_timeout)?),
            _ => return Ok(Some(flag)),
        }
        Ok(None)
    }

    /// The settings of a server that has none of its own. Flags that contradict each other are an
    /// error, in whichever order they came.
    pub fn finish(&self, config: &Config, has_entries: bool) -> Result<ServerSettings, Failure> {
        let mut given = self.given;
        if self.is_shared && *given.share.get_or_insert(Share::Principal) != Share::Principal {
            return Err(usage_error("--shared means --share principal, so give only one of them"));
        }
        let is_stateful = given.stateful == Some(true);
        if is_stateful && has_entries {
            let advice = r#"put "mcploop": { "stateful": true } in the entries that need it"#;
            return Err(usage_error(format!("--stateful is for a lone command; {advice}")));
        }
        let other = match given.contradiction() {
            Some(Contradiction::Shared) if self.is_shared => "--shared",
            Some(Contradiction::Shared) => "--share",
            Some(Contradiction::Stopped) => "--idle-stop",
            None if is_stateful && config.sessions == Sessions::Never => "--stateless",
            None => return Ok(given.over(ServerSettings::default())),
        };
        Err(usage_error(format!("--stateful and {other} exclude each other")))
    }
}
