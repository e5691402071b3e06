//! The key with which a peer signs for one session.
//!
//! It is derived from the session's link key, so a ticket brings it back, and a ticket that leaks
//! gives away no identity. An identity vouches for the two keys together. That certificate is of no
//! use to anybody else, since every link proves its own key.

use blake2::{Blake2s256, Digest};
use ed25519_dalek::Signer as _;
use serde::{Deserialize, Serialize};

use super::{Identity, IdentityKey};
use crate::net::{KeyPair, PublicKey};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Signature([[u8; 32]; 2]);

impl From<Signature> for ed25519_dalek::Signature {
    fn from(Signature([r, s]): Signature) -> Self {
        Self::from_components(r, s)
    }
}

impl Identity {
    fn sign(&self, message: &[u8]) -> Signature {
        let signature = self.0.sign(message);
        Signature([*signature.r_bytes(), *signature.s_bytes()])
    }
}

/// What the others need to check a peer's signatures, and to know whose they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Signer {
    session_key: IdentityKey,
    certificate: Option<(IdentityKey, Signature)>,
}

impl Signer {
    pub fn new(link: &KeyPair, identity: Option<&Identity>) -> Self {
        let session_key = session_identity(link).key();
        let certify = |it: &Identity| (it.key(), it.sign(&certified(link.public(), session_key)));
        Self { session_key, certificate: identity.map(certify) }
    }

    /// For a member that is known only from a replay or a save, which proves nothing.
    pub fn as_stored(identity: Option<IdentityKey>) -> Self {
        Self { certificate: identity.map(|key| (key, Signature::default())), ..Self::default() }
    }

    pub fn identity(&self) -> Option<IdentityKey> {
        self.certificate.map(|(key, _)| key)
    }

    /// Its identity if it has one, and else the key of its session.
    pub fn key(&self) -> IdentityKey {
        self.identity().unwrap_or(self.session_key)
    }

    /// Whether the identity that it shows, if any, has vouched for the peer with this link key.
    pub fn is_proven_for(&self, link: PublicKey) -> bool {
        self.certificate.is_none_or(|(key, signature)| {
            key.has_signed(&certified(link, self.session_key), signature)
        })
    }

    pub fn has_signed(&self, message: &[u8], signature: Signature) -> bool {
        self.session_key.has_signed(message, signature)
    }
}

pub(crate) fn sign(link: &KeyPair, message: &[u8]) -> Signature {
    session_identity(link).sign(message)
}

fn session_identity(link: &KeyPair) -> Identity {
    let hash = Blake2s256::new().chain_update("quickmarch signing key").chain_update(link.secret());
    Identity::from_secret(hash.finalize().into())
}

fn certified(link: PublicKey, session_key: IdentityKey) -> Vec<u8> {
    [&b"quickmarch session 1"[..], &link.to_bytes(), &session_key.0].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_serves_only_the_session_that_it_was_made_for() {
        let [own, other] = [1, 2].map(|byte| KeyPair::from_secret([byte; 32]));
        let signer = Signer::new(&own, Some(&Identity::from_secret([3; 32])));
        assert!(signer.is_proven_for(own.public()) && !signer.is_proven_for(other.public()));
        let stolen = Signer { certificate: signer.certificate, ..Signer::new(&other, None) };
        assert!(!stolen.is_proven_for(own.public()) && !stolen.is_proven_for(other.public()));
        assert!(
            signer.has_signed(b"a", sign(&own, b"a"))
                && !signer.has_signed(b"a", sign(&other, b"a"))
        );
    }
}
