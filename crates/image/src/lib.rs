//! Registries, logins, platforms and the layer cache.
