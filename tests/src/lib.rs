//! Support for tests that use mcploop from outside.
