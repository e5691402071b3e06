//! STUN messages and transactions (RFC 8489), on `stun-rs`.

use std::net::SocketAddr;
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha20Rng;
use stun_rs::attributes::stun::{MessageIntegrity, XorMappedAddress};
use stun_rs::methods::BINDING;
use stun_rs::{
    DecoderContextBuilder, HMACKey, MESSAGE_HEADER_SIZE, MessageClass, MessageDecoderBuilder,
    MessageEncoderBuilder, MessageHeader, MessageMethod, MessageType, StunAttribute, StunMessage,
    StunMessageBuilder, TransactionId,
};

use crate::time::{Moment, millis};

/// RTO, Rc and Rm of section 6.2.1.
const FIRST_TIMEOUT: Duration = millis(500);
const SENDS: u32 = 7;
const LAST_WAIT_FACTOR: u32 = 16;
/// Room for a user name, a realm and a nonce of the greatest lengths allowed.
const LONGEST_MESSAGE: usize = 2400;

pub fn random_id(rng: &mut ChaCha20Rng) -> TransactionId {
    rng.random::<[u8; 12]>().into()
}

/// `None` if an attribute is too long.
pub fn encode(
    method: MessageMethod,
    class: MessageClass,
    id: TransactionId,
    attributes: impl IntoIterator<Item = StunAttribute>,
) -> Option<Vec<u8>> {
    let header = StunMessageBuilder::new(method, class).with_transaction_id(id);
    let message = attributes.into_iter().fold(header, StunMessageBuilder::with_attribute).build();
    let mut buffer = [0; LONGEST_MESSAGE];
    let length = MessageEncoderBuilder::default().build().encode(&mut buffer, &message).ok()?;
    Some(buffer[..length].to_vec())
}

/// Decodes without checking any signature.
pub fn decode(datagram: &[u8]) -> Option<StunMessage> {
    MessageDecoderBuilder::default().build().decode(datagram).ok().map(|(message, _)| message)
}

pub fn is_signed_with(datagram: &[u8], key: &HMACKey) -> bool {
    let context = DecoderContextBuilder::default().with_key(key.clone()).with_validation().build();
    let decoded = MessageDecoderBuilder::default().with_context(context).build().decode(datagram);
    decoded.is_ok_and(|(message, _)| message.get::<MessageIntegrity>().is_some())
}

/// The type and id of a message, read without touching its attributes.
pub fn peek(datagram: &[u8]) -> Option<(MessageType, TransactionId)> {
    let header = MessageHeader::try_from(datagram.first_chunk::<MESSAGE_HEADER_SIZE>()?).ok()?;
    Some((header.msg_type.into(), header.transaction_id.into()))
}

pub fn mapped_address(message: &StunMessage) -> Option<SocketAddr> {
    Some(*message.get::<XorMappedAddress>()?.as_xor_mapped_address().ok()?.socket_address())
}

/// What a STUN server answers to `request` from `from`, with any `extra` attributes.
#[cfg(any(feature = "sim", feature = "server"))]
pub fn answer_binding(
    request: &[u8],
    from: SocketAddr,
    extra: impl IntoIterator<Item = StunAttribute>,
) -> Option<Vec<u8>> {
    let (kind, id) = peek(request)?;
    let from = SocketAddr::new(from.ip().to_canonical(), from.port());
    let attributes = [XorMappedAddress::from(from).into()].into_iter().chain(extra);
    (kind == MessageType::new(BINDING, MessageClass::Request))
        .then(|| encode(BINDING, MessageClass::SuccessResponse, id, attributes))?
}

/// A request, sent again at doubling intervals until it is answered or given up.
pub struct Transaction {
    id: TransactionId,
    bytes: Vec<u8>,
    sends: u32,
    next_at: Moment,
    /// It goes over TCP, so it is sent once and awaited for this long (section 6.2.2).
    reliable_for: Option<Duration>,
}

pub enum Step<'a> {
    Wait,
    Send(&'a [u8]),
    TimedOut,
}

impl Transaction {
    pub fn new(
        now: Moment,
        method: MessageMethod,
        attributes: impl IntoIterator<Item = StunAttribute>,
        rng: &mut ChaCha20Rng,
    ) -> Option<Self> {
        let id = random_id(rng);
        let bytes = encode(method, MessageClass::Request, id, attributes)?;
        Some(Self { id, bytes, sends: 0, next_at: now, reliable_for: None })
    }

    pub fn reliable(self, patience: Duration) -> Self {
        Self { reliable_for: Some(patience), ..self }
    }

    /// Begins the repeats afresh, as the path may have come back. A late answer still counts.
    pub fn hurry(&mut self, now: Moment) {
        if self.reliable_for.is_none() {
            (self.sends, self.next_at) = (0, now);
        }
    }

    pub fn binding(now: Moment, rng: &mut ChaCha20Rng) -> Self {
        Self::new(now, BINDING, [], rng).expect("a message with no attributes always encodes")
    }

    pub fn is_answered_by(&self, datagram: &[u8]) -> bool {
        let Some((kind, id)) = peek(datagram) else { return false };
        id == self.id
            && matches!(kind.class(), MessageClass::SuccessResponse | MessageClass::ErrorResponse)
    }

    pub fn is_first_repeat_due(&self, now: Moment) -> bool {
        self.sends == 1 && now >= self.next_at
    }

    pub fn deadline(&self) -> Moment {
        self.next_at
    }

    pub fn poll(&mut self, now: Moment) -> Step<'_> {
        if now < self.next_at {
            return Step::Wait;
        } else if self.sends == SENDS {
            return Step::TimedOut;
        } else if let Some(patience) = self.reliable_for {
            (self.sends, self.next_at) = (SENDS, now + patience);
            return Step::Send(&self.bytes);
        }
        self.sends += 1;
        let factor = if self.sends == SENDS { LAST_WAIT_FACTOR } else { 1 << (self.sends - 1) };
        self.next_at = now + FIRST_TIMEOUT * factor;
        Step::Send(&self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use stun_rs::attributes::stun::{ErrorCode, Nonce, Realm, UserName};
    use stun_rs::attributes::turn::{Data, LifeTime};

    use super::*;

    #[test]
    fn a_request_is_repeated_at_the_times_that_the_rfc_gives() {
        let start = Moment::default();
        let (mut request, mut sent_at) =
            (Transaction::binding(start, &mut ChaCha20Rng::seed_from_u64(0)), Vec::new());
        let gave_up = loop {
            let now = request.deadline();
            match request.poll(now) {
                Step::Send(_) => sent_at.push((now - start).as_millis()),
                _ => break now - start,
            }
        };
        assert_eq!(
            (sent_at, gave_up),
            (vec![0, 500, 1500, 3500, 7500, 15_500, 31_500], millis(39_500))
        );
    }

    #[test]
    #[ignore = "a long search"]
    fn no_damage_to_a_message_makes_the_decoder_panic() {
        let rng = &mut ChaCha20Rng::seed_from_u64(0);
        let key = HMACKey::new_short_term("key").unwrap();
        let attributes = [
            ErrorCode::new(stun_rs::ErrorCode::new(401, "Unauthorized").unwrap()).into(),
            Nonce::new("obMatJos2AAAA").unwrap().into(),
            Realm::new("example.org").unwrap().into(),
            UserName::new("user").unwrap().into(),
            XorMappedAddress::from("[2001:db8::1]:1".parse::<SocketAddr>().unwrap()).into(),
            LifeTime::new(600).into(),
            Data::new([1, 2, 3]).into(),
            MessageIntegrity::new(key.clone()).into(),
        ];
        let message =
            encode(BINDING, MessageClass::ErrorResponse, random_id(rng), attributes).unwrap();
        assert!(is_signed_with(&message, &key));
        for _ in 0..30_000 {
            let mut damaged = message.clone();
            for _ in 0..rng.random_range(1..4) {
                damaged[rng.random_range(0..message.len())] =
                    rng.random::<u8>() >> rng.random_range(0..8);
            }
            decode(&damaged);
            // The signature covers all but the length, and the two bits that must be zero.
            assert!(damaged[4..] == message[4..] || !is_signed_with(&damaged, &key));
        }
    }
}
