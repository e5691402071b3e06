//! The URL of a room.

use std::fmt::Display;

use super::OpenError;

/// The room's code, or the path of the list, goes at the end of the server's path.
pub fn room_address(server: &str, code: &impl Display) -> Result<String, OpenError> {
    let (scheme, rest) =
        server.trim().split_once("://").ok_or_else(|| not_a_room_server(server))?;
    let (base, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        "ws" | "http" => "ws",
        "wss" | "https" => "wss",
        _ => return Err(not_a_room_server(server)),
    };
    Ok(format!("{scheme}://{}/{code}{query}", base.trim_end_matches('/')))
}

pub fn not_a_room_server(text: &str) -> OpenError {
    let problem = "a room server is given as ws://host:port or wss://host";
    OpenError::Address { text: text.into(), problem }
}
