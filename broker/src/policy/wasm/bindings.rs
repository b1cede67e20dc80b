//! The host's side of `wit/policy.wit`.

use ottla_policy_sdk::abi;
use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre};

use crate::policy::Decision;

wasmtime::component::bindgen!({
    path: "wit",
    inline: "
        package ottla:broker;

        world any-policy {
            include ottla:policy/hotset-policy@1.0.0;
            include ottla:policy/retention-policy@1.0.0;
            include ottla:policy/compression-policy@1.0.0;
            include ottla:policy/placement-policy@1.0.0;
        }
    ",
});

pub(in crate::policy) use self::ottla::policy::host::Level;
pub(in crate::policy) use self::ottla::policy::types::{Column, Parameters, Values};
pub(in crate::policy) use exports::ottla::policy::{compression, hotset, placement, retention};

pub(in crate::policy) const HOST_INTERFACE: &str = "ottla:policy/host@1.0.0";

/// What the exported interfaces have in common.
pub(in crate::policy) trait Interface: Sized {
    const DECISION: Decision;

    /// Finds the interface's functions, checks their types and calls `configure`, which gives
    /// the names of the parameters.
    fn set_up<T>(
        store: &mut Store<T>,
        code: &InstancePre<T>,
        instance: &Instance,
        parameters: &Parameters,
    ) -> wasmtime::Result<Result<(Self, Vec<String>), String>>;
}

macro_rules! interfaces {
    ($($interface:ident: $decision:ident),*) => {$(
        impl Interface for $interface::Guest {
            const DECISION: Decision = Decision::$decision;

            fn set_up<T>(
                store: &mut Store<T>,
                code: &InstancePre<T>,
                instance: &Instance,
                parameters: &Parameters,
            ) -> wasmtime::Result<Result<(Self, Vec<String>), String>> {
                let guest = $interface::GuestIndices::new(code)?.load(&mut *store, instance)?;
                Ok(guest.call_configure(store, parameters)?.map(|names| (guest, names)))
            }
        }
    )*};
}

interfaces!(hotset: Hotset, retention: Retention, compression: Compression, placement: Placement);

/// Facts on their way into a sandbox.
pub(in crate::policy) struct Facts {
    pub columns: Vec<Column>,
    /// Roughly the room that they take there. A call's limits grow with it.
    pub bytes: usize,
}

impl From<Vec<abi::Column>> for Facts {
    fn from(columns: Vec<abi::Column>) -> Self {
        let mut bytes = 0;
        let columns = columns.into_iter().map(|abi::Column { name, values }| match values {
            abi::Values::Integers(integers) => {
                bytes += size_of_val(integers.as_slice());
                Column { name, values: Values::Integers(integers) }
            }
            abi::Values::Texts(texts) => {
                bytes += texts.iter().map(|text| 16 + text.len()).sum::<usize>();
                Column { name, values: Values::Texts(texts) }
            }
        });
        Self { columns: columns.collect(), bytes }
    }
}
