//! The members that routing depends on.

/// The reserved keys of `_meta`.
pub(crate) mod meta_key {
    pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}

/// Each row is a field, the field that it is a member of, and its key.
macro_rules! fields {
    ($($field:ident in $parent:ident $(($outer:path))? = $key:tt $(:: $constant:ident)?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Field {
            $($field,)*
        }

        impl Field {
            /// A parent comes before its members.
            pub(super) const ALL: &[Self] = &[$(Self::$field,)*];

            #[cfg(any(feature = "app", feature = "bridge"))]
            pub(super) fn parent_and_key(self) -> (Option<Self>, &'static str) {
                match self {
                    $(Self::$field => ($parent$(($outer))?, $key$(::$constant)?),)*
                }
            }

            #[inline]
            pub(super) fn named(parent: Option<Self>, key: &[u8]) -> Option<Self> {
                $(if key == $key$(::$constant)?.as_bytes() && parent == $parent$(($outer))? {
                    return Some(Self::$field);
                })*
                None
            }
        }
    };
}

fields! {
    JsonRpc in None = "jsonrpc",
    Id in None = "id",
    Method in None = "method",
    Params in None = "params",
    Result in None = "result",
    Error in None = "error",
    Name in Some(Field::Params) = "name",
    Uri in Some(Field::Params) = "uri",
    Task in Some(Field::Params) = "task",
    TaskId in Some(Field::Params) = "taskId",
    Arguments in Some(Field::Params) = "arguments",
    InputResponses in Some(Field::Params) = "inputResponses",
    RequestState in Some(Field::Params) = "requestState",
    Meta in Some(Field::Params) = "_meta",
    ProgressToken in Some(Field::Meta) = "progressToken",
    Version in Some(Field::Meta) = meta_key::VERSION,
    Capabilities in Some(Field::Meta) = meta_key::CAPABILITIES,
    ClientInfo in Some(Field::Meta) = meta_key::CLIENT_INFO,
    LogLevel in Some(Field::Meta) = meta_key::LOG_LEVEL,
}

pub(super) const FIELD_COUNT: usize = Field::ALL.len();
