//! `${VAR}` and its relatives. No shell is involved, and what a variable holds is not expanded again.

use std::path::Path;

use super::Problem;

pub(super) struct Variables<'a> {
    /// The project that the file belongs to.
    pub(super) workspace: &'a Path,
    pub(super) environment: &'a dyn Fn(&str) -> Option<String>,
}

impl Variables<'_> {
    /// `$${` stands for a literal `${`.
    pub(super) fn expand(&self, mut text: &str) -> Result<String, Problem> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            expanded.push_str(before);
            text = match after.split_once('}') {
                _ if before.ends_with('$') => {
                    expanded.push('{');
                    after
                }
                Some((reference, rest)) => {
                    expanded.push_str(&self.look_up(reference)?);
                    rest
                }
                None => {
                    expanded.push_str("${");
                    after
                }
            };
        }
        Ok(expanded + text)
    }

    /// Also takes a leading `~` for the home folder.
    pub(super) fn expand_path(&self, text: &str) -> Result<String, Problem> {
        match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => Ok(self.look_up("HOME")? + &self.expand(rest)?),
            None => self.expand(text),
        }
    }

    fn look_up(&self, reference: &str) -> Result<String, Problem> {
        let (name, default) = reference.split_once(":-").unzip();
        let name = match name.unwrap_or(reference) {
            "workspaceFolder" => return Ok(self.workspace.display().to_string()),
            "workspaceFolderBasename" => {
                return Ok(self.workspace.file_name().unwrap_or_default().display().to_string());
            }
            "pathSeparator" | "/" => return Ok(std::path::MAIN_SEPARATOR.into()),
            "userHome" => "HOME",
            name => name.strip_prefix("env:").unwrap_or(name),
        };
        let fits_in_name = |character: char| character.is_alphanumeric() || character == '_';
        if name.is_empty() || !name.chars().all(fits_in_name) {
            let advice = "use ${VAR}, or $${ for a literal ${";
            let why = format!("only its editor or a shell can fill in ${{{name}}}; {advice}");
            return Err(Problem::Skip(why));
        }
        let value = (self.environment)(name).filter(|value| default.is_none() || !value.is_empty());
        (value.or(default.map(String::from)))
            .ok_or_else(|| Problem::Fatal(format!("the environment variable {name} is not set")))
    }
}
