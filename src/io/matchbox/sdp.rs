//! Rewrites another peer's session description, so that no WebRTC stack can refuse it.
//!
//! matchbox panics on a refusal, which a page does not survive. A data channel needs only four
//! values of a description (RFC 8841), so those are checked and put into a text of our own.

pub mod quota;

use std::net::IpAddr;
use std::ops::RangeInclusive;

pub struct Description {
    pub text: String,
    pub candidates: Vec<Candidate>,
}

pub struct Candidate {
    pub text: String,
    pub reach: Reach,
}

/// Whose address a candidate names.
pub enum Reach {
    /// One of the peer's own.
    Own,
    /// The peer's, as it is seen from outside.
    MappedV4,
    MappedV6,
    /// A TURN server's.
    Relayed,
}

pub fn offer(theirs: &str) -> Option<Description> {
    description(theirs, &["actpass"])
}

pub fn answer(theirs: &str) -> Option<Description> {
    description(theirs, &["active", "passive"])
}

fn description(theirs: &str, setups: &[&str]) -> Option<Description> {
    let attributes = || theirs.lines().filter_map(|line| line.strip_prefix("a="));
    let value = |name| attributes().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let user = value("ice-ufrag").filter(|user| is_ice_word(user, 4..=256))?;
    let password = value("ice-pwd").filter(|password| is_ice_word(password, 22..=256))?;
    let setup = value("setup").filter(|setup| setups.contains(setup))?;
    let digest = value("fingerprint")?.strip_prefix("sha-256 ")?.to_ascii_uppercase();
    is_hex_groups(&digest, ':', &[2; 32]).then_some(())?;
    let text = format!(
        "v=0\r\no=- 1 1 IN IP4 0.0.0.0\r\ns=-\r\nt=0 0\r\na=group:BUNDLE 0\r\n\
         m=application 9 UDP/DTLS/SCTP webrtc-datachannel\r\nc=IN IP4 0.0.0.0\r\na=mid:0\r\n\
         a=ice-ufrag:{user}\r\na=ice-pwd:{password}\r\na=ice-options:trickle\r\n\
         a=fingerprint:sha-256 {digest}\r\na=setup:{setup}\r\na=sctp-port:5000\r\n"
    );
    Some(Description { text, candidates: attributes().filter_map(candidate).collect() })
}

/// A candidate of RFC 8839, section 5.1, if it is for UDP and could be another peer's.
pub fn candidate(theirs: &str) -> Option<Candidate> {
    let fields: Vec<_> = theirs.strip_prefix("candidate:")?.splitn(9, ' ').collect();
    let [foundation, "1", "udp" | "UDP", priority, host, port, "typ", kind, ..] = fields[..] else {
        return None;
    };
    is_ice_word(foundation, 1..=32).then_some(())?;
    let priority = priority.parse::<i32>().ok().filter(|&priority| priority > 0)?;
    let port = port.parse::<u16>().ok().filter(|&port| port >= 1024)?;
    let host = match host.parse::<IpAddr>().map(|ip| ip.to_canonical()) {
        Ok(ip) if !(ip.is_loopback() || ip.is_unspecified() || ip.is_multicast()) => ip.to_string(),
        // A browser hides its local address behind a random name in multicast DNS.
        _ if is_hex_groups(host.strip_suffix(".local")?, '-', &[8, 4, 4, 4, 12]) => host.into(),
        _ => return None,
    };
    let reach = match kind {
        "host" => Reach::Own,
        "srflx" | "prflx" if host.contains(':') => Reach::MappedV6,
        "srflx" | "prflx" => Reach::MappedV4,
        "relay" => Reach::Relayed,
        _ => return None,
    };
    let related = if matches!(reach, Reach::Own) { "" } else { " raddr 0.0.0.0 rport 0" };
    let text = format!("candidate:{foundation} 1 udp {priority} {host} {port} typ {kind}{related}");
    Some(Candidate { text, reach })
}

fn is_ice_word(text: &str, length: RangeInclusive<usize>) -> bool {
    length.contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

fn is_hex_groups(text: &str, separator: char, lengths: &[usize]) -> bool {
    text.split(separator).map(str::len).eq(lengths.iter().copied())
        && text.chars().all(|letter| letter == separator || letter.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "candidate:7 1 udp 2113937151 192.0.2.1 50000 typ host";

    fn sound_offer() -> String {
        format!(
            "v=0\r\nm=video 9 RTP/AVP 0\r\na={HOST} generation 0\r\na=ice-ufrag:a+/Z\r\n\
             a=ice-pwd:{}\r\na=fingerprint:sha-256 {}\r\na=setup:actpass\r\n",
            "p".repeat(22),
            ["0f"; 32].join(":")
        )
    }

    #[test]
    fn only_the_checked_values_of_a_description_are_passed_on() {
        let ours = offer(&sound_offer()).unwrap();
        assert!(ours.text.contains("a=ice-ufrag:a+/Z\r\n") && ours.text.contains(" 0F:0F:"));
        assert!(!ours.text.contains("video"));
        assert_eq!(ours.candidates.iter().map(|it| &it.text).collect::<Vec<_>>(), [HOST]);
    }

    #[test]
    fn a_description_with_an_unsound_value_is_refused() {
        assert!(answer(&sound_offer()).is_none());
        for (sound, unsound) in [
            ("a+/Z", "a+/"),
            ("a+/Z", "a+/Z\ra=x"),
            ("pwd:p", "pwd:"),
            ("sha-256", "md5"),
            (" 0f:", " "),
            (" 0f:", " 0g:"),
            ("actpass", "holdconn"),
        ] {
            assert!(offer(&sound_offer().replace(sound, unsound)).is_none(), "{unsound:?}");
        }
    }

    #[test]
    fn a_candidate_must_be_another_peers_udp_port() {
        let hidden = HOST.replace("192.0.2.1", "0a1b2c3d-0000-4000-8000-123456789abc.local");
        assert_eq!(candidate(&hidden).unwrap().text, hidden);
        for (sound, unsound) in [
            ("udp", "tcp"),
            ("192.0.2.1", "::ffff:127.0.0.1"),
            ("192.0.2.1", "printer.local"),
            ("192.0.2.1", "example.org"),
            ("50000", "22"),
            ("2113937151", "4294967296"),
            (" host", " other"),
            (" typ host", ""),
        ] {
            assert!(candidate(&HOST.replace(sound, unsound)).is_none(), "{unsound:?}");
        }
    }
}
