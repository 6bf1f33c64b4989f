//! Distinct types for strings that identify things, so that one cannot be stored in place of another.

use std::{
    borrow::{Borrow, Cow},
    fmt,
    ops::Deref,
    sync::Arc,
};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// Defines a type that is serialized, printed and compared as a plain string. Its clones share their text.
macro_rules! string_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// The value as a string.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        // A derived schema would copy the type's doc comment into every CRD.
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                String::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                String::json_schema(generator)
            }
        }

        string_type!(@convert &str => $name, |text| Self(text.into()));
        string_type!(@convert String => $name, |text| Self(text.into()));
        string_type!(@convert $name => String, |value| value.as_str().into());
        string_type!(@convert &$name => String, |value| value.as_str().into());
        string_type!(@compare $name, str; $name, &str; $name, String; str, $name; &str, $name; String, $name);
    };
    (@convert $from:ty => $to:ty, |$value:ident| $body:expr) => {
        impl From<$from> for $to {
            fn from($value: $from) -> Self {
                $body
            }
        }
    };
    (@compare $($left:ty, $right:ty);*) => {$(
        impl PartialEq<$right> for $left {
            fn eq(&self, other: &$right) -> bool {
                self.as_bytes() == other.as_bytes()
            }
        }
    )*};
}

string_type! {
    /// An object's `metadata.uid`.
    Uid
}

string_type! {
    /// The name or ID of a resource in the external system, as in the annotation `crossplane.io/external-name`.
    ExternalName
}
