//! What a config file holds, whether it was written as JSON or as TOML.

#[derive(Debug)]
pub(super) enum Value {
    Null,
    /// Also a boolean, or a number with the digits that it was written with.
    Text(String),
    List(Vec<Value>),
    /// In the order of the file, with its duplicates.
    Table(Vec<(String, Value)>),
}

/// JSON has no comments, so people write them as keys such as `"_note"` and `"//"`.
pub(super) fn is_comment(key: &str) -> bool {
    key.starts_with(['_', '$', '/', '#'])
}

pub(super) fn is_empty_or_false(value: &Value) -> bool {
    match value {
        Value::Text(text) => matches!(text.as_str(), "" | "false"),
        _ => value.items().is_empty() && value.members().is_empty(),
    }
}

impl Value {
    /// Of duplicates the last counts, as it does in the clients. Null is as good as absent.
    pub(super) fn get(&self, path: &str) -> Option<&Self> {
        self.all(path).pop().filter(|value| !matches!(value, Self::Null))
    }

    /// Every value at a path such as `mcp.servers`. Editors write that as one key or as two.
    pub(super) fn all(&self, path: &str) -> Vec<&Self> {
        let mut found = Vec::new();
        for (key, value) in self.members() {
            if key == path {
                found.push(value);
            } else if let Some(rest) = path.strip_prefix(key.as_str())
                && let Some(rest) = rest.strip_prefix('.')
            {
                found.extend(value.all(rest));
            }
        }
        found
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.get(path).is_some()
    }

    pub(super) fn text_at(&self, path: &str) -> Option<&str> {
        self.get(path)?.text()
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Empty for all but a list.
    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Empty for all but a table.
    pub(super) fn members(&self) -> &[(String, Self)] {
        if let Self::Table(members) = self { members } else { &[] }
    }

    pub(super) fn is_table(&self) -> bool {
        matches!(self, Self::Table(_))
    }

    /// Text that can be given to a process. The error names `key`, and not the value.
    pub(super) fn word(&self, key: &str) -> Result<&str, String> {
        let word = self.text().filter(|text| !text.contains('\0'));
        word.ok_or_else(|| format!("{key:?} has a value that is not text"))
    }

    pub(super) fn words(&self, key: &str) -> Result<Vec<String>, String> {
        let Self::List(items) = self else { return Err(format!("{key:?} is not an array")) };
        items.iter().map(|item| item.word(key).map(String::from)).collect()
    }

    /// Whether it is `*`, or a list with that.
    pub(super) fn has_star(&self) -> bool {
        self.items().iter().chain([self]).any(|it| it.text() == Some("*"))
    }

    pub(super) fn word_at(&self, key: &str) -> Result<Option<&str>, String> {
        self.get(key).map(|value| value.word(key)).transpose()
    }
}
