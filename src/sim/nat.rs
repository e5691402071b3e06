//! A router that translates addresses, in the terms of RFC 4787.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::str::FromStr;
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::InputError;

/// How a NAT picks its ports, and whom it lets in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NatKind {
    /// One port for all destinations, and anybody may send to it.
    FullCone,
    /// One port, for hosts that it has sent to.
    Restricted,
    /// One port, for the very addresses and ports that it has sent to.
    PortRestricted,
    /// A random port for each destination, for that destination alone.
    Symmetric,
}

/// The behaviour of a simulated router. It parses from `full-cone`, `restricted`,
/// `port-restricted` or `symmetric`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Nat {
    kind: NatKind,
    timeout: Duration,
    pub(super) hairpinning: bool,
    keeps_strays: bool,
}

impl Nat {
    /// A router that forgets a flow after 30 seconds with nothing sent out, and has no hairpinning.
    pub fn new(kind: NatKind) -> Self {
        Self { kind, timeout: Duration::from_secs(30), hairpinning: false, keeps_strays: false }
    }

    /// How long a flow lasts with nothing sent out.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Whether machines behind it can reach each other at their outside addresses.
    pub fn hairpinning(self, hairpinning: bool) -> Self {
        Self { hairpinning, ..self }
    }

    /// Whether a datagram that is not let in still takes its port, so that a later flow to its
    /// sender gets another. Many routers that run Linux do this.
    pub fn keeps_strays(self, keeps_strays: bool) -> Self {
        Self { keeps_strays, ..self }
    }
}

impl FromStr for Nat {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        Ok(Self::new(match text.trim().to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
            "full-cone" => NatKind::FullCone,
            "restricted" => NatKind::Restricted,
            "port-restricted" => NatKind::PortRestricted,
            "symmetric" => NatKind::Symmetric,
            _ => {
                return Err(InputError::new(
                    "the kinds of NAT are full-cone, restricted, port-restricted and symmetric",
                ));
            }
        }))
    }
}

struct Flow {
    /// `None` for a stray, which leads nowhere.
    inside: Option<SocketAddrV4>,
    port: u16,
    remote: SocketAddrV4,
    expires: Duration,
}

pub(super) struct Translator {
    pub nat: Nat,
    flows: Vec<Flow>,
    /// Until it rebinds, it keeps a machine's own port where that is free.
    keeps_ports: bool,
}

impl Translator {
    pub fn new(nat: Nat) -> Self {
        Self { nat, flows: Vec::new(), keeps_ports: true }
    }

    /// Forgets every flow, and gives out different ports from now on.
    pub fn rebind(&mut self) {
        self.flows.clear();
        self.keeps_ports = false;
    }

    /// The source that a datagram has once it is outside.
    pub fn outbound(
        &mut self,
        now: Duration,
        own: Ipv4Addr,
        from: SocketAddrV4,
        to: SocketAddrV4,
        rng: &mut ChaCha8Rng,
    ) -> SocketAddrV4 {
        self.flows.retain(|flow| flow.expires > now);
        let (inside, expires) = (Some(from), now + self.nat.timeout);
        if let Some(flow) =
            self.flows.iter_mut().find(|flow| flow.inside == inside && flow.remote == to)
        {
            flow.expires = expires;
            return SocketAddrV4::new(own, flow.port);
        }
        let usual = self.flows.iter().find(|flow| flow.inside == inside).map(|flow| flow.port);
        let usual = usual
            .or(self.keeps_ports.then_some(from.port()))
            .filter(|_| self.nat.kind != NatKind::Symmetric);
        let clashes = |flow: &Flow| {
            if flow.inside.is_none() { flow.remote == to } else { flow.inside != inside }
        };
        let is_free =
            |port: &u16| !self.flows.iter().any(|flow| flow.port == *port && clashes(flow));
        let mut ports =
            usual.into_iter().chain(std::iter::repeat_with(|| rng.random_range(1024..=u16::MAX)));
        let port = ports.find(is_free).expect("the random ports never end");
        self.flows.push(Flow { inside, port, remote: to, expires });
        SocketAddrV4::new(own, port)
    }

    /// Where a datagram for an outside `port` goes, if it is let in.
    pub fn inbound(
        &mut self,
        now: Duration,
        from: SocketAddrV4,
        port: u16,
    ) -> Option<SocketAddrV4> {
        let admits = |flow: &&Flow| match self.nat.kind {
            NatKind::FullCone => true,
            NatKind::Restricted => flow.remote.ip() == from.ip(),
            NatKind::PortRestricted | NatKind::Symmetric => flow.remote == from,
        };
        let live = self.flows.iter().filter(|flow| flow.port == port && flow.expires > now);
        let inside = live.filter(admits).find_map(|flow| flow.inside);
        if inside.is_none() && self.nat.keeps_strays {
            self.flows.retain(|flow| (flow.port, flow.remote) != (port, from));
            self.flows.push(Flow {
                inside: None,
                port,
                remote: from,
                expires: now + self.nat.timeout,
            });
        }
        inside
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn address(host: u8, port: u16) -> SocketAddrV4 {
        SocketAddrV4::new(Ipv4Addr::new(198, 18, 0, host), port)
    }

    fn port_towards(router: &mut Translator, seconds: u64, to: SocketAddrV4) -> u16 {
        let rng = &mut ChaCha8Rng::seed_from_u64(to.port().into());
        router
            .outbound(Duration::from_secs(seconds), Ipv4Addr::LOCALHOST, address(9, 7000), to, rng)
            .port()
    }

    #[test]
    fn each_kind_maps_and_filters_as_its_name_says_until_the_flow_expires() {
        for (kind, same_port, admitted) in [
            (NatKind::FullCone, true, [true, true, true]),
            (NatKind::Restricted, true, [true, true, false]),
            (NatKind::PortRestricted, true, [true, false, false]),
            (NatKind::Symmetric, false, [true, false, false]),
        ] {
            let router = &mut Translator::new(Nat::new(kind));
            let port = port_towards(router, 0, address(1, 1));
            assert_eq!(port == port_towards(router, 0, address(3, 3)), same_port);
            let mut admits =
                |seconds, from| router.inbound(Duration::from_secs(seconds), from, port).is_some();
            assert_eq!(
                [address(1, 1), address(1, 2), address(2, 1)].map(|from| admits(29, from)),
                admitted
            );
            assert!(!admits(30, address(1, 1)));
        }
    }

    #[test]
    fn a_stray_takes_the_port_from_a_later_flow_to_its_sender() {
        let router = &mut Translator::new(Nat::new(NatKind::PortRestricted).keeps_strays(true));
        assert_eq!(router.inbound(Duration::ZERO, address(1, 1), 7000), None);
        assert_eq!(port_towards(router, 1, address(2, 2)), 7000);
        assert_ne!(port_towards(router, 1, address(1, 1)), 7000);
    }
}
