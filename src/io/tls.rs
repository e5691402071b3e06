//! The TLS handshake, with the operating system as the judge of certificates.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};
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
    let verifier = Arc::new(verifier(Arc::clone(&provider))?);
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// These systems' verifiers do not read `SSL_CERT_FILE`, which elsewhere names the roots to trust.
#[cfg(any(windows, target_vendor = "apple"))]
fn verifier(provider: Arc<CryptoProvider>) -> Result<Verifier, rustls::Error> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let Some(file) = std::env::var_os("SSL_CERT_FILE") else { return Verifier::new(provider) };
    let roots: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| rustls::Error::General(format!("SSL_CERT_FILE: {error}")))?;
    Verifier::new_with_extra_roots(roots, provider)
}

#[cfg(not(any(windows, target_vendor = "apple")))]
fn verifier(provider: Arc<CryptoProvider>) -> Result<Verifier, rustls::Error> {
    Verifier::new(provider)
}
