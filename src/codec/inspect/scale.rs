//! Reads the numbers of the `fixed` crate.
//!
//! It writes a struct such as `FixedI64 { bits }`, which does not say where the point is. Only the
//! Rust type does, as in `fixed::FixedI64<UInt<UInt<UTerm, B1>, B0>>`. The compiler promises
//! nothing of that spelling, so any other gives no scale, and the number shows as raw bits.

/// Whether this is the serde name of a fixed-point type.
pub(super) fn is_fixed(name: &str) -> bool {
    let width = name.strip_prefix("Fixed").and_then(|rest| rest.strip_prefix(['I', 'U']));
    matches!(width, Some("8" | "16" | "32" | "64" | "128"))
}

/// The fraction bits of a fixed-point type, or of a standard pointer, cell or wrapper around one.
pub(super) fn fraction_bits(type_name: &str) -> Option<u8> {
    let mut rest = type_name;
    loop {
        let (path, inner) = rest.trim_start_matches('&').split_once('<')?;
        let path = path.trim_start_matches("mut ");
        rest = inner;
        match (path.split("::").next()?, path.rsplit("::").next()?) {
            ("fixed", name) if is_fixed(name) => return binary_number(rest),
            ("alloc" | "core" | "fixed" | "std", _) => {}
            // A game's own wrapper may write anything, whatever its parameters are.
            _ => return None,
        }
    }
}

/// The value of a number of the `typenum` crate, which spells its bits from the highest down.
fn binary_number(spelling: &str) -> Option<u8> {
    let mut number = None;
    for path in spelling.split(['<', '>', ',', ' ']).filter(|path| !path.is_empty()) {
        number = match (path.strip_prefix("typenum::")?.rsplit("::").next()?, number) {
            ("UInt", None) => None,
            ("UTerm", None) => Some(0u8),
            ("B0", Some(high)) => Some(high.checked_mul(2)?),
            ("B1", Some(high)) => Some(high.checked_mul(2)? + 1),
            _ => return None,
        };
    }
    number.filter(|&bits| bits <= 128)
}

/// The shortest decimal that is nearer to `magnitude / 2^fraction_bits` than to its neighbours.
pub(super) fn decimal(magnitude: u128, fraction_bits: u8) -> String {
    /// Enough to tell apart two numbers that are 2⁻¹²⁸ apart.
    const MAX_DIGITS: usize = 39;

    let bits = u32::from(fraction_bits).min(128);
    let whole = magnitude.unbounded_shr(bits);
    // Both count in 2⁻¹²⁸ of the last digit written.
    let mut rest = magnitude.unbounded_shl(128 - bits);
    let mut margin = (1u128 << 127).unbounded_shr(bits);
    let mut digits = Vec::new();
    while rest != 0 && digits.len() < MAX_DIGITS {
        let (low, digit) = rest.carrying_mul(10, 0);
        (rest, margin) = (low, margin.saturating_mul(10));
        let digit = b'0' + digit as u8;
        if rest.min(rest.wrapping_neg()) < margin {
            // A 9 is never rounded up, as the digit before it would have been.
            digits.push(digit + u8::from(rest > 1 << 127));
            break;
        }
        digits.push(digit);
    }
    let point = if digits.is_empty() { "" } else { "." };
    format!("{whole}{point}{}", String::from_utf8_lossy(&digits))
}
