//! Sizes and rates as people write them. An error says what the text should have looked like.

/// A lower limit would make every read run into the timeout.
const MIN_BYTES_PER_SECOND: u64 = 64 << 10;

/// A Kubernetes quantity, in which `1M` is a million. `MiB` and `MB` mean what they say, and `K` is `k`.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let quantity = text.strip_suffix('B').unwrap_or(text);
    let quantity = quantity.strip_suffix('K').map_or_else(|| quantity.to_owned(), |number| format!("{number}k"));
    // Kubernetes would read `512m` as half a byte.
    let bytes = forebay_quantity::bytes(&quantity).ok().filter(|_| !quantity.ends_with(['m', 'u', 'n']));
    bytes.ok_or("write a size such as 512Mi or 50Gi")
}

/// A size as rclone spells it, in which `1M` is a mebibyte. It needs a unit, since rclone reads `1` as 1 KiB.
pub fn rclone_size(text: &str) -> Result<u64, &'static str> {
    const FORM: &str = "write a size with a unit, such as 512K, 16M or 1G";
    if matches!(text, "0" | "off") {
        return Ok(0);
    }
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).ok_or(FORM)?);
    let power = match unit.to_ascii_uppercase().as_bytes() {
        [b'B'] => Some(0),
        [prefix] | [prefix, b'I'] | [prefix, b'I', b'B'] => {
            b"KMGTPE".iter().zip(1..).find_map(|(known, power)| (known == prefix).then_some(power))
        }
        _ => None,
    };
    let number = number.parse::<f64>().ok().filter(|number| number.is_sign_positive());
    Ok((number.ok_or(FORM)? * 1024_f64.powi(power.ok_or(FORM)?)).ceil() as u64)
}

/// Bytes a second, as an [`rclone_size`]. A limit that is too low to read with is raised.
pub(crate) fn rclone_rate(text: &str) -> Result<Option<u64>, &'static str> {
    rclone_size(text).map(|bytes| (bytes > 0).then_some(bytes.max(MIN_BYTES_PER_SECOND)))
}

/// Bytes a second, as a [`size`] with or without `/s`. `0` and `off` are no limit.
pub fn rate(text: &str) -> Result<Option<u64>, &'static str> {
    let bytes = if text == "off" { Ok(0) } else { size(text.strip_suffix("/s").unwrap_or(text)) };
    match bytes.map_err(|_| "write the bytes a second, such as 100Mi, or off")? {
        0 => Ok(None),
        bytes @ MIN_BYTES_PER_SECOND.. => Ok(Some(bytes)),
        _ => Err("write at least 64Ki, in bytes a second, or off"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_keeps_the_meaning_that_it_has_at_home() {
        for (text, kubernetes, rclone) in [
            ("1M", Some(1_000_000), Some(1 << 20)),
            ("2K", Some(2000), Some(2048)),
            ("1.5Gi", Some(3 << 29), Some(3 << 29)),
            ("1MiB", Some(1 << 20), Some(1 << 20)),
            ("100B", Some(100), Some(100)),
            ("0", Some(0), Some(0)),
            ("8MB", Some(8_000_000), None),
            ("1024", Some(1024), None),
            ("512m", None, Some(512 << 20)),
            ("-1Gi", None, None),
            ("1 Gi", None, None),
            ("1X", None, None),
            ("", None, None),
        ] {
            assert_eq!((size(text).ok(), rclone_size(text).ok()), (kubernetes, rclone), "{text}");
        }
    }

    #[test]
    fn a_rate_is_off_or_high_enough_to_read_with() {
        assert_eq!(["100Mi", "100MiB/s"].map(rate), [Ok(Some(100 << 20)); 2]);
        assert_eq!(["0", "off"].map(rate), [Ok(None); 2]);
        assert!(rate("100").is_err() && rate("100Mbit").is_err());
    }
}
