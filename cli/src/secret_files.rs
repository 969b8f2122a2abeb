//! Tokens and keys. No error here quotes a line, since any part of one may be a secret.

use std::collections::HashMap;
use std::path::Path;

use mcploop_mio::{Authentication, Endpoint, Token};

use crate::flags::Options;
use crate::{issuer, reload, text_file};

const TOKEN_VARIABLE: &str = "MCPLOOP_TOKEN";
const SHORTEST_KEY: usize = 32;

/// Each with the name of its principal.
type Tokens = Vec<(String, Token)>;

/// What is `None` is left as it is. At the start that means that anyone may call.
#[derive(Debug)]
pub struct Secrets {
    tokens: Option<Tokens>,
    state_keys: Option<Vec<String>>,
    has_issuer: bool,
}

impl Secrets {
    pub fn load(options: &Options) -> Result<Self, String> {
        Ok(Self {
            tokens: load_own_tokens(options)?,
            state_keys: load_keys(options)?,
            has_issuer: options.issuer.has_issuer(),
        })
    }

    fn load_again(options: &Options) -> Result<Self, String> {
        let has_issuer = options.issuer.has_issuer();
        let mut secrets = Self { tokens: None, state_keys: None, has_issuer };
        if can_be_read_again(options.token_file.as_deref()) {
            secrets.tokens = load_own_tokens(options)?;
        }
        if can_be_read_again(options.state_key_file.as_deref()) {
            secrets.state_keys = load_keys(options)?;
        }
        Ok(secrets)
    }

    pub fn token_count(&self) -> Option<usize> {
        self.tokens.as_ref().map(Vec::len)
    }

    /// Those who have a token, if tokens are asked for.
    pub fn principals(&self) -> Option<Vec<String>> {
        self.tokens.as_ref().map(names)
    }

    pub fn apply(self, endpoint: &mut Endpoint) {
        if let Some(tokens) = self.tokens {
            let tokens = tokens.into_iter().map(|(_, token)| token).collect();
            endpoint.set_authentication(match self.has_issuer {
                true => Authentication::TokensOrHost(tokens),
                false => Authentication::Tokens(tokens),
            });
        }
        if let Some(keys) = self.state_keys {
            endpoint.set_state_keys(&keys);
        }
    }
}

/// What reads the files again, if there are any.
pub fn rereading(options: &Options) -> Option<reload::Read> {
    options.token_file.as_ref().or(options.state_key_file.as_ref())?;
    let options = options.clone();
    Some(Box::new(move || {
        let secrets = Secrets::load_again(&options)?;
        Ok(Box::new(move |endpoint| {
            match secrets.token_count() {
                Some(tokens) => log::info!(tokens; "reloaded"),
                None => log::info!("reloaded"),
            }
            secrets.apply(endpoint);
        }))
    }))
}

/// As [`Secrets::principals`], from the token file as it is now.
pub fn read_principals(options: &Options) -> Result<Option<Vec<String>>, String> {
    Ok(load_own_tokens(options)?.as_ref().map(names))
}

fn names(tokens: &Tokens) -> Vec<String> {
    tokens.iter().map(|(name, _)| name.clone()).collect()
}

/// A pipe is empty the second time, and waiting for a named one would hold up the other file.
pub fn can_be_read_again(path: Option<&Path>) -> bool {
    let Some(path) = path else { return true };
    // A file that is missing is reported by the attempt to read it.
    let is_special = path.metadata().is_ok_and(|file| !file.is_file());
    if is_special {
        let file = path.to_string_lossy();
        log::warn!(file = &*file; "not a regular file, so it is not reloaded; what it gave stays");
    }
    !is_special
}

/// With an issuer there is always a list, even if it is empty, and it shares no name with that.
fn load_own_tokens(options: &Options) -> Result<Option<Tokens>, String> {
    let tokens = load_tokens(options.token_file.as_deref())?;
    if !options.issuer.has_issuer() {
        return Ok(tokens);
    }
    let tokens = tokens.unwrap_or_default();
    match (tokens.iter().find(|(name, _)| issuer::is_issuers(name)), &options.token_file) {
        (Some((name, _)), Some(file)) => {
            let (file, prefix) = (file.display(), name.split(':').next().unwrap_or_default());
            Err(format!("{file}: a name begins with {prefix}:, which is for --oauth-issuer"))
        }
        _ => Ok(Some(tokens)),
    }
}

fn load_tokens(token_file: Option<&Path>) -> Result<Option<Tokens>, String> {
    let mut tokens = token_file.map(|path| text_file::parse(path, parse_tokens)).transpose()?;
    if let Some(token) = token_from_environment()? {
        tokens.get_or_insert_default().push(("default".into(), Token::new("default", &token)));
    }
    Ok(tokens)
}

pub fn token_from_environment() -> Result<Option<String>, String> {
    let Some(token) = std::env::var_os(TOKEN_VARIABLE) else { return Ok(None) };
    // An empty value is usually a variable that failed to expand, not a wish to be open.
    let token = token.to_str().unwrap_or_default().trim();
    if !is_token(token) {
        let rule = "must be printable ASCII without spaces, and not empty";
        return Err(format!("{TOKEN_VARIABLE} {rule}"));
    }
    Ok(Some(token.into()))
}

fn load_keys(options: &Options) -> Result<Option<Vec<String>>, String> {
    options.state_key_file.as_deref().map(|path| text_file::parse(path, parse_keys)).transpose()
}

/// The words of each line that has any, with its number. A word that starts with `#` begins a comment.
fn lines(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    let words = |line| {
        str::split_whitespace(line).take_while(|word| !word.starts_with('#')).collect::<Vec<_>>()
    };
    (1..).zip(text.lines().map(words)).filter(|(_, words)| !words.is_empty())
}

fn parse_tokens(text: &str) -> Result<Tokens, String> {
    let (mut tokens, mut owners) = (Vec::new(), HashMap::new());
    for (number, words) in lines(text) {
        let refuse = |why: &str| Err(format!("line {number}: {why}"));
        let [name, token] = words[..] else {
            return refuse(&format!("expected two words, NAME TOKEN, and found {}", words.len()));
        };
        if !is_token(token) || token.starts_with(['"', '\'']) {
            return refuse("a token must be printable ASCII, without quotes around it");
        }
        let (first, owner) = *owners.entry(token).or_insert((number, name));
        if owner != name {
            return refuse(&format!("this token is also on line {first}, under another name"));
        }
        tokens.push((name.into(), Token::new(name, token)));
    }
    Ok(tokens)
}

fn parse_keys(text: &str) -> Result<Vec<String>, String> {
    let rule = format!("expected one key of {SHORTEST_KEY} or more characters");
    let mut keys = Vec::new();
    for (number, words) in lines(text) {
        match words[..] {
            [key] if key.len() >= SHORTEST_KEY => keys.push(key.to_owned()),
            _ => return Err(format!("line {number}: {rule}; try `openssl rand -hex 32`")),
        }
    }
    if keys.is_empty() {
        return Err("it has no key".into());
    }
    Ok(keys)
}

fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_file_has_comments_and_blank_lines() {
        let tokens = parse_tokens("# staff\n\n  ci\tabc#1  # rotated\nzoë\u{a0}def\n").unwrap();
        assert_eq!(format!("{tokens:?}"), r#"[("ci", Token("ci")), ("zoë", Token("zoë"))]"#);
    }

    #[test]
    fn an_error_names_the_line_and_not_the_secret() {
        for text in
            ["a one\ns3cret", "a one\nb s3cret more", "a s3cret\nb s3cret", "a one\nb \"s3cret\""]
        {
            let error = parse_tokens(text).unwrap_err();
            assert!(error.starts_with("line 2") && !error.contains("s3cret"), "{error}");
        }
        assert!(parse_keys("short").unwrap_err().starts_with("line 1"));
        assert_eq!(parse_keys("# none\n"), Err("it has no key".into()));
    }
}
