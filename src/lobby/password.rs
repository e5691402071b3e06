//! Shows knowledge of a password on one link, by SPAKE2. Whoever poses as the host, or as a joiner,
//! can test one guess a link, and none afterwards.
//!
//! The joiner asks for the host's message, and sends its own with a proof of the shared key. Each
//! side draws its random numbers from its secret key and the link's handshake, so the host has
//! nothing to remember in between.

use std::fmt;

use blake2::{Blake2s256, Digest};
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use serde::{Deserialize, Serialize};
use spake2::{Ed25519Group, Identity, Spake2};

use crate::net::{KeyPair, Transcript};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Password(pub String);

/// The host's message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Challenge(Vec<u8>);

/// The joiner's message, and a hash of the key that follows from both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Proof(Vec<u8>, [u8; 32]);

#[derive(Clone, Copy)]
enum Side {
    Joiner,
    Host,
}

impl Password {
    fn start(
        &self,
        side: Side,
        own: &KeyPair,
        link: Transcript,
    ) -> (Spake2<Ed25519Group>, Vec<u8>) {
        let seed = Blake2s256::new().chain_update("quickmarch password").chain_update([side as u8]);
        let rng = ChaCha20Rng::from_seed(
            seed.chain_update(own.secret()).chain_update(link.0).finalize().into(),
        );
        // With the handshake as both names, an exchange cannot be passed on to another link.
        let (password, name) = (spake2::Password::new(&self.0), Identity::new(&link.0));
        match side {
            Side::Joiner => Spake2::start_a_with_rng(&password, &name, &name, rng),
            Side::Host => Spake2::start_b_with_rng(&password, &name, &name, rng),
        }
    }

    pub fn challenge(&self, own: &KeyPair, link: Transcript) -> Challenge {
        Challenge(self.start(Side::Host, own, link).1)
    }

    /// `None` if the challenge is malformed.
    pub fn prove(&self, challenge: &Challenge, own: &KeyPair, link: Transcript) -> Option<Proof> {
        let (exchange, message) = self.start(Side::Joiner, own, link);
        Some(Proof(message, confirmation(exchange, &challenge.0)?))
    }

    /// A link gets one attempt, so the time that the comparison takes gives nothing away.
    pub fn accepts(&self, Proof(message, hash): &Proof, own: &KeyPair, link: Transcript) -> bool {
        confirmation(self.start(Side::Host, own, link).0, message) == Some(*hash)
    }
}

fn confirmation(exchange: Spake2<Ed25519Group>, theirs: &[u8]) -> Option<[u8; 32]> {
    Some(Blake2s256::digest(exchange.finish(theirs).ok()?).into())
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_password_on_one_link_and_lets_an_impostor_test_only_its_first_guess() {
        let [host, joiner] = [1, 2].map(|byte| KeyPair::from_secret([byte; 32]));
        let [right, wrong] = ["right", "wrong"].map(|text| Password(text.into()));
        let [link, other_link] = [1, 2].map(|byte| Transcript([byte; 32]));
        let proof = right.prove(&right.challenge(&host, link), &joiner, link).unwrap();
        assert!(right.accepts(&proof, &host, link));
        assert!(!wrong.accepts(&proof, &host, link) && !right.accepts(&proof, &host, other_link));

        let given_to_impostor = right.prove(&wrong.challenge(&host, link), &joiner, link).unwrap();
        assert!([&wrong, &right].iter().all(|guess| !guess.accepts(
            &given_to_impostor,
            &host,
            link
        )));
        assert!(right.prove(&Challenge(vec![0; 5]), &joiner, link).is_none());
    }
}
