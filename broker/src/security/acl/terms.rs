//! The words that a rule is made of, with the protocol's number for each.
//!
//! Their names are part of the stored format.

use serde::{Deserialize, Serialize};

/// A rule that has it in the place of a resource's name or a host is about all of them.
pub(super) const WILDCARD: &str = "*";
pub(super) const CLUSTER_NAME: &str = "kafka-cluster";

macro_rules! terms {
    ($($name:ident { $($case:ident = $code:literal,)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[repr(i8)]
        pub(crate) enum $name {
            $($case = $code,)*
        }

        impl TryFrom<i8> for $name {
            type Error = String;

            fn try_from(code: i8) -> Result<Self, String> {
                match code {
                    $($code => Ok(Self::$case),)*
                    _ => Err(format!(
                        "{code} is no {}; use one of {}",
                        stringify!($name),
                        [$(concat!($code, " (", stringify!($case), ")")),*].join(", ")
                    )),
                }
            }
        }
    )*};
}

terms! {
    ResourceKind {
        Topic = 2,
        Group = 3,
        Cluster = 4,
        TransactionalId = 5,
        DelegationToken = 6,
        User = 7,
    }
    Pattern {
        Literal = 3,
        Prefixed = 4,
    }
    Operation {
        All = 2,
        Read = 3,
        Write = 4,
        Create = 5,
        Delete = 6,
        Alter = 7,
        Describe = 8,
        ClusterAction = 9,
        DescribeConfigs = 10,
        AlterConfigs = 11,
        IdempotentWrite = 12,
        CreateTokens = 13,
        DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }
    Permission {
        Deny = 2,
        Allow = 3,
    }
}

impl Operation {
    /// Whether to allow this is to allow `other` too. To deny it denies nothing else.
    pub(super) fn implies(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::Read | Self::Write | Self::Delete | Self::Alter, Self::Describe)
                | (Self::AlterConfigs, Self::DescribeConfigs)
        )
    }
}

/// What a request can be about. Rules for Kafka's other kinds are kept, and never asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
    Cluster,
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    pub fn kind(self) -> ResourceKind {
        match self {
            Self::Topic(_) => ResourceKind::Topic,
            Self::Group(_) => ResourceKind::Group,
            Self::Cluster => ResourceKind::Cluster,
            Self::TransactionalId(_) => ResourceKind::TransactionalId,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Topic(name) | Self::Group(name) | Self::TransactionalId(name) => name,
            Self::Cluster => CLUSTER_NAME,
        }
    }

    /// Those that Kafka reports when a client asks what it may do with the resource.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic(_) => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            Self::Group(_) => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::TransactionalId(_) => &[Write, Describe, TwoPhaseCommit],
        }
    }
}
