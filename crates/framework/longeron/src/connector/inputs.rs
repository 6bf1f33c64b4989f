use std::fmt;

use anyhow::{Context, Result, ensure};
use longeron_core::{Source, wire::digest};

/// What the sources of a [provider config](crate::Connect::sources) or of a [resource](crate::Connector::sources) hold.
/// `Debug` shows the sources alone.
#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    /// Each source that exists, with its namespace filled in.
    pub(crate) values: Vec<(Source, Vec<u8>)>,
    /// The namespace of a source that names none.
    pub(crate) namespace: Option<String>,
}

impl Inputs {
    /// The bytes in `source`, unless it is [optional](Source::optional) and missing, or was not read.
    pub fn get(&self, source: &Source) -> Option<&[u8]> {
        let source = source.place().within(self.namespace.as_deref());
        self.values.iter().find(|(known, _)| *known.place() == source).map(|(_, value)| value.as_slice())
    }

    /// The bytes in `source`.
    pub fn bytes(&self, source: &Source) -> Result<&[u8]> {
        self.get(source).with_context(|| format!("{source} is missing, or is not among the sources"))
    }

    /// The text in `source`, without the byte-order mark, spaces and newlines that editors and `echo` add.
    ///
    /// ```
    /// use longeron::{Inputs, Source};
    ///
    /// let source = Source::Environment("TOKEN".into());
    /// let inputs = Inputs::from_iter([(source.clone(), "\u{feff} abc\r\n".into())]);
    /// assert_eq!(inputs.text(&source).unwrap(), "abc");
    /// ```
    pub fn text(&self, source: &Source) -> Result<&str> {
        let text = str::from_utf8(self.bytes(source)?).ok();
        let text = trim(text.with_context(|| format!("{source} is not UTF-8 text: save it as UTF-8"))?);
        ensure!(!text.is_empty(), "{source} is empty");
        Ok(text)
    }

    /// As [`text`](Self::text), and `None` where [`get`](Self::get) gives that.
    pub fn optional_text(&self, source: &Source) -> Result<Option<&str>> {
        self.get(source).map(|_| self.text(source)).transpose()
    }

    /// The values that must never be shown.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let secret = self.values.iter().filter(|(source, _)| !matches!(source.place(), Source::ConfigMap(_)));
        secret.filter_map(|(_, value)| str::from_utf8(value).ok()).map(trim)
    }

    /// Changes whenever a value does.
    pub(crate) fn digest(&self) -> String {
        self.values.iter().map(|(_, value)| digest(value)).collect()
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

impl FromIterator<(Source, Vec<u8>)> for Inputs {
    fn from_iter<I: IntoIterator<Item = (Source, Vec<u8>)>>(values: I) -> Self {
        Self { values: values.into_iter().collect(), namespace: None }
    }
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.values.iter().map(|(source, _)| source)).finish()
    }
}
