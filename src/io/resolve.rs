//! Addresses as people type them.

// A page only has its servers' addresses read.
#![cfg_attr(target_family = "wasm", allow(dead_code))]

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use super::OpenError;
use crate::net::HostName;
use crate::net::servers::Location;

/// The port of an address that names none.
pub const DEFAULT_PORT: u16 = 7000;
/// A joiner calls all of a name's addresses at once, so it takes only the first few.
const MAX_ADDRESSES: usize = 8;

/// A host to call.
pub fn remote(text: &str, default_port: u16) -> Result<Location, OpenError> {
    remote_in(text, default_port).map_err(|problem| invalid(text, problem))
}

/// As [`remote`], for an address that is a part of what the user typed.
pub fn remote_in(text: &str, default_port: u16) -> Result<Location, &'static str> {
    match parse(text.trim(), default_port)? {
        Location::Address(address) if address.ip().is_unspecified() => {
            Err("it names no particular machine")
        }
        Location::Address(address) if address.port() == 0 => Err("port 0 cannot be called"),
        Location::Name(HostName { port: 0, .. }) => Err("port 0 cannot be called"),
        location => Ok(location),
    }
}

/// The address to listen on. A port alone means every address of this machine. A name blocks.
pub fn local(text: &str, default_port: u16) -> Result<SocketAddr, OpenError> {
    match parse(text.trim(), default_port).map_err(|problem| invalid(text, problem))? {
        Location::Address(address) => Ok(address),
        Location::Name(host) => {
            let addresses =
                look_up(&host).map_err(|cause| OpenError::Lookup { name: host.name, cause })?;
            // Whoever is told the name tries all of its addresses, and may have only IPv4.
            Ok(*addresses.iter().find(|address| address.is_ipv4()).unwrap_or(&addresses[0]))
        }
    }
}

/// At least one address, in the order in which to try them. This blocks.
pub fn look_up(HostName { name, port }: &HostName) -> io::Result<Vec<SocketAddr>> {
    let addresses = interleave((name.as_str(), *port).to_socket_addrs()?.collect());
    if addresses.is_empty() {
        return Err(io::Error::other("it has no address"));
    }
    Ok(addresses)
}

/// The families take turns, led by the one that the system prefers (RFC 8305, section 4). Resolvers
/// that block a name answer with the unspecified address.
fn interleave(mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    addresses.retain(|address| !address.ip().is_unspecified());
    let mut counts = [0; 2];
    let mut ranked = Vec::new();
    for address in addresses {
        if ranked.iter().all(|&(_, known)| known != address) {
            let count = &mut counts[usize::from(address.is_ipv4())];
            *count += 1;
            ranked.push((*count, address));
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).take(MAX_ADDRESSES).collect()
}

fn invalid(text: &str, problem: &'static str) -> OpenError {
    OpenError::Address { text: text.into(), problem }
}

fn parse(text: &str, default_port: u16) -> Result<Location, &'static str> {
    let ip = |text: &str| {
        let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        bare.unwrap_or(text).trim().parse::<IpAddr>().ok()
    };
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let with_default_port = ip(text).map(|ip| SocketAddr::new(ip, default_port));
    if let Some(address) = text.parse().ok().or(with_default_port) {
        return Ok(Location::Address(address));
    }
    if text.contains("://") {
        return Err("give just the host and the port, as in example.org:7000");
    }
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) => (name.trim(), Some(port.trim())),
        None if text.is_empty() => return Err("it is empty"),
        None if is_number(text) && !text.contains('.') => ("", Some(text)),
        None => (text, None),
    };
    let port = port
        .map_or(Ok(default_port), str::parse)
        .map_err(|_| "the port must be a number up to 65535")?;
    match ip(name) {
        Some(ip) => Ok(Location::Address(SocketAddr::new(ip, port))),
        None if name.is_empty() => {
            Ok(Location::Address(SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port)))
        }
        None if name.contains([':', '[', ']']) => {
            Err("write an IPv6 address as in [2001:db8::1]:7000")
        }
        None if is_number(name) => Err("an IPv4 address is four numbers from 0 to 255"),
        None if name.contains(char::is_whitespace) => Err("a host name has no spaces"),
        None => Ok(Location::Name(HostName { name: name.into(), port })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_are_understood() {
        for (text, address) in [
            ("203.0.113.5:81", "203.0.113.5:81"),
            ("203.0.113.5", "203.0.113.5:7000"),
            ("203.0.113.5 : 81", "203.0.113.5:81"),
            ("[2001:db8::1]:81", "[2001:db8::1]:81"),
            ("[2001:db8::1]", "[2001:db8::1]:7000"),
            ("2001:db8::1", "[2001:db8::1]:7000"),
            ("[fe80::1%2]:81", "[fe80::1%2]:81"),
            (":81", "[::]:81"),
            ("81", "[::]:81"),
        ] {
            assert_eq!(
                parse(text, 7000),
                Ok(Location::Address(address.parse().unwrap())),
                "{text}"
            );
        }
        let named = |port| Ok(Location::Name(HostName { name: "example.org".into(), port }));
        assert_eq!(parse("example.org", 7000), named(7000));
        assert_eq!(parse("example.org:81", 7000), named(81));
        assert_eq!(
            remote(" 127.0.0.1:81\r\n", 7000).unwrap(),
            Location::Address("127.0.0.1:81".parse().unwrap())
        );
    }

    #[test]
    fn many_addresses_of_one_family_leave_room_for_the_other() {
        let v6 = (1..20).map(|host| SocketAddr::from(([0x2001, 0xdb8, 0, 0, 0, 0, 0, host], 1)));
        let v4 = ["0.0.0.0:1", "192.0.2.1:1", "192.0.2.1:1", "192.0.2.2:1"]
            .map(|it| it.parse().unwrap());
        let families: Vec<_> =
            interleave(v6.chain(v4).collect()).iter().map(SocketAddr::is_ipv4).collect();
        assert_eq!(families, [false, true, false, true, false, false, false, false]);
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, hint) in [
            ("", "empty"),
            ("example.org:70000", "port"),
            ("example.org:", "port"),
            ("udp://example.org:7", "just the host"),
            ("203.0.113:7", "four numbers"),
            ("203.0.113.256", "four numbers"),
            ("[2001:db8::1:7", "IPv6"),
            ("my host", "spaces"),
            ("0.0.0.0:7", "no particular"),
            ("127.0.0.1:0", "port 0"),
        ] {
            let error = remote(text, 7000).unwrap_err().to_string();
            assert!(error.contains(hint), "{text}: {error}");
        }
    }
}
