//! JSON Schemas of the types that are written as strings.

use crate::{PublicKey, RequestId, Timestamp, records::TaskSet};

/// Gives each type the schema that follows its name.
#[macro_export]
macro_rules! json_schemas {
    ($($name:ident: $schema:tt;)*) => {$(
        impl ::schemars::JsonSchema for $name {
            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut ::schemars::SchemaGenerator) -> ::schemars::Schema {
                ::schemars::json_schema!($schema)
            }
        }
    )*};
}

json_schemas! {
    PublicKey: {"type": "string", "pattern": "^[0-9a-f]{64}$"};
    RequestId: {"type": "string", "pattern": "^[0-9a-z]{8}$"};
    TaskSet: {"type": "string", "examples": ["0-3,7"]};
    Timestamp: {"type": "string", "format": "date-time"};
}
