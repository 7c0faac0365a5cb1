//! A buddy memory pool with a limit, statistics and scopes.
