//! Accepts the access tokens of an identity provider.
