//! All that comes before a UDP session, whichever driver will run it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;

#[cfg(feature = "rooms")]
use super::listing::Publisher;
use super::resolve::{self, DEFAULT_PORT};
#[cfg(feature = "rooms")]
use super::room::{self, RoomUrl};
use super::{OpenError, random, secret_seed, server_uri, socket};
use crate::net::servers::Location;
use crate::net::{Address, HostName, NetworkSetup, RoomCode, ServerList};
use crate::session::{Config, Driver, Endpoint, Opening, Outside, Settings, SimulatedLag};
use crate::sync::Ticket;

pub struct Plan {
    pub socket: UdpSocket,
    pub bound: SocketAddr,
    pub background_thread: bool,
    pub parts: EndpointParts,
}

/// An endpoint that lacks only its driver.
pub struct EndpointParts {
    seed: [u8; 32],
    settings: Settings,
    place: NetworkSetup,
    opening: Opening,
    lag: SimulatedLag,
    #[cfg(feature = "rooms")]
    room: Option<(RoomUrl, Publisher)>,
}

impl EndpointParts {
    pub fn build(self, driver: Box<dyn Driver>) -> Result<Arc<Endpoint>, OpenError> {
        let driver = super::lag::add(driver, self.lag, random()? as u64);
        let endpoint = Endpoint::new(driver, self.seed, self.settings, self.place, self.opening);
        #[cfg(feature = "rooms")]
        if let Some((url, publisher)) = self.room {
            room::stay_in_room(url, publisher, Arc::clone(&endpoint))?;
        }
        Ok(endpoint)
    }
}

impl Plan {
    pub fn host(listen: &str, config: Config) -> Result<Self, OpenError> {
        let Outside { rooms, code, listing, .. } = &config.outside;
        if listing.is_some() && rooms.is_none() {
            return Err(OpenError::NoRoomServer);
        }
        let random = random()? as u64;
        let code = rooms.as_ref().map(|_| code.clone().unwrap_or(RoomCode::from_random(random)));
        Self::new(resolve::local(listen, DEFAULT_PORT)?, config, Opening::Host(code))
    }

    pub fn join(host: &str, listen: Option<&str>, config: Config) -> Result<Self, OpenError> {
        let is_code = config.outside.rooms.is_some()
            && !host.contains(['.', ':'])
            && host.trim() != "localhost";
        let (opening, usual) = if is_code {
            let problem = "a room code is 1 to 32 letters and digits";
            let code =
                host.parse().map_err(|_| OpenError::Address { text: host.into(), problem })?;
            (Opening::JoinRoom(code), socket::ANYWHERE)
        } else {
            let call = |addresses: &[SocketAddr]| {
                (
                    Opening::Join(addresses.iter().map(|&it| it.into()).collect()),
                    socket::facing(addresses),
                )
            };
            match resolve::remote(host, DEFAULT_PORT)? {
                Location::Address(address) => call(&[address]),
                // It needs no look-up (RFC 6761, section 6.3).
                Location::Name(HostName { name, port })
                    if name.eq_ignore_ascii_case("localhost") =>
                {
                    call(
                        &[IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()]
                            .map(|ip| (ip, port).into()),
                    )
                }
                Location::Name(name) => (Opening::JoinName(name), socket::ANYWHERE),
            }
        };
        let listen = listen.map_or(Ok(usual), |listen| resolve::local(listen, DEFAULT_PORT))?;
        Self::new(listen, config, opening)
    }

    pub fn rejoin(
        ticket: &Ticket,
        listen: Option<&str>,
        config: Config,
    ) -> Result<Self, OpenError> {
        let known: Vec<_> = ticket.addresses().filter_map(|address| address.as_udp()).collect();
        let usual = if known.is_empty() { socket::ANYWHERE } else { socket::facing(&known) };
        let listen = listen.map_or(Ok(usual), |listen| resolve::local(listen, DEFAULT_PORT))?;
        Self::new(listen, config, Opening::Rejoin(ticket.clone()))
    }

    fn new(listen: SocketAddr, config: Config, opening: Opening) -> Result<Self, OpenError> {
        let (background_thread, outside) = (config.background_thread, config.outside.clone());
        let lag = config.lag;
        let settings = config.check_for(&opening)?;
        let meets_here = match &opening {
            Opening::Join(host) => host.iter().any(Address::is_loopback),
            Opening::Rejoin(ticket) => ticket.addresses().any(|address| address.is_loopback()),
            Opening::Host(_) | Opening::JoinName(_) | Opening::JoinRoom(_) => false,
        };
        let room = outside.rooms.as_deref().zip(opening.code());
        let has_room = room.is_some();
        #[cfg(feature = "rooms")]
        let room = room.map(|(server, code)| RoomUrl::new(server, &code)).transpose()?;
        #[cfg(feature = "rooms")]
        let meets_here = meets_here || room.as_ref().is_some_and(RoomUrl::is_on_this_machine);
        #[cfg(feature = "rooms")]
        let room = match room {
            Some(url) => Some((url, Publisher::new(&outside, &settings, &opening)?)),
            None => None,
        };

        let servers = server_uri::servers(&outside)?;
        let socket = socket::bind(listen)?;
        let bound = socket.local_addr().map_err(OpenError::System)?;
        let mut local = socket::reachable_at(bound);
        if meets_here && bound.ip().is_unspecified() {
            local.insert(0, SocketAddr::from((Ipv4Addr::LOCALHOST, bound.port())).into());
        }
        let parts = EndpointParts {
            seed: secret_seed()?,
            lag,
            settings,
            place: NetworkSetup {
                local,
                has_room,
                servers: ServerList {
                    servers,
                    port_to_map: outside.maps_port.then_some(bound.port()),
                },
            },
            opening,
            #[cfg(feature = "rooms")]
            room,
        };
        Ok(Self { socket, bound, background_thread, parts })
    }
}
