//! Whom a client trusts, and which way it goes.

use reqwest::{Certificate, NoProxy, Proxy, Url, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use super::Patience;
use super::fence::{self, Barred, Fence};

/// What is added to the machine's authorities and put in place of its proxy. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    authorities: Vec<CertificateDer<'static>>,
    /// Its URL, and the hosts to reach without it.
    proxy: Option<(String, String)>,
    is_fenced: bool,
}

/// A setting from which no [`Network`] can be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidNetwork(String);

/// Gives rustls its cryptography, without which no HTTP client can be built.
pub fn install_tls() {
    // It fails only if the program has a provider already, and that one serves as well.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but cross-builds easily")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Network {
    /// Trusts the public authorities that are built in too.
    pub fn trust_public(&mut self) {
        self.authorities.extend_from_slice(TLS_SERVER_ROOT_CERTS);
    }

    /// Trusts the authorities of a PEM file too.
    ///
    /// # Errors
    ///
    /// If it holds none, or a broken one. Nothing is added then.
    pub fn trust_pem(&mut self, pem: &[u8]) -> Result<(), InvalidNetwork> {
        let is_usable =
            |it: &CertificateDer<'_>| rustls::RootCertStore::empty().add(it.clone()).is_ok();
        match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
            Ok(all) if !all.is_empty() && all.iter().all(is_usable) => {
                self.authorities.extend(all);
                Ok(())
            }
            _ => Err(InvalidNetwork("it is not a series of certificates in PEM".to_owned())),
        }
    }

    /// Goes through a proxy, but for the hosts in `exceptions`, which reads as `NO_PROXY` does.
    ///
    /// # Errors
    ///
    /// If `url` is not a proxy's. The message does not quote it, as it may hold a password.
    pub fn use_proxy(&mut self, url: &str, exceptions: &str) -> Result<(), InvalidNetwork> {
        Proxy::all(url)
            .map_err(|_| InvalidNetwork("it is not a URL such as http://proxy:3128".to_owned()))?;
        self.proxy = Some((url.to_owned(), exceptions.to_owned()));
        Ok(())
    }

    /// Keeps a client from loopback, link-local and metadata addresses. A name that a proxy looks up
    /// is the proxy's to judge.
    #[must_use]
    pub fn fenced(self) -> Self {
        Self { is_fenced: true, ..self }
    }

    /// To be asked before each request, also after a redirect.
    ///
    /// # Errors
    ///
    /// If the host is written as an address that is beyond the fence.
    pub fn admit(&self, url: &Url) -> Result<(), Barred> {
        if self.is_fenced { fence::admit(url) } else { Ok(()) }
    }

    /// A client that follows no redirect, and if `direct` uses no proxy. This reads every root
    /// certificate, so it blocks.
    ///
    /// # Errors
    ///
    /// If TLS cannot be set up.
    pub fn pool(&self, patience: Patience, direct: bool) -> reqwest::Result<reqwest::Client> {
        install_tls();
        let builder = || {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("tekrun/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .connect_timeout(patience.stall / 2)
                .read_timeout(patience.stall);
            let builder = if self.is_fenced { builder.dns_resolver(Fence) } else { builder };
            reqwest::Result::Ok(match &self.proxy {
                _ if direct => builder.no_proxy(),
                Some((url, but)) => {
                    builder.proxy(Proxy::all(url)?.no_proxy(NoProxy::from_string(but)))
                }
                None => builder,
            })
        };
        let read = |all: &[CertificateDer<'_>]| -> reqwest::Result<Vec<_>> {
            all.iter().map(|der| Certificate::from_der(der)).collect()
        };
        let merged = builder()?.tls_certs_merge(read(&self.authorities)?).build();
        // That fails on a machine with no authorities of its own, such as a bare container.
        merged.or_else(|_| {
            builder()?
                .tls_certs_only(read(&[&self.authorities, TLS_SERVER_ROOT_CERTS].concat())?)
                .build()
        })
    }
}
