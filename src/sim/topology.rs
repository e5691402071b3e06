//! Which machines and routers are behind which routers, and the way of a datagram through them.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use rand_chacha::ChaCha8Rng;

use super::Machine;
use super::nat::{Nat, Translator};

pub(super) const PORT: u16 = 7000;
/// Routers between any two public addresses.
const PUBLIC_HOPS: u8 = 3;

/// A NAT router on a simulated [`Network`](super::Network).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Router(usize);

/// The network behind a router, or with `None` the public one.
pub(super) type Realm = Option<Router>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Node {
    Machine(Machine),
    Router(Router),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Site {
    realm: Realm,
    ip: Ipv4Addr,
}

/// Where a datagram's way up ends.
#[derive(Clone, Copy)]
pub(super) struct Summit {
    pub from: SocketAddrV4,
    pub realm: Realm,
}

#[derive(Default)]
pub(super) struct Topology {
    machines: Vec<Site>,
    routers: Vec<(Site, Translator)>,
    public_sites: u16,
}

impl Topology {
    /// Public addresses are from the range that RFC 2544 sets aside for tests. Home networks all
    /// use the same private ones, as real ones do, so a local candidate may name a bystander.
    fn new_site(&mut self, realm: Realm) -> Site {
        let Some(router) = realm else {
            self.public_sites = self.public_sites.wrapping_add(1);
            let [high, low] = self.public_sites.to_be_bytes();
            return Site { realm, ip: Ipv4Addr::new(198, 18, high, low) };
        };
        let depth =
            std::iter::successors(Some(router), |router| self.routers[router.0].0.realm).count();
        let ips = (2..=u16::MAX)
            .map(u16::to_be_bytes)
            .map(|[high, low]| Ipv4Addr::new(10, depth as u8, high, low));
        let ip = ips.into_iter().find(|&ip| self.node_at(realm, ip).is_none());
        Site { realm, ip: ip.expect("no simulation has 65,000 machines") }
    }

    pub fn add_machine(&mut self, realm: Realm) {
        let site = self.new_site(realm);
        self.machines.push(site);
    }

    pub fn move_machine(&mut self, machine: Machine, realm: Realm) {
        self.machines[machine.0] = self.new_site(realm);
    }

    pub fn add_router(&mut self, nat: Nat, realm: Realm) -> Router {
        let site = self.new_site(realm);
        self.routers.push((site, Translator::new(nat)));
        Router(self.routers.len() - 1)
    }

    /// Makes the router in front of a machine, if there is one, forget its flows.
    pub fn rebind(&mut self, machine: Machine) {
        if let Some(router) = self.machines[machine.0].realm {
            self.routers[router.0].1.rebind();
        }
    }

    pub fn address_of(&self, machine: Machine) -> SocketAddrV4 {
        SocketAddrV4::new(self.machines[machine.0].ip, PORT)
    }

    fn node_at(&self, realm: Realm, ip: Ipv4Addr) -> Option<Node> {
        let site = Site { realm, ip };
        let machine =
            self.machines.iter().position(|&other| other == site).map(Machine).map(Node::Machine);
        machine.or_else(|| {
            self.routers.iter().position(|(other, _)| *other == site).map(Router).map(Node::Router)
        })
    }

    /// Takes a datagram out through its sender's routers, as far as the realm of its destination.
    pub fn ascend(
        &mut self,
        now: Duration,
        sender: Machine,
        to: SocketAddrV4,
        hop_limit: Option<u8>,
        rng: &mut ChaCha8Rng,
    ) -> Option<Summit> {
        let mut hops_left = hop_limit.unwrap_or(64);
        let mut summit =
            Summit { from: self.address_of(sender), realm: self.machines[sender.0].realm };
        while let Some(router) =
            summit.realm.filter(|_| self.node_at(summit.realm, *to.ip()).is_none())
        {
            let (site, translator) = &mut self.routers[router.0];
            hops_left = hops_left.checked_sub(1).filter(|&left| left > 0)?;
            if site.ip == *to.ip() && !translator.nat.hairpinning {
                return None;
            }
            summit = Summit {
                from: translator.outbound(now, site.ip, summit.from, to, rng),
                realm: site.realm,
            };
        }
        (summit.realm.is_some() || hops_left > PUBLIC_HOPS).then_some(summit)
    }

    /// Takes a datagram in through its receiver's routers.
    pub fn descend(
        &mut self,
        now: Duration,
        summit: &Summit,
        mut to: SocketAddrV4,
    ) -> Option<Machine> {
        let mut realm = summit.realm;
        loop {
            match self.node_at(realm, *to.ip())? {
                Node::Machine(machine) => return (to.port() == PORT).then_some(machine),
                Node::Router(router) => {
                    to = self.routers[router.0].1.inbound(now, summit.from, to.port())?;
                    realm = Some(router);
                }
            }
        }
    }
}
