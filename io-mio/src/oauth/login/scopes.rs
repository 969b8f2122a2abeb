//! A set of scopes, in the order that they were named.

use std::fmt;

use serde_json::Value;

/// More than these would not fit in a URL.
const MOST: usize = 256;
const LONGEST: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Scopes(Vec<String>);

impl Scopes {
    pub(super) fn parse(text: &str) -> Self {
        let mut scopes = Self::default();
        scopes.add(text);
        scopes
    }

    pub(super) fn from_list(list: &Value) -> Self {
        let mut scopes = Self::default();
        for text in list.as_array().into_iter().flatten().filter_map(Value::as_str) {
            scopes.add(text);
        }
        scopes
    }

    pub(super) fn add(&mut self, text: &str) {
        for scope in text.split_whitespace() {
            if self.0.len() < MOST && scope.len() <= LONGEST && !self.has(scope) {
                self.0.push(scope.into());
            }
        }
    }

    pub(super) fn with(&self, more: &Self) -> Self {
        let mut all = self.clone();
        all.add(&more.to_string());
        all
    }

    pub(super) fn has(&self, scope: &str) -> bool {
        self.0.iter().any(|own| own == scope)
    }

    /// Whether `other` would add nothing.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.with(other) == *self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Scopes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join(" "))
    }
}
