//! The types of options, in rclone's notation, checked here so that a typo shows before any pod starts.

use std::time::Duration;

use serde_json::Value as Json;

/// The type of an option.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Flag,
    Count,
    Size,
    Time,
    /// Permission bits, in octal.
    Mode,
    /// A server's address.
    Url,
    /// The path of a file in the pod; a Secret is passed as its file.
    File,
    Json,
    Pem,
}

impl Kind {
    /// The value as rclone's API takes it, or what it should have looked like.
    pub fn parse(self, text: &str) -> Result<Json, &'static str> {
        match self {
            Self::Text | Self::File if text.contains(char::is_control) => Err("must be one line of text"),
            Self::Text | Self::File => Ok(text.into()),
            Self::Flag => match text.to_ascii_lowercase().as_str() {
                // A FUSE option is switched on by its name alone.
                "" | "true" | "1" | "yes" => Ok(true.into()),
                "false" | "0" | "no" => Ok(false.into()),
                _ => Err("must be true or false"),
            },
            Self::Count => match text.parse::<u32>() {
                Ok(count) => Ok(count.into()),
                Err(_) => Err("must be a whole number"),
            },
            Self::Size if is_size(text) => Ok(text.into()),
            Self::Size => Err("must be a size with a unit, such as 512K, 16M or 1G"),
            Self::Time if duration(text).is_some() => Ok(text.into()),
            Self::Time => Err("must be a time with a unit, such as 30s, 5m or 1h30m"),
            Self::Mode => match u32::from_str_radix(text, 8) {
                Ok(bits) if bits <= 0o777 => Ok(bits.into()),
                _ => Err("must be octal permission bits, such as 0755"),
            },
            Self::Url => {
                let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
                if !matches!(scheme, "http" | "https") || rest.contains(char::is_control) {
                    return Err("must be an address that starts with https:// or http://");
                }
                super::location::check_authority(rest.split('/').next().unwrap_or(rest))?;
                Ok(text.trim_end_matches('/').into())
            }
            // rclone's configuration takes no line breaks.
            Self::Json => match serde_json::from_str(text) {
                Ok(object @ Json::Object(_)) => Ok(object.to_string().into()),
                _ => Err("must be a service account's JSON key"),
            },
            Self::Pem if text.contains("-----BEGIN CERTIFICATE-----") => Ok(text.into()),
            Self::Pem => Err("must hold PEM certificates, not a path"),
        }
    }

    /// The value as rclone's configuration and command line take it.
    pub fn canonical(self, text: &str) -> Result<String, &'static str> {
        self.parse(text).map(|value| match value {
            Json::String(text) => text,
            other => other.to_string(),
        })
    }
}

fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, rest) = text.split_at(end.unwrap_or(text.len()));
    Some((number.parse().ok()?, rest))
}

/// A unit is required because rclone reads a bare number as KiB.
fn is_size(text: &str) -> bool {
    let has_unit = |(_, unit): (f64, &str)| match unit.strip_prefix(['k', 'K', 'M', 'G', 'T']) {
        Some(rest) => matches!(rest, "" | "i" | "iB"),
        None => unit == "B",
    };
    matches!(text, "0" | "off") || split_number(text).is_some_and(has_unit)
}

/// Go's durations, and whole days as rclone adds them.
pub fn duration(text: &str) -> Option<Duration> {
    const LONGEST: f64 = 100.0 * 365.0 * 86400.0;
    let mut seconds = 0.0;
    let mut rest = text;
    if let Some((days, "d")) = split_number(text) {
        seconds = days * 86400.0;
    } else if text != "0" {
        loop {
            let (number, tail) = split_number(rest)?;
            let (scale, tail) = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]
                .into_iter()
                .find_map(|(unit, scale)| Some((scale, tail.strip_prefix(unit)?)))?;
            seconds += number * scale;
            rest = tail;
            if rest.is_empty() {
                break;
            }
        }
    }
    (seconds <= LONGEST).then(|| Duration::from_secs_f64(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_take_the_form_that_rclone_reads() {
        for (kind, text, canonical) in [
            (Kind::Flag, "", "true"),
            (Kind::Flag, "False", "false"),
            (Kind::Size, "1.5Gi", "1.5Gi"),
            (Kind::Mode, "0755", "493"),
            (Kind::Url, "minio:9000/", "minio:9000"),
            (Kind::Json, "{\n \"a\": \"b\\n\"\n}", r#"{"a":"b\n"}"#),
            (Kind::Text, "a b&c'd$e", "a b&c'd$e"),
        ] {
            assert_eq!(kind.canonical(text).unwrap(), canonical);
        }
    }

    #[test]
    fn values_that_rclone_would_misread_are_refused() {
        for (kind, text) in [
            (Kind::Flag, "maybe"),
            (Kind::Count, "-1"),
            (Kind::Size, "1024"),
            (Kind::Size, "8MB"),
            (Kind::Time, "60"),
            (Kind::Time, ""),
            (Kind::Time, "1d2h"),
            (Kind::Time, "999999999h"),
            (Kind::Mode, "888"),
            (Kind::Url, "ftp://h"),
            (Kind::Url, "https://u:p@h"),
            (Kind::Text, "a\nb"),
            (Kind::Pem, "/etc/ca.crt"),
        ] {
            assert!(kind.parse(text).is_err(), "{kind:?} {text:?}");
        }
    }

    #[test]
    fn durations_add_up() {
        assert_eq!(duration("1h30m5s"), Some(Duration::from_secs(5405)));
        assert_eq!(duration("2d"), Some(Duration::from_secs(172_800)));
        assert_eq!(duration("500ms"), Some(Duration::from_millis(500)));
    }
}
