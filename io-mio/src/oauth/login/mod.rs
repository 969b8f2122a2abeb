//! Logs in to a remote server.
