//! STUN and TURN servers as providers write them (RFC 7064 and RFC 7065), or as a bare address.

use super::{OpenError, resolve};
use crate::net::servers::{Credentials, Protocol, Server};
use crate::session::Outside;

const PORT: u16 = 3478;
const TLS_PORT: u16 = 5349;

pub fn servers(outside: &Outside) -> Result<Vec<Server>, OpenError> {
    let stun = outside.stun.iter().map(|uri| (uri, None));
    let turn = outside.turn.iter().map(|(uri, credentials)| (uri, Some(credentials)));
    let read = |(uri, credentials): (&String, _)| {
        parse(uri, credentials).map_err(|problem| OpenError::Address { text: uri.clone(), problem })
    };
    stun.chain(turn).map(read).collect()
}

fn parse(uri: &str, credentials: Option<&Credentials>) -> Result<Server, &'static str> {
    let text = uri.trim().to_ascii_lowercase();
    let (text, query) = text.split_once('?').unwrap_or((&text, ""));
    let (scheme, address) = match text.split_once(':') {
        // A host may itself be called "stun", with a port after it.
        Some((scheme @ ("stun" | "stuns" | "turn" | "turns"), rest))
            if rest.parse::<u16>().is_err() =>
        {
            (scheme, rest)
        }
        _ => ("", text),
    };
    let credentials = credentials.filter(|_| !scheme.starts_with("stun")).cloned();
    let protocols: &[Protocol] = match (scheme, query) {
        _ if address.starts_with("//") => return Err("it has no // after the scheme"),
        _ if !["", "transport=udp", "transport=tcp"].contains(&query) => {
            return Err("only ?transport=udp or ?transport=tcp may follow the address");
        }
        ("stuns" | "turns", _) | (_, "transport=tcp") if credentials.is_none() => {
            return Err("a STUN server is asked over plain UDP; only TURN can use TCP or TLS");
        }
        ("turns", "transport=udp") => return Err("TURN over DTLS is not supported"),
        ("turns", _) if !cfg!(feature = "tls") => {
            return Err("TLS needs the crate's `tls` feature");
        }
        ("turns", _) => &[Protocol::Tls],
        (_, "transport=tcp") => &[Protocol::Tcp],
        (_, "") if credentials.is_some() => &[Protocol::Udp, Protocol::Tcp],
        _ => &[Protocol::Udp],
    };
    let location = resolve::remote_in(address, if scheme == "turns" { TLS_PORT } else { PORT })?;
    Ok(Server { uri: uri.into(), location, protocols, credentials })
}

#[cfg(test)]
mod tests {
    use Protocol::{Tcp, Tls, Udp};

    use super::*;

    fn turn(uri: &str) -> Result<Server, &'static str> {
        parse(uri, Some(&Credentials { user: "user".into(), password: "password".into() }))
    }

    #[test]
    #[cfg(feature = "tls")]
    fn the_uris_that_providers_hand_out_are_understood() {
        for (uri, address, protocols, relays) in [
            ("example.org", "example.org:3478", &[Udp, Tcp][..], true),
            ("turn:99", "turn:99", &[Udp, Tcp], true),
            ("stun:example.org:19302", "example.org:19302", &[Udp], false),
            ("stun:example.org?transport=udp", "example.org:3478", &[Udp], false),
            ("turn:example.org:80?transport=udp", "example.org:80", &[Udp], true),
            (" TURN:[2001:db8::1]?transport=TCP\r\n", "[2001:db8::1]:3478", &[Tcp], true),
            ("turns:example.org", "example.org:5349", &[Tls], true),
            ("turns:192.0.2.1:443?transport=tcp", "192.0.2.1:443", &[Tls], true),
        ] {
            let server = turn(uri).unwrap();
            assert_eq!(
                (server.location, server.protocols, server.credentials.is_some()),
                (resolve::remote(address, 0).unwrap(), protocols, relays),
                "{uri}"
            );
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (uri, hint) in [
            ("turn://example.org", "no //"),
            ("turn:example.org?transport=sctp", "transport=udp or"),
            ("turns:example.org?transport=udp", "DTLS"),
            ("stuns:example.org", "plain UDP"),
            ("turn:", "empty"),
            ("turn:example.org:0", "port 0"),
        ] {
            assert!(turn(uri).unwrap_err().contains(hint), "{uri}");
        }
        assert!(parse("turn:example.org?transport=tcp", None).unwrap_err().contains("only TURN"));
    }
}
