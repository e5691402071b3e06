//! The STUN and TURN servers that the user has named, in the form that WebRTC takes.

use crate::io::{OpenError, server_uri};
use crate::net::servers::{Location, Protocol, Server};
use crate::session::Outside;

pub struct IceServers {
    pub urls: Vec<String>,
    /// The TURN servers' user name and password.
    pub login: Option<(String, String)>,
}

impl IceServers {
    /// Checks each address, since matchbox panics on one that its WebRTC stack refuses.
    pub fn of(outside: &Outside) -> Result<Self, OpenError> {
        let (mut urls, mut login) = (Vec::new(), None);
        for server in server_uri::servers(outside)? {
            let invalid = |problem| OpenError::Address { text: server.uri.clone(), problem };
            urls.extend(urls_of(&server).ok_or_else(|| invalid("WebRTC takes no such address"))?);
            let own = server.credentials.as_ref().map(|it| (it.user.clone(), it.password.clone()));
            if own.is_some_and(|own| *login.get_or_insert_with(|| own.clone()) != own) {
                return Err(invalid(
                    "over WebRTC, all TURN servers must take the same credentials",
                ));
            }
        }
        Ok(Self { urls, login })
    }
}

fn urls_of(server: &Server) -> Option<Vec<String>> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let address = match &server.location {
        Location::Address(address) => {
            Some(address.to_string()).filter(|text| !text.contains('%'))?
        }
        Location::Name(host) if host.name.split('.').all(is_label) => {
            format!("{}:{}", host.name, host.port)
        }
        Location::Name(_) => return None,
    };
    // A page waits for every URL before it makes an offer, so TCP is used only where it is asked for.
    Some(match server.protocols[0] {
        Protocol::Udp if server.credentials.is_none() => vec![format!("stun:{address}")],
        Protocol::Udp => vec![format!("stun:{address}"), format!("turn:{address}")],
        Protocol::Tcp => vec![format!("turn:{address}?transport=tcp")],
        Protocol::Tls => vec![format!("turns:{address}?transport=tcp")],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    fn urls(config: Config) -> Option<Vec<String>> {
        IceServers::of(&config.outside).ok().map(|servers| servers.urls)
    }

    #[test]
    fn only_the_servers_that_were_named_are_used() {
        let config = Config::new("game", "1");
        assert!(urls(config.clone()).unwrap().is_empty());
        let config = config.stun_server("stun:[2001:db8::1]").turn_server("turn:99", "user", "pw");
        assert_eq!(
            urls(config).unwrap(),
            ["stun:[2001:db8::1]:3478", "stun:turn:99", "turn:turn:99"]
        );
    }

    #[test]
    fn a_providers_uris_pass_if_they_share_their_credentials() {
        let config = Config::new("game", "1").turn_server("turn:a?transport=tcp", "user", "pw");
        assert_eq!(
            urls(config.clone().turn_server("turns:a:443", "user", "pw")).unwrap(),
            ["turn:a:3478?transport=tcp", "turns:a:443?transport=tcp"]
        );
        assert_eq!(urls(config.turn_server("b", "other", "pw")), None);
    }

    #[test]
    fn an_address_that_webrtc_would_refuse_is_an_error() {
        for wrong in ["", "a b", "a:0", "a:99999", "stun://a", "turns:a", "a?transport=tcp", "u@a"]
        {
            assert_eq!(urls(Config::new("game", "1").stun_server(wrong)), None, "{wrong:?}");
        }
    }
}
