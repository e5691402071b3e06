//! Addresses as people type them.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use super::OpenError;

/// The port of an address that names none.
pub const DEFAULT_PORT: u16 = 7000;
/// A joiner calls all of a name's addresses at once, so it takes only the first few.
const MAX_ADDRESSES: usize = 8;

#[derive(Debug, PartialEq, Eq)]
enum Parsed<'a> {
    Literal(SocketAddr),
    Name(&'a str, u16),
}

/// The addresses of a host to call: at least one. Looking up a name blocks.
pub fn remote(text: &str, default_port: u16) -> Result<Vec<SocketAddr>, OpenError> {
    let addresses = lookup(text, default_port)?;
    match addresses[0] {
        address if address.ip().is_unspecified() => {
            Err(invalid(text, "it names no particular machine"))
        }
        address if address.port() == 0 => Err(invalid(text, "port 0 cannot be called")),
        _ => Ok(addresses),
    }
}

/// The address to listen on. A port alone means every address of this machine.
pub fn local(text: &str, default_port: u16) -> Result<SocketAddr, OpenError> {
    let addresses = lookup(text, default_port)?;
    // Whoever is told the name tries all of its addresses, and may have only IPv4.
    Ok(*addresses.iter().find(|address| address.is_ipv4()).unwrap_or(&addresses[0]))
}

fn lookup(text: &str, default_port: u16) -> Result<Vec<SocketAddr>, OpenError> {
    let parsed = parse(text.trim(), default_port).map_err(|problem| invalid(text, problem))?;
    let (name, port) = match parsed {
        Parsed::Literal(address) => return Ok(vec![address]),
        Parsed::Name(name, port) => (name, port),
    };
    let unknown = |cause| OpenError::Lookup { name: name.into(), cause };
    let addresses: Vec<_> =
        (name, port).to_socket_addrs().map_err(unknown)?.take(MAX_ADDRESSES).collect();
    if addresses.is_empty() {
        return Err(unknown(io::Error::other("it has no address")));
    }
    Ok(addresses)
}

fn invalid(text: &str, problem: &'static str) -> OpenError {
    OpenError::Address { text: text.into(), problem }
}

fn parse(text: &str, default_port: u16) -> Result<Parsed<'_>, &'static str> {
    let ip = |text: &str| {
        let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        bare.unwrap_or(text).trim().parse::<IpAddr>().ok()
    };
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let with_default_port = ip(text).map(|ip| SocketAddr::new(ip, default_port));
    if let Some(address) = text.parse().ok().or(with_default_port) {
        return Ok(Parsed::Literal(address));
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
        Some(ip) => Ok(Parsed::Literal(SocketAddr::new(ip, port))),
        None if name.is_empty() => {
            Ok(Parsed::Literal(SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port)))
        }
        None if name.contains([':', '[', ']']) => {
            Err("write an IPv6 address as in [2001:db8::1]:7000")
        }
        None if is_number(name) => Err("an IPv4 address is four numbers from 0 to 255"),
        None if name.contains(char::is_whitespace) => Err("a host name has no spaces"),
        None => Ok(Parsed::Name(name, port)),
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
            assert_eq!(parse(text, 7000), Ok(Parsed::Literal(address.parse().unwrap())), "{text}");
        }
        assert_eq!(parse("example.org", 7000), Ok(Parsed::Name("example.org", 7000)));
        assert_eq!(parse("example.org:81", 7000), Ok(Parsed::Name("example.org", 81)));
        assert_eq!(
            remote(" 127.0.0.1:81\r\n", 7000).unwrap(),
            ["127.0.0.1:81".parse::<SocketAddr>().unwrap()]
        );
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
