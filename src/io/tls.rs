//! The TLS handshake, with the operating system as the judge of certificates.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use rustls_platform_verifier::Verifier;

pub fn shake_hands(mut connection: &TcpStream, name: &str) -> io::Result<ClientConnection> {
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    let config = config().map_err(io::Error::other)?;
    let mut tls = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
    while tls.is_handshaking() {
        tls.complete_io(&mut connection).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
            _ => error,
        })?;
    }
    Ok(tls)
}

/// Names its provider, since the game may have compiled rustls with a second one.
fn config() -> Result<ClientConfig, rustls::Error> {
    // Its fault is that it is not post-quantum. A room carries only addresses, a relay carries
    // what is encrypted already, and the other provider needs a far larger build.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = verifier(Arc::clone(&provider))?;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// Only Linux's own verifier would read `SSL_CERT_FILE`, which names the roots to trust in its place.
fn verifier(provider: Arc<CryptoProvider>) -> Result<Arc<dyn ServerCertVerifier>, rustls::Error> {
    let Some(file) = std::env::var_os("SSL_CERT_FILE").filter(|_| cfg!(not(target_os = "linux")))
    else {
        return Ok(Arc::new(Verifier::new(provider)?));
    };
    let bad_file =
        |error: &dyn std::fmt::Display| rustls::Error::General(format!("SSL_CERT_FILE: {error}"));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_file_iter(file).map_err(|it| bad_file(&it))?.flatten(),
    );
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
    Ok(verifier.map_err(|it| bad_file(&it))?)
}
