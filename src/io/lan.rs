//! Finding matches on the local network, by multicast DNS (RFC 6762 and RFC 6763).
//!
//! Nothing is sent unless an [`Announcement`] or a [`Browser`] exists. Anybody on the network can
//! read a listing, and can make one up.
//!
//! ```no_run
//! use quickmarch::lan::{Announcement, Browser, Listing};
//! use quickmarch::{Config, Session};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // On the host:
//! let host: Session<u32> = quickmarch::host(":7000", Config::new("archers", "1.4.0"))?;
//! let lobby = host.lobby().expect("a host starts in its lobby");
//! let announcement = Announcement::new(&host, Listing::new("archers", "1.4.0", &lobby))?;
//!
//! // On the others, the browser is asked once a frame:
//! let mut browser = Browser::new()?;
//! for found in browser.matches().filter(|found| found.listing.game == "archers") {
//!     println!("{} at {}", found.listing.host_name, found.addresses[0]);
//! }
//! # Ok(())
//! # }
//! ```

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::time::Duration;

use mdns_sd::{
    IfKind, Receiver, ResolvedService, ScopedIp, ServiceDaemon, ServiceEvent, ServiceInfo,
    TxtProperties,
};

use crate::limits::MAX_STAR_SEATS;
use crate::lobby::{Lobby, Occupant};
use crate::session::Session;
use crate::text::tame;

/// One type for all games, since a type's name has room for only 15 bytes.
const SERVICE_TYPE: &str = "_quickmarch._udp.local.";
/// How long a host that has crashed stays listed. The usual TTL is over an hour.
const TTL_SECONDS: u32 = 30;
const MAX_MATCHES: usize = 256;
const MAX_ADDRESSES: usize = 8;
/// The daemon needs a moment to say goodbye, which a process that exits would not give it.
const GOODBYE_TIME: Duration = Duration::from_millis(250);

/// Why a match cannot be announced, or the network cannot be searched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LanError {
    /// The session is on loopback, or not on UDP.
    #[error("the match listens on no address that the local network can reach")]
    Unreachable,
    /// The system gave no multicast socket, or no thread to tend it.
    #[error("cannot use multicast DNS: {0}")]
    System(io::Error),
}

/// Keeps the types of `mdns-sd` out of the public API.
fn system(error: impl ToString) -> LanError {
    LanError::System(io::Error::other(error.to_string()))
}

/// What a host says of its lobby.
///
/// On the way, each text is cut to [`MAX_TEXT_BYTES`](crate::limits::MAX_TEXT_BYTES) and loses its
/// control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// The game's name.
    pub game: String,
    /// The game's version.
    pub version: String,
    /// The name of the host's player.
    pub host_name: String,
    /// The seats that a player or an AI holds.
    pub players: usize,
    /// The seats that are not closed.
    pub seats: usize,
    /// Whether joining takes a password.
    pub has_password: bool,
}

impl Listing {
    /// Describes `lobby`, as one with no password.
    pub fn new(game: impl Into<String>, version: impl Into<String>, lobby: &Lobby) -> Self {
        let seats = || lobby.seats().iter();
        Self {
            game: game.into(),
            version: version.into(),
            host_name: lobby.member(lobby.host()).map_or("", |host| host.name()).into(),
            players: seats().filter(|seat| seat.holder().is_some()).count(),
            seats: seats().filter(|seat| seat.occupant() != Occupant::Closed).count(),
            has_password: false,
        }
    }

    fn to_record(&self) -> [(&'static str, String); 6] {
        [
            ("game", tame(&self.game)),
            ("version", tame(&self.version)),
            ("host", tame(&self.host_name)),
            ("players", self.players.min(MAX_STAR_SEATS).to_string()),
            ("seats", self.seats.min(MAX_STAR_SEATS).to_string()),
            ("password", self.has_password.to_string()),
        ]
    }

    /// Other keys are ignored, so that later versions can add some.
    fn from_record(record: &TxtProperties) -> Option<Self> {
        let value = |key| record.get_property_val_str(key);
        let count = |key| value(key)?.parse().ok().filter(|&count| count <= MAX_STAR_SEATS);
        Some(Self {
            game: tame(value("game")?),
            version: tame(value("version")?),
            host_name: tame(value("host")?),
            players: count("players")?,
            seats: count("seats")?,
            has_password: value("password")?.parse().ok()?,
        })
    }
}

/// The thread of `mdns-sd`, which would otherwise outlive its handle.
struct Daemon(ServiceDaemon);

impl Daemon {
    fn start() -> Result<Self, LanError> {
        let daemon = Self(ServiceDaemon::new().map_err(system)?);
        daemon.0.disable_interface(vec![IfKind::LoopbackV4, IfKind::LoopbackV6]).map_err(system)?;
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(done) = self.0.shutdown() {
            _ = done.recv_timeout(GOODBYE_TIME);
        }
    }
}

/// Keeps a lobby listed on the local network. Dropping it withdraws the listing.
#[must_use = "dropping it withdraws the listing"]
pub struct Announcement {
    daemon: Daemon,
    /// Random, so that it neither clashes with another nor gives away the machine's name.
    name: String,
    address: SocketAddr,
    listing: Listing,
}

impl std::fmt::Debug for Announcement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Announcement").finish_non_exhaustive()
    }
}

impl Announcement {
    /// Lists the lobby that `session` hosts, at the addresses on which it listens.
    pub fn new<C>(session: &Session<C>, listing: Listing) -> Result<Self, LanError> {
        let address = session.local_address().and_then(|address| address.as_udp());
        let address = address.filter(|at| !at.ip().is_loopback()).ok_or(LanError::Unreachable)?;
        let name = format!("quickmarch-{:016x}", getrandom::u64().map_err(system)?);
        let announcement = Self { daemon: Daemon::start()?, name, address, listing };
        announcement.publish(&announcement.listing).map_err(system)?;
        Ok(announcement)
    }

    /// Replaces the listing. One that has not changed sends nothing, so this suits every frame.
    pub fn update(&mut self, listing: Listing) -> Result<(), LanError> {
        if listing != self.listing {
            self.publish(&listing).map_err(system)?;
            self.listing = listing;
        }
        Ok(())
    }

    fn publish(&self, listing: &Listing) -> mdns_sd::Result<()> {
        let (host, record) = (format!("{}.local.", self.name), listing.to_record());
        let (ip, port) = (self.address.ip(), self.address.port());
        let at = |ips: &[IpAddr]| {
            ServiceInfo::new(SERVICE_TYPE, &self.name, &host, ips, port, &record[..])
        };
        let mut service =
            if ip.is_unspecified() { at(&[])?.enable_addr_auto() } else { at(&[ip])? };
        if ip.is_ipv4() {
            service.set_interfaces(vec![IfKind::IPv4]);
        }
        // Probing for a clash of 64 random bits would only delay the listing.
        service.set_requires_probe(false);
        service.set_host_ttl(TTL_SECONDS)?;
        service.set_other_ttl(TTL_SECONDS)?;
        self.daemon.0.register(service)
    }
}

/// A match on the local network.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Match {
    /// What its host says of it.
    pub listing: Listing,
    /// From one to eight, with IPv4 first. [`join`](crate::join) takes the text of any.
    pub addresses: Vec<SocketAddr>,
}

impl Match {
    fn from_service(service: &ResolvedService) -> Option<Self> {
        let mut addresses: Vec<_> =
            service.addresses.iter().filter_map(|ip| callable(ip, service.port)).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses.truncate(MAX_ADDRESSES);
        let listing = Listing::from_record(&service.txt_properties)?;
        (!addresses.is_empty()).then_some(Self { listing, addresses })
    }
}

/// A neighbour must not be able to point a joiner at its own machine, or at a whole network.
fn callable(scoped: &ScopedIp, port: u16) -> Option<SocketAddr> {
    let ip = scoped.to_ip_addr().to_canonical();
    let is_broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    if port == 0 || ip.is_loopback() || ip.is_unspecified() || ip.is_multicast() || is_broadcast {
        return None;
    }
    Some(match scoped {
        ScopedIp::V6(ip) if ip.addr().is_unicast_link_local() => {
            SocketAddrV6::new(*ip.addr(), port, 0, ip.scope_id().index).into()
        }
        _ => SocketAddr::new(ip, port),
    })
}

/// The matches heard of, by the names of their services.
#[derive(Default)]
struct Directory(BTreeMap<String, Match>);

impl Directory {
    fn on_event(&mut self, event: ServiceEvent) {
        match event {
            ServiceEvent::ServiceResolved(service) => {
                self.0.remove(&service.fullname);
                if self.0.len() < MAX_MATCHES
                    && let Some(found) = Match::from_service(&service)
                {
                    self.0.insert(service.fullname, found);
                }
            }
            ServiceEvent::ServiceRemoved(_, name) => _ = self.0.remove(&name),
            _ => {}
        }
    }
}

/// Searches the local network for as long as it lives.
pub struct Browser {
    daemon: Daemon,
    events: Receiver<ServiceEvent>,
    directory: Directory,
}

impl std::fmt::Debug for Browser {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Browser").finish_non_exhaustive()
    }
}

impl Browser {
    /// Starts to search. Hosts usually answer within a second.
    pub fn new() -> Result<Self, LanError> {
        let daemon = Daemon::start()?;
        let events = daemon.0.browse(SERVICE_TYPE).map_err(system)?;
        Ok(Self { daemon, events, directory: Directory::default() })
    }

    /// The matches of all games that are listed now: at most 256, in a stable order. It never
    /// blocks.
    pub fn matches(&mut self) -> impl Iterator<Item = &Match> {
        self.events.drain().for_each(|event| self.directory.on_event(event));
        // The daemon hangs up on a reader that falls far behind. A new search starts from its
        // cache.
        if self.events.is_disconnected()
            && let Ok(events) = self.daemon.0.browse(SERVICE_TYPE)
        {
            (self.events, self.directory) = (events, Directory::default());
        }
        self.directory.0.values()
    }
}

/// None of these starts the daemon. `tests/lab/lan.sh` does, inside network namespaces.
#[cfg(test)]
mod tests {
    use super::*;

    fn listing() -> Listing {
        Listing {
            game: "archers".into(),
            version: "1.4.0".into(),
            host_name: "Saladin".into(),
            players: 1,
            seats: 8,
            has_password: true,
        }
    }

    fn heard(name: &str, ips: &str, record: &[(&str, String)]) -> ServiceEvent {
        let service = ServiceInfo::new(SERVICE_TYPE, name, "h.local.", ips, 7000, record).unwrap();
        ServiceEvent::ServiceResolved(Box::new(service.as_resolved_service()))
    }

    fn found(ips: &str, record: &[(&str, String)]) -> Option<Match> {
        let mut directory = Directory::default();
        directory.on_event(heard("a", ips, record));
        directory.0.into_values().next()
    }

    #[test]
    fn a_listing_arrives_with_the_addresses_that_can_be_called() {
        let record = listing().to_record();
        let addresses = ["192.0.2.1:7000", "[2001:db8::1]:7000"].map(|at| at.parse().unwrap());
        assert_eq!(
            found("2001:db8::1,127.0.0.1,192.0.2.1,224.0.0.1", &record),
            Some(Match { listing: listing(), addresses: addresses.into() })
        );
        assert_eq!(found("::ffff:127.0.0.1,0.0.0.0,255.255.255.255", &record), None);
    }

    #[test]
    fn text_is_tamed_and_nonsense_is_not_listed() {
        let with = |key, value: &str| {
            let mut record = listing().to_record();
            record.iter_mut().find(|entry| entry.0 == key).unwrap().1 = value.into();
            found("192.0.2.1", &record).map(|found| found.listing)
        };
        assert_eq!(with("host", "a\x1b[2J\nb").unwrap().host_name, "a [2J b");
        assert_eq!(with("game", &"x".repeat(240)).unwrap().game.len(), 128);
        assert_eq!([with("seats", "129"), with("players", "-1")], [None, None]);
        assert_eq!(found("192.0.2.1", &[]), None);
    }

    #[test]
    fn a_full_list_still_follows_the_matches_that_it_has() {
        let mut directory = Directory::default();
        for index in 0..1000 {
            directory.on_event(heard(&index.to_string(), "192.0.2.1", &listing().to_record()));
        }
        assert_eq!(directory.0.len(), MAX_MATCHES);
        let (name, fuller) = (format!("0.{SERVICE_TYPE}"), Listing { players: 2, ..listing() });
        directory.on_event(heard("0", "192.0.2.1", &fuller.to_record()));
        assert_eq!(directory.0[&name].listing, fuller);
        directory.on_event(ServiceEvent::ServiceRemoved(SERVICE_TYPE.into(), name.clone()));
        assert!(!directory.0.contains_key(&name));
    }
}
