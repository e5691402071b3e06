//! The STUN and TURN servers that the user has named, in the form that WebRTC takes.

use std::net::{IpAddr, SocketAddr};

use crate::io::{OpenError, bare_server};
use crate::session::Outside;

const DEFAULT_PORT: u16 = 3478;

pub struct IceServers {
    pub urls: Vec<String>,
    /// The TURN server's user name and password.
    pub login: Option<(String, String)>,
}

impl IceServers {
    /// Checks each address, since matchbox panics on one that its WebRTC stack refuses.
    pub fn of(outside: &Outside) -> Result<Self, OpenError> {
        let turn = outside.turn.iter().map(|(server, _)| server);
        let stun = outside.stun.iter().chain(turn.clone()).map(|server| url("stun", server));
        let urls = stun.chain(turn.map(|server| url("turn", server))).collect::<Result<_, _>>()?;
        let login =
            outside.turn.as_ref().map(|(_, login)| (login.user.clone(), login.password.clone()));
        Ok(Self { urls, login })
    }
}

fn url(scheme: &str, server: &str) -> Result<String, OpenError> {
    let bare = bare_server(server);
    let problem = "a STUN or TURN server is given as host or host:port, and spoken to over UDP";
    let address = host_and_port(bare).ok_or(OpenError::Address { text: server.into(), problem })?;
    Ok(format!("{scheme}:{address}"))
}

fn host_and_port(text: &str) -> Option<String> {
    let ip = text.trim_matches(['[', ']']).parse::<IpAddr>();
    if let Ok(address) = text.parse().or(ip.map(|ip| SocketAddr::new(ip, DEFAULT_PORT))) {
        return (address.port() != 0 && !text.contains('%')).then(|| address.to_string());
    }
    let (name, port) = match text.split_once(':') {
        Some((name, port)) => (name, port.parse().ok().filter(|&port| port != 0)?),
        None => (text, DEFAULT_PORT),
    };
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    name.split('.').all(is_label).then(|| format!("{name}:{port}"))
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
    fn an_address_that_webrtc_would_refuse_is_an_error() {
        for wrong in ["", "a b", "a:0", "a:99999", "stun://a", "turns:a", "a?transport=tcp", "u@a"]
        {
            assert_eq!(urls(Config::new("game", "1").stun_server(wrong)), None, "{wrong:?}");
        }
    }
}
