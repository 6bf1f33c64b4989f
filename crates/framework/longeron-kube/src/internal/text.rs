//! Makes outside text fit to be shown.

/// Shorter values are not credentials, and hiding them would garble ordinary words.
const SHORTEST_SECRET: usize = 8;
const MAX_MESSAGE: usize = 900;

/// `text`, cut to at most `bytes`.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))])
}

/// The error and its causes, bounded, and with none of `secrets` in it should a server have echoed one.
pub fn describe<'a>(error: &anyhow::Error, secrets: impl IntoIterator<Item = &'a str>) -> String {
    hide(&format!("{error:#}"), secrets)
}

/// As [`describe`], for any text.
pub fn hide<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET);
    clip(&secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]")), MAX_MESSAGE)
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_secret_is_hidden_even_where_the_cut_would_split_it() {
        let error = anyhow!("{}correct-horse-battery and more", "é".repeat(444));
        let text = describe(&error, ["correct-horse-battery", "é"]);
        assert!(text.len() <= MAX_MESSAGE && text.ends_with("é[hidden] …"), "{text}");
    }
}
