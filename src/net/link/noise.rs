//! Keys and the Noise handshake. All cryptography is `snow`'s.

use std::fmt;
use std::str::FromStr;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use serde::{Deserialize, Serialize};
use snow::params::{CipherChoice, DHChoice, HashChoice};
use snow::resolvers::{CryptoResolver, DefaultResolver};
use snow::types::{Cipher, Dh, Hash, Random};

use crate::codec::wire::Malformed;

/// In XX neither side needs the other's key in advance, which is a joiner's situation.
/// Peers that do know each other's keys compare them afterwards.
const PATTERN: &str = "Noise_XX_25519_ChaChaPoly_BLAKE2s";
const LONGEST_MESSAGE: usize = 256;
pub const TAG_BYTES: usize = 16;

/// The key by which a peer is known for one session. As text it is 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// For a member that is known only from a file.
    pub(crate) const NONE: Self = Self([0; 32]);

    pub(crate) fn to_bytes(self) -> [u8; 32] {
        self.0
    }
}

/// The text is not a [`PublicKey`] or an [`IdentityKey`](crate::IdentityKey).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a key is 64 hex digits")]
#[non_exhaustive]
pub struct ParseKeyError;

impl FromStr for PublicKey {
    type Err = ParseKeyError;

    fn from_str(text: &str) -> Result<Self, ParseKeyError> {
        let mut key = [0; 32];
        hex::decode_to_slice(text.trim(), &mut key).map(|()| Self(key)).map_err(|_| ParseKeyError)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A digest of one handshake, known only to its two ends. A proof that includes it is worthless
/// on any other link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transcript(pub [u8; 32]);

/// The key pair by which the other peers know this one.
#[derive(Clone)]
pub struct KeyPair {
    private: [u8; 32],
    public: PublicKey,
}

impl KeyPair {
    pub fn generate(rng: &mut ChaCha20Rng) -> Self {
        Self::from_secret(rng.random())
    }

    pub fn from_secret(private: [u8; 32]) -> Self {
        let mut curve =
            DefaultResolver.resolve_dh(&DHChoice::Curve25519).expect("its feature is enabled");
        curve.set(&private);
        let public = curve.pubkey().try_into().expect("an X25519 key has 32 bytes");
        Self { private, public: PublicKey(public) }
    }

    pub fn secret(&self) -> [u8; 32] {
        self.private
    }

    pub fn public(&self) -> PublicKey {
        self.public
    }
}

#[derive(Clone, Copy)]
pub enum Role {
    Caller,
    Answerer,
}

/// Three messages, the first and last of them the caller's.
pub struct Handshake(Box<snow::HandshakeState>);

impl Handshake {
    /// Both ends must give the same `prologue`, or the second message fails.
    pub fn new(role: Role, key_pair: &KeyPair, prologue: &[u8], rng: &mut ChaCha20Rng) -> Self {
        let build = || {
            let resolver = Box::new(Seeded(rng.random()));
            let builder = snow::Builder::with_resolver(PATTERN.parse()?, resolver)
                .local_private_key(&key_pair.private)?
                .prologue(prologue)?;
            match role {
                Role::Caller => builder.build_initiator(),
                Role::Answerer => builder.build_responder(),
            }
        };
        Self(Box::new({ build }().expect("the pattern is valid, and its features are enabled")))
    }

    /// Appends our next message, which carries `payload`.
    pub fn write(&mut self, payload: &[u8], out: &mut Vec<u8>) {
        let mut message = [0; LONGEST_MESSAGE];
        let written = self.0.write_message(payload, &mut message);
        out.extend_from_slice(&message[..written.expect("it is our turn, and payloads are short")]);
    }

    /// Returns the message's payload. A message that fails leaves the handshake as it was.
    pub fn read(&mut self, message: &[u8]) -> Result<Vec<u8>, Malformed> {
        if message.len() > LONGEST_MESSAGE {
            return Err(Malformed);
        }
        let mut payload = [0; LONGEST_MESSAGE];
        let length = self.0.read_message(message, &mut payload).map_err(|_| Malformed)?;
        Ok(payload[..length].to_vec())
    }

    /// Call after the third message.
    pub fn finish(self) -> Keys {
        let finish = || {
            let remote = PublicKey(self.0.get_remote_static()?.try_into().ok()?);
            let transcript = Transcript(self.0.get_handshake_hash().try_into().ok()?);
            Some(Keys { ciphers: self.0.into_stateless_transport_mode().ok()?, remote, transcript })
        };
        finish().expect("a finished XX handshake has both keys and a BLAKE2s hash")
    }
}

/// The result of a handshake.
pub struct Keys {
    ciphers: snow::StatelessTransportState,
    pub remote: PublicKey,
    pub transcript: Transcript,
}

impl Keys {
    /// Appends the ciphertext. A `nonce` must never be used twice.
    pub(super) fn seal(&self, nonce: u64, plain: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + plain.len() + TAG_BYTES, 0);
        let sealed = self.ciphers.write_message(nonce, plain, &mut out[start..]);
        sealed.expect("a packet is far below Noise's limit of 65,535 bytes");
    }

    /// Replaces `plain` with the plaintext. Replays are not noticed here.
    pub(super) fn open(&self, nonce: u64, sealed: &[u8], plain: &mut Vec<u8>) -> Option<()> {
        plain.resize(sealed.len(), 0);
        let length = self.ciphers.read_message(nonce, sealed, plain).ok()?;
        plain.truncate(length);
        Some(())
    }
}

/// Draws the ephemeral key from the session's generator, which the driver seeds: from the
/// operating system on a real network, and from the scenario in the simulator.
struct Seeded([u8; 32]);

impl CryptoResolver for Seeded {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        Some(Box::new(Generator(ChaCha20Rng::from_seed(self.0))))
    }

    fn resolve_dh(&self, choice: &DHChoice) -> Option<Box<dyn Dh>> {
        DefaultResolver.resolve_dh(choice)
    }

    fn resolve_hash(&self, choice: &HashChoice) -> Option<Box<dyn Hash>> {
        DefaultResolver.resolve_hash(choice)
    }

    fn resolve_cipher(&self, choice: &CipherChoice) -> Option<Box<dyn Cipher>> {
        #[cfg(not(feature = "ring"))]
        use DefaultResolver as Ciphers;
        #[cfg(feature = "ring")]
        use snow::resolvers::RingResolver as Ciphers;
        Ciphers.resolve_cipher(choice)
    }
}

struct Generator(ChaCha20Rng);

impl Random for Generator {
    fn try_fill_bytes(&mut self, dest: &mut [u8]) -> Result<(), snow::Error> {
        self.0.fill_bytes(dest);
        Ok(())
    }
}
